"""Holding cases out by patient."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from calipers.errors import CalipersError

Case = Mapping[str, Any]


class Split(NamedTuple):
    train: list[Case]
    validate: list[Case]


def split_by_patient(cases: Sequence[Case], val_fraction: float) -> Split:
    """Hold out about `val_fraction` of the patients, at least one, with all of their cases.

    A case whose `split` is "val" is always held out, and then no others are; one whose `split` is
    "test" is left out. Patients are ranked by a hash of their name, so adding cases moves few of them.
    """
    if not 0 <= val_fraction < 1:
        raise CalipersError(f"val_fraction must be at least 0 and below 1, not {val_fraction}")
    reserved = {case["patient"] for case in cases if case.get("split") == "test"}
    cases = [case for case in cases if case["patient"] not in reserved]
    held_out = {case["patient"] for case in cases if case.get("split") == "val"}
    patients = sorted({case["patient"] for case in cases}, key=lambda name: hashlib.sha256(str(name).encode()).digest())
    if not held_out and val_fraction:
        held_out = set(patients[: max(1, round(val_fraction * len(patients)))])
    if len(held_out) >= len(patients):
        raise CalipersError(f"too few labels: {len(patients)} patient(s), and none is left to train on")
    return Split(*([case for case in cases if (case["patient"] in held_out) == side] for side in (False, True)))
