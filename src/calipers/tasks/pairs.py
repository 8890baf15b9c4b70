"""Find images with their masks in a user's folder, and tell whose they are."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from calipers.errors import CalipersError
from calipers.images import image_stem, read_image
from calipers.images.finding import is_dicom, natural_key
from calipers.images.formats import image_suffix
from calipers.images.spacing_table import FILE_HEADINGS
from calipers.tables import read_table

PATIENTS_TABLE = "patients.csv"
_MASK_ENDING = re.compile(r"[_.-](annotation|gt|mask|label|seg)$")
_MASK_FOLDERS = {"masks", "mask", "labels", "label", "labelstr", "annotations", "segmentations"}
_IMAGE_FOLDERS = {"images", "image", "imgs", "imagestr"}


def find_pairs(folder: Path) -> list[tuple[Path, Path | None]]:
    """Every image under `folder`, with its mask or None.

    A mask lies beside its image as NAME_mask (or _gt, _label, _seg, _Annotation), or has the image's
    name in a folder masks/ or labels/. Of MONAI Label's labels, only labels/final counts.
    """
    images: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    masks: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in _image_files(folder):
        folders = [part.casefold() for part in path.relative_to(folder).parts[:-1]]
        if ("labels", "original") in pairwise(folders):
            continue
        stem, is_mask = _MASK_ENDING.subn("", image_stem(path).casefold())
        place = [name for name in folders if name not in _MASK_FOLDERS | _IMAGE_FOLDERS | {"final"}]
        (masks if is_mask or _MASK_FOLDERS & set(folders) else images)[(*place, stem)].append(path)
    for key, found in masks.items():
        if len(found) + len(images.get(key, [])) > 2 and key in images:
            raise CalipersError(f"cannot tell which mask is whose among {', '.join(map(str, images[key] + found))}")
    return [(path, masks[key][0] if key in masks else None) for key, found in images.items() for path in found]


def patients_of(images: Sequence[Path], folder: Path) -> list[str]:
    """Each image's patient: from patients.csv, else its DICOM ID, else its folder and name up to the first number."""
    listed = {}
    if (folder / PATIENTS_TABLE).is_file():
        rows = read_table(
            folder / PATIENTS_TABLE, {"file": FILE_HEADINGS, "patient": ("patient id", "subject", "exam")}
        )
        listed = {_table_key(row["file"]): row["patient"] for row in rows}

    def patient(path: Path) -> str:
        named = listed.get(_table_key(path.relative_to(folder).as_posix())) or listed.get(_table_key(path.name))
        if known := named or (is_dicom(path) and read_image(path).patient):
            return known
        name = _table_key(path.relative_to(folder).as_posix())
        prefix = re.match(r"\D*\d+", name)
        return prefix[0] if prefix else name

    names = [patient(path) for path in images]
    if (
        len(set(names)) == 1
        and not listed
        and len({path.parent for path in images}) == 1
        and images[0].parent != folder
    ):
        return patients_of(images, images[0].parent)  # the number was the data set's, as in hc18/
    return names


def _table_key(name: str) -> str:
    path = Path(name.replace("\\", "/").casefold())
    return (path.parent / image_stem(path)).as_posix()


def _image_files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        paths = [Path(parent, name) for name in sorted(names, key=natural_key) if not name.startswith(".")]
        found += [path for path in paths if image_suffix(path) or is_dicom(path)]
    return found
