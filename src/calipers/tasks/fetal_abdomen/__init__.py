"""Fetal abdominal circumference in ultrasound."""

from calipers.core import codes
from calipers.core.task import Label, Task
from calipers.fetal.options import AGE
from calipers.tasks.fetal_abdomen.annotation import ANNOTATION
from calipers.tasks.fetal_abdomen.cases import DATA
from calipers.tasks.fetal_abdomen.evaluation import SCORING
from calipers.tasks.fetal_abdomen.exam import EXAMS
from calipers.tasks.fetal_abdomen.measuring import measure_outline
from calipers.tasks.fetal_abdomen.pictures import PICTURES
from calipers.tasks.fetal_abdomen.pipeline import PIPELINE
from calipers.tasks.fetal_abdomen.result import AbdomenResult

__all__ = ["TASK", "AbdomenResult"]

TASK = Task(
    name="fetal-abdomen",
    modality="US",
    structure="fetal abdomen",
    procedure=codes.OBSTETRIC_SCAN,
    site=codes.ABDOMEN,
    subject=codes.FETUS,
    segments=(Label("abdomen", 1, (80, 180, 250), codes.ABDOMEN),),
    bundles=("fetal_abdomen",),
    result=AbdomenResult,
    measure_outline=measure_outline,
    options=(AGE,),
    pipeline=PIPELINE,
    pictures=PICTURES,
    annotation=ANNOTATION,
    exams=EXAMS,
    data=DATA,
    scoring=SCORING,
)
