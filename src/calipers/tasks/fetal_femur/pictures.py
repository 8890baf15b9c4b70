"""The measured femur on its picture, and the report's growth chart."""

from calipers.drawing.marks import STATUS_COLOURS, Mark
from calipers.fetal.pictures import fetal_pictures
from calipers.tasks.fetal_femur.result import FemurResult


def marks_of(result: FemurResult) -> tuple[int, list[Mark]]:
    assert result.ends_px is not None
    return result.frame or 0, [Mark("femur's shaft (FL)", result.ends_px, STATUS_COLOURS[result.status], "calipers")]


PICTURES = fetal_pictures(marks_of, ["fl_mm"])
