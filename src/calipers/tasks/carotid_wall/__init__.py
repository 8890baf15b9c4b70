"""The carotid lumen and wall in 3D black-blood MRI."""

from calipers.tasks.carotid_wall.cascade import write_cascade
from calipers.tasks.carotid_wall.cases import labelled_cases, read_case
from calipers.tasks.carotid_wall.evaluation import evaluate
from calipers.tasks.carotid_wall.pictures import case_figures, write_overlays
from calipers.tasks.carotid_wall.pipeline import find_and_measure, follow_seeds, measure_mask, run
from calipers.tasks.carotid_wall.result import COLUMNS, CarotidResult, headline, write_slice_table
from calipers.tasks.task import Task
from calipers.transforms.vessel_sections import LUMEN, WALL

__all__ = ["TASK", "CarotidResult", "find_and_measure", "follow_seeds", "measure_mask"]

TASK = Task(
    name="carotid-wall",
    labels={"lumen": LUMEN, "wall": WALL},
    bundles=("carotid_wall_dcaw",),
    modality="MR",
    columns=COLUMNS,
    run=run,
    headline=headline,
    write_overlays=write_overlays,
    labelled_cases=labelled_cases,
    read_case=read_case,
    evaluate=evaluate,
    headline_metrics=("lumen_dice", "outer_dice", "challenge_score", "thickness_error_mm"),
    prompts=("seeds",),
    write_tables=write_slice_table,
    extra_outputs={"qvs": write_cascade},
    file_endings={"overlay": (".png", "_thickness.png"), "tables": ("_slices.csv",), "qvs": ("",)},
    case_figures=case_figures,
    reads_series=True,
    calls_at_once=2,
    peak_file_bytes=1.0e9,
)
