"""The measured head on its picture, and the report's growth chart."""

from __future__ import annotations

from functools import partial

from calipers.core.task import Pictures, ReportFigure
from calipers.drawing.figures import close_up, picture
from calipers.drawing.overlays import STATUS_COLOURS
from calipers.ellipses.pictures import OVERLAY
from calipers.fetal.charts import growth_charts
from calipers.images import Image
from calipers.tasks.fetal_head.result import HeadResult


def case_figures(image: Image, result: HeadResult) -> list[ReportFigure]:
    assert result.ellipse
    outline = (result.ellipse.points(120), STATUS_COLOURS[result.status])
    drawn = close_up(image, result.frame or 0, [outline])
    return [picture("The outer skull" if result.frame is None else f"The outer skull, frame {result.frame}", drawn)]


PICTURES = Pictures(OVERLAY, case_figures, partial(growth_charts, ["hc_mm"]))
