"""The measured head on its picture, and the report's growth chart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from calipers.core.task import Options, Pictures, ReportFigure
from calipers.drawing.charts import Series, chart
from calipers.drawing.figures import close_up, picture
from calipers.drawing.overlays import STATUS_COLOURS
from calipers.ellipses.pictures import OVERLAY
from calipers.images import Image
from calipers.tasks.fetal_head import growth
from calipers.tasks.fetal_head.result import HeadResult

_Z_OF_97TH = 1.8808
_UNDATED = "age unknown"
_COLOURS = {"ok": "#1a7f37", "review": "#d97706", _UNDATED: "#6e8fc0"}


def case_figures(image: Image, result: HeadResult) -> list[ReportFigure]:
    assert result.ellipse
    outline = (result.ellipse.points(120), STATUS_COLOURS[result.status])
    drawn = close_up(image, result.frame or 0, [outline])
    return [picture("The outer skull" if result.frame is None else f"The outer skull, frame {result.frame}", drawn)]


def batch_figures(rows: Iterable[Mapping[str, Any]], options: Options) -> list[ReportFigure]:
    """The growth chart. Heads are placed to the nearest day and millimetre, which bounds the number of dots."""
    dots: dict[str, set[tuple[float, int]]] = {kind: set() for kind in _COLOURS}
    off_chart = 0
    for row in rows:
        known_days = row.get("age_days", options.get("age_days"))
        if row["hc_mm"] and known_days:
            dots[row["status"]].add((round(known_days) / 7, round(row["hc_mm"])))
        elif row["hc_mm"] and row["ga_days"]:
            dots[_UNDATED].add((round(row["ga_days"]) / 7, round(row["hc_mm"])))
        else:
            off_chart += 1
    weeks = np.linspace(*growth.INTERGROWTH_WEEKS, 53)
    mean, deviation = np.array([growth.expected_hc_mm(7 * week) for week in weeks]).T
    series = [
        Series("50th centile", np.column_stack([weeks, mean]), "#57606a"),
        Series("3rd and 97th", np.column_stack([weeks, mean - _Z_OF_97TH * deviation]), "#57606a", "dashes"),
        Series("", np.column_stack([weeks, mean + _Z_OF_97TH * deviation]), "#57606a", "dashes"),
        *(Series(status, np.reshape(sorted(dots[status]), (-1, 2)), _COLOURS[status], "dots") for status in dots),
    ]
    caption = "Growth chart: head circumference against the INTERGROWTH-21st standard, one dot an exam or lone picture."
    if dots[_UNDATED]:
        caption += " Where the age is unknown it is estimated from HC, so that dot says nothing of size for age."
    if off_chart:
        caption += f" Not plotted: {off_chart} without millimetres or an age on the chart."
    return [chart(caption, "Gestational age (weeks)", "HC (mm)", series, (760, 360))]


PICTURES = Pictures(OVERLAY, case_figures, batch_figures)
