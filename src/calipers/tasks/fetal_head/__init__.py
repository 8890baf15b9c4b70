"""Fetal head circumference in ultrasound."""

from calipers.core import codes
from calipers.core.task import Label, Task
from calipers.fetal.options import AGE
from calipers.tasks.fetal_head.annotation import ANNOTATION
from calipers.tasks.fetal_head.cases import DATA
from calipers.tasks.fetal_head.evaluation import SCORING
from calipers.tasks.fetal_head.exam import EXAMS
from calipers.tasks.fetal_head.measuring import measure_outline
from calipers.tasks.fetal_head.pictures import PICTURES
from calipers.tasks.fetal_head.pipeline import PIPELINE
from calipers.tasks.fetal_head.result import HeadResult

__all__ = ["TASK", "HeadResult", "measure_mask"]


TASK = Task(
    name="fetal-head",
    modality="US",
    structure="fetal head",
    procedure=codes.OBSTETRIC_SCAN,
    site=codes.HEAD,
    subject=codes.FETUS,
    segments=(Label("head", 1, (90, 220, 90), codes.HEAD),),
    bundles=("fetal_head", "fetal_head_fusion_unetpp", "fetal_head_dual_branch"),
    result=HeadResult,
    measure_outline=measure_outline,
    options=(AGE,),
    pipeline=PIPELINE,
    pictures=PICTURES,
    annotation=ANNOTATION,
    exams=EXAMS,
    data=DATA,
    scoring=SCORING,
)
measure_mask = TASK.measure_mask
