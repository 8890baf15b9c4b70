"""Fetal head circumference in ultrasound."""

from __future__ import annotations

from pathlib import Path

from calipers.bundles.model import Model
from calipers.tasks.fetal_head.overlay import write_overlays
from calipers.tasks.fetal_head.pipeline import run
from calipers.tasks.fetal_head.result import COLUMNS, headline
from calipers.tasks.task import Task


def _evaluate(data: Path, model: Model, out: Path) -> dict[str, float]:
    from calipers.tasks.fetal_head.evaluation import evaluate

    return evaluate(data, model, out)


TASK = Task(
    name="fetal-head",
    labels={"head": 1},
    bundles=("fetal_head", "fetal_head_fusion_unetpp", "fetal_head_dual_branch"),
    modality="US",
    columns=COLUMNS,
    run=run,
    headline=headline,
    write_overlays=write_overlays,
    evaluate=_evaluate,
    headline_metrics=("dice_percent", "hc_abs_error_mm", "hausdorff_mm"),
    prompts=("age_days",),
)
