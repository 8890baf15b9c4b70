"""The left ventricle and its ejection fraction in apical echocardiography."""

from __future__ import annotations

from pathlib import Path

from calipers.outputs.table import write_table
from calipers.tasks.left_ventricle.cases import labelled_cases, read_case
from calipers.tasks.left_ventricle.evaluation import evaluate
from calipers.tasks.left_ventricle.exam_records import from_record, to_record
from calipers.tasks.left_ventricle.exams import HeartExams
from calipers.tasks.left_ventricle.figures import case_figures
from calipers.tasks.left_ventricle.measuring import measure_mask
from calipers.tasks.left_ventricle.overlay import write_overlays
from calipers.tasks.left_ventricle.pipeline import run
from calipers.tasks.left_ventricle.result import COLUMNS, VentricleResult, headline
from calipers.tasks.task import Task
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM

__all__ = ["TASK", "VentricleResult", "measure_mask"]


def _write_tables(result: VentricleResult, stem: Path) -> list[Path]:
    tables = {"frames": result.frame_rows(), "beats": result.beat_rows()} if len(result.cavities) > 1 else {}
    return [write_table(Path(f"{stem}.{name}.csv"), rows) for name, rows in tables.items() if rows]


TASK = Task(
    name="left-ventricle",
    labels={"cavity": CAVITY, "myocardium": MYOCARDIUM, "atrium": ATRIUM},
    bundles=("left_ventricle", "left_ventricle_fcn_keypoints"),
    modality="US",
    columns=COLUMNS,
    run=run,
    headline=headline,
    write_overlays=write_overlays,
    labelled_cases=labelled_cases,
    read_case=read_case,
    evaluate=evaluate,
    headline_metrics=("dice_ed", "dice_es", "ef_abs_error"),
    write_tables=_write_tables,
    file_endings={"overlay": (".png", ".gif", ".volume.png"), "tables": (".frames.csv", ".beats.csv")},
    case_figures=case_figures,
    read_exams=HeartExams,
    to_exam_record=to_record,
    from_exam_record=from_record,
    peak_file_bytes=1.2e9,  # A long clip and its mask are half a gigabyte each.
)
