"""Labelled hearts: a manifest, either official CAMUS layout, or any folder of images and masks."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from calipers.errors import CalipersError, errors_about
from calipers.images import Image, image_stem, read_image, read_mask
from calipers.images.spacing_table import FILE_HEADINGS
from calipers.tables import Row, read_table
from calipers.tasks.left_ventricle.view_names import PHASE_HEADINGS, VIEW_HEADINGS, phase_of, view_of
from calipers.tasks.pairs import Case, paired_cases
from calipers.transforms.ventricle_keypoints import ATRIUM

_MANIFEST_NAME = "manifest.csv"
_MANIFEST_COLUMNS = {
    "image": FILE_HEADINGS,
    "label": ("mask",),
    "patient": ("patient id", "subject"),
    "split": (),
    "view": VIEW_HEADINGS,
    "phase": PHASE_HEADINGS,
    "spacing_x_mm": ("spacing_mm", "pixel_size_mm"),
    "spacing_y_mm": (),
}
_CAMUS_NAME = re.compile(r"(patient\d+)_([24]CH)_(ED|ES|(?:half_)?sequence)", re.IGNORECASE)
_SPLITS = {"": "", "train": "train", "training": "train", "val": "val", "validation": "val"}
_SPLITS |= {"test": "test", "testing": "test"}


def labelled_cases(source: str | Path) -> list[Case]:
    """Each case as `image`, `label` and `patient`, and where known `spacing_mm`, `split`, `view` and `phase`.

    `source` is a manifest, a folder that holds manifest.csv, or a folder of images and masks.
    """
    source = Path(str(source)).resolve()
    manifest = source if source.is_file() else source / _MANIFEST_NAME
    if manifest.is_file():
        rows = read_table(manifest, _MANIFEST_COLUMNS, optional=set(_MANIFEST_COLUMNS) - {"image", "label", "patient"})
        cases = [_from_manifest(row) for row in rows]
    else:
        cases = _with_camus_details([case for case in paired_cases(source) if case["label"]], source)
    if not cases:
        raise CalipersError(
            f"no labelled images in {source}: put NAME_gt or NAME_mask beside each image, "
            f"use folders images/ and masks/, or list them in {_MANIFEST_NAME}"
        )
    return cases


def read_case(case: Case) -> tuple[Image, np.ndarray]:
    """The image and its labels. A frame with no labels is one that was not drawn."""
    with errors_about(case["image"]):
        image = read_image(case["image"])
        if case.get("spacing_mm"):
            image = image.with_spacing(case["spacing_mm"], "spacing table")
        masks = read_mask(case["label"], image)
        if masks.max() > ATRIUM:
            raise CalipersError(f"its mask has the value {masks.max()}; use 1 cavity, 2 myocardium and 3 atrium")
    return image, masks


def _from_manifest(row: Row) -> Case:
    for column in ("image", "label", "patient"):
        if not row[column]:
            raise row.error(f"{column} is empty")
    if row["split"].lower() not in _SPLITS:
        raise row.error(f"split must be train, val or test, not {row['split']!r}")
    sizes = [column for column in ("spacing_x_mm", "spacing_y_mm") if column in row.cells]
    sizes_mm = tuple(row.number(column, "mm") for column in sizes) if any(row[column] for column in sizes) else None
    return {
        **{column: str(row.path.parent / row[column].replace("\\", "/")) for column in ("image", "label")},
        "patient": row["patient"].casefold(),
        "split": _SPLITS[row["split"].lower()],
        "view": view_of(row),
        "phase": phase_of(row),
        "spacing_mm": sizes_mm,
    }


def _with_camus_details(cases: list[Case], folder: Path) -> list[Case]:
    """Add what CAMUS's file names and split lists say. Its clips are left out: their labels are interpolated."""
    splits = {
        patient.casefold(): _SPLITS.get(path.stem.removeprefix("subgroup_"), "")
        for parent in (folder.parent, folder)
        for path in parent.glob("database_split/subgroup_*.txt")
        for patient in path.read_text(encoding="utf-8-sig").split()
    }
    detailed = []
    for case in cases:
        path = Path(case["image"])
        if not (name := _CAMUS_NAME.fullmatch(image_stem(path))):
            detailed.append(case)
        elif (phase := name[3].upper()) in ("ED", "ES"):
            # The 2019 release numbers its test patients from 1 again.
            is_test = "testing" in path.relative_to(folder).parts
            patient = ("testing/" if is_test else "") + name[1].casefold()
            split = "test" if is_test else splits.get(patient, "")
            detailed.append({**case, "patient": patient, "split": split, "view": name[2].upper(), "phase": phase})
    return detailed
