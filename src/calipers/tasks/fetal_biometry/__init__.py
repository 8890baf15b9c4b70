"""A whole fetal exam: each picture's plane and its measurement, and the exam's weight and centiles."""

from calipers.core import codes
from calipers.core.task import Option, Task
from calipers.fetal.options import AGE
from calipers.tasks.fetal_biometry.annotation import ANNOTATION
from calipers.tasks.fetal_biometry.cases import DATA
from calipers.tasks.fetal_biometry.evaluation import SCORING
from calipers.tasks.fetal_biometry.exam import EXAMS
from calipers.tasks.fetal_biometry.measuring import checked_head_plane, in_head_plane, measure_outline
from calipers.tasks.fetal_biometry.pictures import PICTURES
from calipers.tasks.fetal_biometry.pipeline import PIPELINE
from calipers.tasks.fetal_biometry.result import BiometryResult
from calipers.tasks.fetal_biometry.structures import LABELS, TASKS

__all__ = ["TASK", "BiometryResult", "measure_mask"]

_PLANE = Option(
    "plane",
    "--plane",
    "NAME",
    "the plane of every head, such as head_thalamic, in place of the classifier's",
    parse=str,
    check=checked_head_plane,
    apply=in_head_plane,
)

TASK = Task(
    name="fetal-biometry",
    modality="US",
    structure="fetal head, abdomen or femur",
    procedure=codes.OBSTETRIC_SCAN,
    site=codes.FETUS,
    subject=codes.FETUS,
    segments=tuple(task.segments[0]._replace(value=LABELS[kind]) for kind, task in TASKS.items()),
    bundles=("fetal_planes",),
    result=BiometryResult,
    measure_outline=measure_outline,
    options=(AGE, _PLANE),
    pipeline=PIPELINE,
    pictures=PICTURES,
    annotation=ANNOTATION,
    exams=EXAMS,
    data=DATA,
    scoring=SCORING,
)
measure_mask = TASK.measure_mask
