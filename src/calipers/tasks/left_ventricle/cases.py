"""Labelled hearts: their views and phases, in a manifest or in either official CAMUS layout."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from calipers.core.dataset import Case, Column, DataLayout
from calipers.datasets.cases import read_labelled
from calipers.datasets.manifest import SPLITS
from calipers.images import Image, image_stem
from calipers.tasks.left_ventricle.result import SEGMENTS
from calipers.tasks.left_ventricle.view_names import PHASE_HEADINGS, VIEW_HEADINGS, phase_of, view_of

_CAMUS_NAME = re.compile(r"(patient\d+)_([24]CH)_(ED|ES|(?:half_)?sequence)", re.IGNORECASE)


def read_case(case: Case) -> tuple[Image, np.ndarray]:
    """The image and its labels. A frame with no labels is one that was not drawn."""
    return read_labelled(case, {label.name: label.value for label in SEGMENTS})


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
            split = "test" if is_test else splits.get(patient, case["split"])
            detailed.append({**case, "patient": patient, "split": split, "view": name[2].upper(), "phase": phase})
    return detailed


DATA = DataLayout(
    columns={"view": Column(VIEW_HEADINGS, view_of), "phase": Column(PHASE_HEADINGS, phase_of)},
    annotate=_with_camus_details,
    read=read_case,
)
