"""The scores that every task shares, and what a task declares about its evaluation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calipers.core.dataset import Case
from calipers.images import Image

Scores = dict[str, Any]  # one row of a table that an evaluation writes
Tables = dict[str, list[Scores]]  # by file name, without .csv

_RESAMPLES = 2000


class Prediction(NamedTuple):
    """A model's result for one case.

    Attributes:
        labelled: The case as its task reads it; by default, its image and its mask.
        stem: The start of the path of a picture of this case, if one is wanted.
    """

    case: Case
    labelled: Any
    result: Any
    model: Any
    stem: Path | None = None


class ScoredCase(NamedTuple):
    """A case's row of cases.csv, and what the task's other tables need of it."""

    scores: Scores
    kept: Any = None


class Agreement(NamedTuple):
    """The `column` of a `table` to plot against reference_`column`, and its name on the axes."""

    table: str
    column: str
    quantity: str


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How a task's results are compared with labels.

    Attributes:
        score: Scores one case. The row also gets its file, patient, status and time.
        averaged: The columns whose means go in the summary, and `headline`, those on the chart of models.
        tables: Its further tables, from all the scored cases.
        figures: Its further figures for the summary, from all the tables.
        measure: Takes an image and the `Model`, and gives the result to score.
        needs_labels: False if it has a table to write for images that have none.
    """

    score: Callable[[Prediction], ScoredCase]
    averaged: tuple[str, ...]
    headline: tuple[str, ...]
    agreement: Agreement | None = None
    tables: Callable[[Sequence[ScoredCase]], Tables] = lambda scored: {}
    figures: Callable[[Tables], Mapping[str, float]] = lambda tables: {}
    measure: Callable[[Image, Any], Any] = lambda image, model: model.measure(image)
    needs_labels: bool = True


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """The overlap of two boolean masks, from 0 to 1. It is 0 if both are empty."""
    return 2 * np.count_nonzero(first & second) / max(1, np.count_nonzero(first) + np.count_nonzero(second))


def dice_by_label(predicted: np.ndarray, reference: np.ndarray) -> dict[int, float]:
    """The Dice of each label that the reference has, on the frames or slices that it labels."""
    labelled = reference.any(axis=(1, 2))
    predicted, reference = predicted[labelled], reference[labelled]
    return {int(value): dice(predicted == value, reference == value) for value in np.unique(reference[reference > 0])}


def hausdorff(first: np.ndarray, second: np.ndarray) -> float:
    """The symmetric Hausdorff distance between two sets of (n, 2) points, in their unit."""
    from scipy.spatial import KDTree

    return max(float(KDTree(one).query(other)[0].max()) for one, other in ((first, second), (second, first)))


def compared(result: object, reference: object, column: str, error_name: str) -> Scores:
    """A measurement, its reference and, if both are known, the error. `error_name` has {} where "error" goes."""
    ours, theirs = getattr(result, column), getattr(reference, column)
    scores = {column: ours, f"reference_{column}": theirs}
    if ours is None or theirs is None:
        return scores
    return scores | {error_name.format("error"): ours - theirs, error_name.format("abs_error"): abs(ours - theirs)}


def summarise(rows: Sequence[Scores], columns: Iterable[str]) -> dict[str, float]:
    """The number of cases with each status, and the `means` of the columns."""
    counts = {status: sum(row["status"] == status for row in rows) for status in ("ok", "review", "declined")}
    return {"cases": len(rows), **counts, **means(rows, columns)}


def means(rows: Sequence[Scores], columns: Iterable[str], suffix: str = "") -> dict[str, float]:
    """Each column's mean over the rows that have it, with its 95% interval as `_low` and `_high`."""
    figures: dict[str, float] = {}
    for column in columns:
        if scored := [row for row in rows if row.get(column) is not None and np.isfinite(row[column])]:
            mean, low, high = mean_with_interval([row[column] for row in scored], [row["patient"] for row in scored])
            figures |= {f"{column}{suffix}": mean, f"{column}{suffix}_low": low, f"{column}{suffix}_high": high}
    return figures


def mean_with_interval(values: Sequence[float], patients: Sequence[str]) -> tuple[float, float, float]:
    """The mean and its 95% bootstrap interval. Whole patients are drawn, since their images are alike."""
    _, patient = np.unique(patients, return_inverse=True)
    sums, counts = np.bincount(patient, values), np.bincount(patient)
    if len(sums) < 2:
        return float(np.mean(values)), np.nan, np.nan
    random = np.random.default_rng(0)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.percentile([sums[draw].sum() / counts[draw].sum() for draw in draws], [2.5, 97.5])
    return float(np.mean(values)), float(low), float(high)
