"""Which patients judge a retrained model. Each keeps its side for good, so none is ever judged on after training."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from calipers.apps.store.workspace import digest, read_json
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


def held_out_patients(patients: Iterable[str], record: Path) -> set[str]:
    """Place the new patients so that about a fifth are held out, and remember where they went."""
    names = {digest(patient): patient for patient in patients}
    check_enough(len(names))
    sides: dict[str, str] = read_json(record, {})
    wanted = max(1, round(HELD_OUT_SHARE * len(names))) - sum(sides.get(key) == "val" for key in names)
    for index, key in enumerate(sorted(set(names) - set(sides))):
        sides[key] = "val" if index < wanted else "train"
    if len({sides[key] for key in names}) < 2:
        raise CalipersError(
            "too few labels: label another patient, so that there are some to train on and some to judge by"
        )
    write_json(record, sides)
    return {patient for key, patient in names.items() if sides[key] == "val"}
