"""Each picture as its structure's task shows it, and the report's growth charts."""

from calipers.drawing.marks import Mark
from calipers.drawing.plain import Marking
from calipers.fetal.growth import CHARTS
from calipers.fetal.pictures import fetal_pictures
from calipers.tasks.fetal_abdomen import pictures as abdomen
from calipers.tasks.fetal_biometry.result import BiometryResult
from calipers.tasks.fetal_femur import pictures as femur
from calipers.tasks.fetal_head import pictures as head

_MARKINGS: dict[str, Marking] = {"head": head.marks_of, "abdomen": abdomen.marks_of, "femur": femur.marks_of}


def _marks_of(result: BiometryResult) -> tuple[int, list[Mark]]:
    return _MARKINGS[result.kind](result.as_routed())


PICTURES = fetal_pictures(_marks_of, list(CHARTS))
