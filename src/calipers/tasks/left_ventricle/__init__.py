"""The left ventricle and its ejection fraction in apical echocardiography."""

from dataclasses import replace
from pathlib import Path

from calipers.core.measurement import Code
from calipers.core.task import Option, Output, Task
from calipers.images import Image
from calipers.tables.writing import write_table
from calipers.tasks.left_ventricle.annotation import ANNOTATION
from calipers.tasks.left_ventricle.cases import DATA
from calipers.tasks.left_ventricle.ejection import checked_beats, parse_beat
from calipers.tasks.left_ventricle.evaluation import SCORING
from calipers.tasks.left_ventricle.exam import EXAMS
from calipers.tasks.left_ventricle.measuring import measure_outline
from calipers.tasks.left_ventricle.pictures import PICTURES
from calipers.tasks.left_ventricle.pipeline import PIPELINE
from calipers.tasks.left_ventricle.result import LEFT_VENTRICLE, SEGMENTS, VentricleResult
from calipers.tasks.left_ventricle.view_names import name_view

__all__ = ["TASK", "VentricleResult", "measure_mask"]


def _write_tables(image: Image, result: VentricleResult, stem: Path) -> list[Path]:
    tables = {"frames": result.frame_rows(), "beats": result.beat_rows()} if len(result.cavities) > 1 else {}
    return [write_table(Path(f"{stem}.{name}.csv"), rows) for name, rows in tables.items() if rows]


_BEATS = Option(
    "beats",
    "--beat",
    "ED,ES",
    "one clip's frames at end-diastole and end-systole, in place of those found; repeat it for each beat",
    parse=parse_beat,
    check=checked_beats,
    repeated=True,
    of_outline=True,
)
_VIEW = Option(
    "view",
    "--view",
    "2CH|4CH",
    "the view of every input, in place of the one that is recognised",
    parse=str,
    check=name_view,
    apply=lambda result, view: replace(result, view=view) if view and result.measured else result,
)

TASK = Task(
    name="left-ventricle",
    modality="US",
    structure="left ventricle",
    procedure=Code("40701008", "SCT", "Echocardiography"),
    site=LEFT_VENTRICLE,
    segments=SEGMENTS,
    bundles=("left_ventricle", "left_ventricle_fcn_keypoints"),
    result=VentricleResult,
    measure_outline=measure_outline,
    options=(_BEATS, _VIEW),
    pipeline=PIPELINE,
    pictures=PICTURES,
    outputs={"tables": Output(_write_tables, (".frames.csv", ".beats.csv"))},
    annotation=ANNOTATION,
    exams=EXAMS,
    data=DATA,
    scoring=SCORING,
    peak_file_bytes=1.2e9,  # A long clip and its mask are half a gigabyte each.
)
measure_mask = TASK.measure_mask
