"""Fetal femur length in ultrasound."""

from calipers.core import codes
from calipers.core.task import Label, Task
from calipers.fetal.options import AGE
from calipers.tasks.fetal_femur.annotation import ANNOTATION
from calipers.tasks.fetal_femur.cases import DATA
from calipers.tasks.fetal_femur.evaluation import SCORING
from calipers.tasks.fetal_femur.exam import EXAMS
from calipers.tasks.fetal_femur.measuring import measure_outline
from calipers.tasks.fetal_femur.pictures import PICTURES
from calipers.tasks.fetal_femur.pipeline import PIPELINE
from calipers.tasks.fetal_femur.result import FemurResult

__all__ = ["TASK", "FemurResult"]

TASK = Task(
    name="fetal-femur",
    modality="US",
    structure="fetal femur",
    procedure=codes.OBSTETRIC_SCAN,
    site=codes.FEMUR,
    subject=codes.FETUS,
    segments=(Label("femur", 1, (250, 200, 70), codes.FEMUR),),
    bundles=("fetal_femur",),
    result=FemurResult,
    measure_outline=measure_outline,
    options=(AGE,),
    pipeline=PIPELINE,
    pictures=PICTURES,
    annotation=ANNOTATION,
    exams=EXAMS,
    data=DATA,
    scoring=SCORING,
)
