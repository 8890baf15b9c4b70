"""Fetal head circumference in ultrasound."""

from calipers.tasks.fetal_head.cases import labelled_cases, read_case
from calipers.tasks.fetal_head.evaluation import evaluate
from calipers.tasks.fetal_head.figures import batch_figures, case_figures
from calipers.tasks.fetal_head.overlay import write_overlays
from calipers.tasks.fetal_head.pipeline import run
from calipers.tasks.fetal_head.result import COLUMNS, headline
from calipers.tasks.task import Task

TASK = Task(
    name="fetal-head",
    labels={"head": 1},
    bundles=("fetal_head", "fetal_head_fusion_unetpp", "fetal_head_dual_branch"),
    modality="US",
    columns=COLUMNS,
    run=run,
    headline=headline,
    write_overlays=write_overlays,
    file_endings={"overlay": (".jpg",)},
    case_figures=case_figures,
    batch_figures=batch_figures,
    labelled_cases=labelled_cases,
    read_case=read_case,
    evaluate=evaluate,
    headline_metrics=("dice_percent", "hc_abs_error_mm", "hausdorff_mm"),
    prompts=("age_days",),
)
