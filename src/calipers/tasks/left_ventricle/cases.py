"""Labelled hearts: a manifest, either official CAMUS layout, or any folder of images and masks."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from calipers.datasets.manifest import MANIFEST_NAME, SPLITS, read_manifest
from calipers.datasets.pairs import Case, paired_cases
from calipers.errors import CalipersError, errors_about
from calipers.images import Image, image_stem, read_image, read_mask
from calipers.images.spacing_table import SPACING_COLUMNS, spacing_of
from calipers.tasks.left_ventricle.view_names import PHASE_HEADINGS, VIEW_HEADINGS, phase_of, view_of
from calipers.transforms.ventricle_keypoints import ATRIUM

_MANIFEST_COLUMNS = {"view": VIEW_HEADINGS, "phase": PHASE_HEADINGS, **SPACING_COLUMNS}
_CAMUS_NAME = re.compile(r"(patient\d+)_([24]CH)_(ED|ES|(?:half_)?sequence)", re.IGNORECASE)


def labelled_cases(source: str | Path) -> list[Case]:
    """Each case as `image`, `label` and `patient`, and where known `spacing_mm`, `split`, `view` and `phase`.

    `source` is a manifest, a folder that holds manifest.csv, or a folder of images and masks.
    """
    source = Path(str(source)).resolve()
    manifest = source if source.is_file() else source / MANIFEST_NAME
    if manifest.is_file():
        cases = [
            case | {"view": view_of(row), "phase": phase_of(row), "spacing_mm": spacing_of(row)}
            for case, row in read_manifest(manifest, _MANIFEST_COLUMNS)
        ]
    else:
        cases = _with_camus_details([case for case in paired_cases(source) if case["label"]], source)
    if not cases:
        raise CalipersError(
            f"no labelled images in {source}: put NAME_gt or NAME_mask beside each image, "
            f"use folders images/ and masks/, or list them in {MANIFEST_NAME}"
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


def _with_camus_details(cases: list[Case], folder: Path) -> list[Case]:
    """Add what CAMUS's file names and split lists say. Its clips are left out: their labels are interpolated."""
    splits = {
        patient.casefold(): SPLITS.get(path.stem.removeprefix("subgroup_"), "")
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
