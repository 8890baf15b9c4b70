"""Which patients judge a retrained model. Each keeps its side for good, so none is ever judged on after training."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from calipers.apps.store.workspace import digest, read_json
from calipers.core.dataset import Case
from calipers.datasets.patients import numbered_names
from calipers.datasets.split import choose_held_out
from calipers.errors import CalipersError
from calipers.files import write_json

MIN_PATIENTS = 3
HELD_OUT_SHARE = 0.2


def check_enough(patient_count: int) -> None:
    if patient_count < MIN_PATIENTS:
        raise CalipersError(
            f"too few labels: training needs labelled cases of {MIN_PATIENTS} patients, and has {patient_count}. "
            "If their IDs or file names do not tell them apart, list them in patients.csv"
        )


def held_out_patients(cases: Sequence[Case], folder: Path, record: Path) -> set[str]:
    """Place the new patients of the cases in `folder` so that about a fifth are held out, and remember their sides."""
    patients = {case["patient"] for case in cases}
    check_enough(len(patients))
    sides: dict[str, str] = read_json(record, {})
    placed: dict[str, str] = {}
    # A patient may be on record by its files' names or contents. If any of those was trained on, the patient was.
    for case, name in zip(cases, numbered_names([Path(case["image"]) for case in cases], folder), strict=True):
        for side in (sides.get(digest(case["patient"])) or sides.get(digest(name)), sides.get(case.get("content", ""))):
            if side and placed.get(case["patient"]) != "train":
                placed[case["patient"]] = side
    held_out = choose_held_out(patients, HELD_OUT_SHARE, placed=placed)
    if held_out in (set(), patients):
        raise CalipersError(
            "too few labels: label another patient, so that there are some to train on and some to judge by"
        )
    for case in cases:
        side = "val" if case["patient"] in held_out else "train"
        sides |= dict.fromkeys(filter(None, [digest(case["patient"]), case.get("content")]), side)
    write_json(record, sides)
    return held_out
