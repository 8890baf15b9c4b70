"""Find images with their masks in a user's folder, and tell whose they are."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from calipers.datasets.manifest import PATIENT_HEADINGS, SPLIT_COLUMN, split_of
from calipers.errors import CalipersError
from calipers.images import SpacingTable, find_inputs, image_stem
from calipers.images.finding import image_files, is_dicom, natural_key
from calipers.images.formats import image_suffix
from calipers.images.reading import damage_reported
from calipers.images.spacing_table import FILE_HEADINGS
from calipers.tables.reading import name_key, read_table

Case = dict[str, Any]

PATIENTS_TABLE = "patients.csv"
_SPACING_TABLE_NAME = re.compile(r".*(pixel.?size|spacing).*\.csv", re.IGNORECASE)
_NAMED_PATIENT = re.compile(r"(?<![a-z])(patient|subject|sub|case)[ _-]?\d+")
_PLACEHOLDER_IDS = ("anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "0")
_MASK_ENDING = re.compile(r"[_.-](annotation|gt|mask|label|seg)$")
_MASK_FOLDERS = {"masks", "mask", "labels", "label", "labelstr", "annotations", "segmentations"}
_IMAGE_FOLDERS = {"images", "image", "imgs", "imagestr"}


def paired_cases(folder: str | Path) -> list[Case]:
    """Each image as `image`, `label` (or None), `patient` and `spacing_mm` (or None).

    Pixel sizes come from any table named like *pixel_size*.csv or *spacing*.csv under the folder, or
    named after it and beside it, as HC18's are.
    """
    folder = Path(str(folder)).resolve()
    if not folder.is_dir():
        raise CalipersError(f"{folder} is not a folder")
    pairs = find_pairs(folder)
    if any(label for _, label in pairs):
        pairs = [pair for pair in pairs if pair[1]]  # HC18's test set shares its names with the training set
    beside = [path for path in folder.parent.glob("*.[cC][sS][vV]") if path.name.startswith(f"{folder.name}_")]
    paths = [path for path in [*sorted(folder.rglob("*.[cC][sS][vV]")), *beside] if not path.name.startswith(".")]
    tables = {path: SpacingTable(path) for path in paths if _SPACING_TABLE_NAME.fullmatch(path.name)}
    patients = patients_of([image for image, _ in pairs], folder)
    return [
        {"image": str(image), "label": label and str(label), "patient": patient, "spacing_mm": _spacing(image, tables)}
        for (image, label), patient in zip(pairs, patients, strict=True)
    ]


def files_of_split(source: str | Path, split: str = "train") -> list[Path]:
    """The images in a folder, or those of a table's `split`; a table without that column gives all."""
    source = Path(source)
    if source.is_dir():
        return find_inputs(source)
    rows = read_table(source, {"file": FILE_HEADINGS, **SPLIT_COLUMN}, optional=SPLIT_COLUMN)
    return [row.existing_path("file") for row in rows if split_of(row) in (split, "")]


def find_pairs(folder: Path) -> list[tuple[Path, Path | None]]:
    """Every image under `folder`, with its mask or None.

    A mask lies beside its image as NAME_mask (or _gt, _label, _seg, _Annotation), or has the image's
    name in a folder masks/ or labels/. Of MONAI Label's labels, only labels/final counts. A folder
    of DICOM files is one image, a series, if a mask has its name.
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
    series_keys = masks.keys() - images.keys()
    for key, (first, *_) in list(images.items()):
        if key[:-1] in series_keys and key not in masks and is_dicom(first):
            del images[key]
            images[key[:-1]] = list({*images[key[:-1]], first.parent})
    for key, found in masks.items():
        if len(found) + len(images.get(key, [])) > 2 and key in images:
            raise CalipersError(f"cannot tell which mask is whose among {', '.join(map(str, images[key] + found))}")
    return [(path, masks[key][0] if key in masks else None) for key, found in images.items() for path in found]


def patients_of(images: Sequence[Path], folder: Path) -> list[str]:
    """Each image's patient: from patients.csv, else its DICOM ID, else its path."""
    listed = _listed_patients(folder / PATIENTS_TABLE) if (folder / PATIENTS_TABLE).is_file() else {}
    names = [_table_key(path.relative_to(folder).as_posix()) for path in images]
    in_table = [listed.get(name) or listed.get(name.rpartition("/")[2]) for name in names]
    if listed and names and not any(in_table):
        raise CalipersError(f"{PATIENTS_TABLE} lists none of the images; give names, or paths from {folder}")
    ids = list(map(_dicom_patient, images))
    # A number in a folder that holds all of the images is the data set's, as in hc18/.
    shared = len(os.path.commonprefix([name.split("/")[:-1] for name in names])) if names else 0  # noqa: RUF071

    def by_path(name: str) -> str:
        own = "/".join(name.split("/")[shared:])
        found = _NAMED_PATIENT.search(name) or re.match(r"\D*\d+", own)
        return found[0] if found else own

    return [row or dicom_id or by_path(name) for name, row, dicom_id in zip(names, in_table, ids, strict=True)]


def _listed_patients(table: Path) -> dict[str, str]:
    listed: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row in read_table(table, {"file": FILE_HEADINGS, "patient": (*PATIENT_HEADINGS, "exam")}):
        if row["patient"]:
            row.require("file")
            patient = spellings.setdefault(name_key(row["patient"]), row["patient"])
            if listed.setdefault(_table_key(row["file"]), patient) != patient:
                raise row.error(f"{row['file']} is already listed under another patient")
    return listed


def _dicom_patient(path: Path) -> str:
    first = next(iter(image_files(path)), None) if path.is_dir() else path
    if first is None or not is_dicom(first):
        return ""
    from calipers.images import dicom_tags

    with damage_reported("DICOM", f"{first}: "):
        patient = dicom_tags.text(dicom_tags.open_dicom(first, leave_pixels=True), "PatientID")
    return "" if patient.casefold() in _PLACEHOLDER_IDS else patient


def _table_key(name: str) -> str:
    path = Path(name_key(name).replace("\\", "/"))
    return (path.parent / image_stem(path)).as_posix()


def _image_files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
        paths = [Path(parent, name) for name in sorted(names, key=natural_key) if not name.startswith(".")]
        found += [path for path in paths if image_suffix(path) or is_dicom(path)]
    return found


def _spacing(image: Path, tables: dict[Path, SpacingTable]) -> tuple[float, float] | None:
    """From the table that is named after the image's folder, else from the nearest one that lists it."""

    def closeness(table: Path) -> tuple[bool, bool, int]:
        return table.name.startswith(image.parent.name), image.is_relative_to(table.parent), len(table.parts)

    return next(filter(None, (tables[path].lookup(image) for path in sorted(tables, key=closeness)[::-1])), None)
