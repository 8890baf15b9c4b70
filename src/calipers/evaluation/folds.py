"""Scoring a cross-validation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calipers.core.dataset import Case
from calipers.core.scores import Scores
from calipers.core.task import Task
from calipers.evaluation.scoring import score_case, tabulate
from calipers.progress import with_progress
from calipers.runtime.gpu_record import quickest_device
from calipers.runtime.model import Model
from calipers.tables.writing import write_table


def score_folds(task: Task, held_out: Mapping[Path, Sequence[Case]], out: Path, device: str | None) -> list[Scores]:
    """Score each fold's bundle on its held-out cases. Writes cases.csv, and folds.csv, whose rows are returned."""
    folds: list[Scores] = []
    case_rows: list[Scores] = []
    for folder, cases in held_out.items():
        bundle = task.bundle(folder)
        model = Model(task, bundle, device=device or quickest_device(bundle, cases.__len__))
        tables, summary = tabulate(task, [score_case(model, case) for case in with_progress(cases, folder.name)])
        figures = {key: value for key, value in summary.items() if not key.endswith(("_low", "_high"))}
        folds.append({"fold": folder.name, "patients": len({case["patient"] for case in cases}), **figures})
        case_rows += [{"fold": folder.name, **row} for row in tables["cases"]]
    mean: dict[str, Any] = {"fold": "mean"}
    deviation: dict[str, Any] = {"fold": "sd"}
    for key in dict.fromkeys(key for row in folds for key in row if key != "fold"):
        values = [row.get(key, np.nan) for row in folds]  # a fold that lacks a figure must not flatter the mean
        mean[key], deviation[key] = float(np.mean(values)), float(np.std(values, ddof=1))
    write_table(out / "cases.csv", case_rows)
    write_table(out / "folds.csv", [*folds, mean, deviation])
    return [*folds, mean, deviation]
