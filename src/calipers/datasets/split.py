"""Holding cases out by patient."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from calipers.core.dataset import Case
from calipers.errors import CalipersError


class Split(NamedTuple):
    train: list[Case]
    validate: list[Case]


def split_by_patient(
    cases: Sequence[Case], val_fraction: float, seed: int = 0, folds: int | None = None, fold: int = 0
) -> Split:
    """Hold out some patients, with all of their cases.

    A patient with a case whose `split` is "test" is left out. One with a "val" case is never trained on:
    those are the held-out patients if there are any, and are left out of a cross-validation.

    Args:
        cases: From `labelled_cases`.
        val_fraction: About this share of the patients is held out, and at least one unless it is 0.
        seed: Chooses which. Adding cases moves few of the others.
        folds: For cross-validation, the number of parts to divide the patients into, in place of `val_fraction`.
        fold: The part to hold out, from 0.

    Example:
        >>> train, validate = split_by_patient(labelled_cases(task, "my_data"), 0.2, folds=5, fold=3)
    """
    if not 0 <= val_fraction < 1:
        raise CalipersError(f"val_fraction must be at least 0 and below 1, not {val_fraction}")
    reserved = _patients_in(cases, "test")
    held_out = _patients_in(cases, "val") - reserved
    free = {case["patient"] for case in cases} - reserved - held_out
    if folds is not None:
        held_out = _fold(_ranked(free, seed), folds, fold)
    elif fold:
        raise CalipersError(f"fold {fold} needs a number of folds")
    elif val_fraction and not held_out:
        held_out = choose_held_out(free, val_fraction, seed)
    trained = free - held_out
    if not trained:
        raise CalipersError(f"too few labels: {len(free | held_out)} patient(s), and none is left to train on")
    return Split(*([case for case in cases if case["patient"] in side] for side in (trained, held_out)))


def choose_held_out(
    patients: Iterable[str], val_fraction: float, seed: int = 0, placed: Mapping[str, str] | None = None
) -> set[str]:
    """About `val_fraction` of the patients, and at least one. Those already `placed` in "train" or "val" stay there."""
    patients, placed = set(patients), placed or {}
    held_out = {patient for patient in patients if placed.get(patient) == "val"}
    lacking = max(1, round(val_fraction * len(patients))) - len(held_out)
    return held_out.union(_ranked(patients - placed.keys(), seed)[: max(0, lacking)])


def _fold(patients: Sequence[str], folds: int, fold: int) -> set[str]:
    if not 2 <= folds <= len(patients):
        raise CalipersError(f"folds must be from 2 to the number of patients, which is {len(patients)}, not {folds}")
    if not 0 <= fold < folds:
        raise CalipersError(f"fold must be from 0 to {folds - 1}, not {fold}")
    return set(patients[fold::folds])


def _ranked(patients: Iterable[str], seed: int) -> list[str]:
    salt = f"{seed}:" if seed else ""
    return sorted(patients, key=lambda name: hashlib.sha256(f"{salt}{name}".encode(errors="replace")).digest())


def _patients_in(cases: Sequence[Case], split: str) -> set[str]:
    return {case["patient"] for case in cases if case.get("split") == split}
