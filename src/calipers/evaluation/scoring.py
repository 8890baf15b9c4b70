"""Scoring one model on labelled data."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calipers.core.annotation import mask_or_empty
from calipers.core.dataset import Case
from calipers.core.scores import (
    Agreement,
    Prediction,
    ScoredCase,
    Scoring,
    Tables,
    compared,
    dice_by_label,
    summarise,
)
from calipers.core.task import Task
from calipers.datasets.cases import find_cases, no_labels_message, read_case, read_case_image, read_labelled
from calipers.datasets.unreadable import naming_all_unreadable
from calipers.errors import CalipersError, errors_about
from calipers.evaluation.plots import plot_bland_altman
from calipers.images.names import unique_stems
from calipers.progress import with_progress
from calipers.runtime.model import Model
from calipers.tables.writing import write_table


def evaluate(model: Model, data: Path, out: Path) -> dict[str, Any]:
    """Score a model's whole pipeline on the held-out cases in `data`, and write its tables and plots to `out`.

    Returns:
        The summary: `scored` says which cases those were, and each mean has its interval as `_low` and `_high`.

    Example:
        >>> evaluate(Model(get_task("fetal-head")), Path("my_test_data"), Path("evaluation"))["hc_abs_error_mm"]
    """
    task, scoring = model.task, scoring_of(model.task)
    found = find_cases(task, data)
    if not found or (scoring.needs_labels and not found[0]["label"]):
        raise CalipersError(no_labels_message(task, data))
    cases, chosen = held_out_cases(found)
    stems = [out / "labels" / stem for stem in unique_stems([Path(case["image"]) for case in cases])]
    with naming_all_unreadable(task, data):
        numbered = with_progress(zip(cases, stems, strict=True), model.bundle.name, len(cases))
        tables, summary = tabulate(task, [score_case(model, case, stem) for case, stem in numbered])
    for name, rows in tables.items():
        if rows:
            write_table(out / f"{name}.csv", rows)
    if scoring.agreement:
        table, column, quantity = scoring.agreement
        plot_bland_altman(tables[table], column, quantity, model.bundle.name, out / "bland_altman.png")
    return {"scored": chosen, **summary, "ms_per_file": float(np.median([row["ms"] for row in tables["cases"]]))}


def held_out_cases(cases: Sequence[Case]) -> tuple[list[Case], str]:
    """The validation cases; failing those, the test cases; and otherwise all. With them, which they are in words."""
    if not any(case["label"] for case in cases):
        return list(cases), "nothing, because no image has a label"
    for split in ("val", "test"):
        if chosen := [case for case in cases if case.get("split") == split]:
            return chosen, f"the {len(chosen)} of {len(cases)} labelled cases that are marked {split}"
    return list(cases), f"all {len(cases)} labelled cases, because none is marked val or test"


def score_case(model: Model, case: Case, stem: Path | None = None) -> ScoredCase:
    """Measure a case and compare it with its label. Its `ms` is the time to read and measure the image alone."""
    labelled = read_case(model.task, case)
    started = time.perf_counter()
    with errors_about(case["image"]):
        result = scoring_of(model.task).measure(read_case_image(case), model)
    elapsed_ms = 1000 * (time.perf_counter() - started)
    return score_prediction(Prediction(case, labelled, result, model, stem), elapsed_ms)


def score_prediction(prediction: Prediction, elapsed_ms: float | None = None) -> ScoredCase:
    """The task's scores of a result, after the columns that every case has."""
    case, task = prediction.case, prediction.model.task
    described = {"file": case["image"], **{name: case.get(name) for name in ("patient", *task.data.columns)}}
    scores, kept = scoring_of(task).score(prediction)
    return ScoredCase({**described, "ms": elapsed_ms, **prediction.result.values(["status", "reason"]), **scores}, kept)


def tabulate(task: Task, scored: Sequence[ScoredCase]) -> tuple[Tables, dict[str, float]]:
    """The tables of the scored cases, and their summary."""
    scoring = scoring_of(task)
    tables = {"cases": [each.scores for each in scored], **scoring.tables(scored)}
    return tables, {**summarise(tables["cases"], scoring.averaged), **scoring.figures(tables)}


def scoring_of(task: Task) -> Scoring:
    """The task's own, or else Dice for each label and the error of each measurement against the label's."""
    if task.scoring:
        return task.scoring
    errors = (f"{column}_{kind}" for column in task.columns for kind in ("error", "abs_error"))
    return Scoring(
        score=_score_mask,
        averaged=("dice", *(f"{name}_dice" for name in task.labels), *errors),
        headline=("dice", *(f"{column}_abs_error" for column in task.columns[:2])),
        agreement=Agreement("cases", task.columns[0], task.columns[0]) if task.columns else None,
    )


def _score_mask(prediction: Prediction) -> ScoredCase:
    task, result = prediction.model.task, prediction.result
    image, mask = read_labelled(prediction.case, task.labels) if task.data.read else prediction.labelled
    predicted, reference = mask_or_empty(result, image), task.measure_mask(image, mask)
    by_label = dice_by_label(predicted, mask)
    scores = {"dice": task.annotation.dice(image, predicted, mask)}
    scores |= {f"{name}_dice": by_label[value] for name, value in task.labels.items() if value in by_label}
    for column in task.columns:
        if not isinstance(getattr(reference, column), str):
            scores |= compared(result, reference, column, f"{column}_{{}}")
    return ScoredCase(scores)
