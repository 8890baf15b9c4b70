"""The head's part of the report: each ellipse, and the growth chart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from calipers.images import Image
from calipers.outputs.charts import Series, chart
from calipers.outputs.drawing import STATUS_COLOURS
from calipers.outputs.figures import Figure, close_up, picture
from calipers.tasks.fetal_head import growth
from calipers.tasks.fetal_head.result import HeadResult
from calipers.tasks.task import Prompts

_Z_OF_97TH = 1.8808
_COLOURS = {"ok": "#1a7f37", "review": "#d97706"}


def case_figures(image: Image, result: HeadResult) -> list[Figure]:
    assert result.ellipse
    outline = (result.ellipse.points(120), STATUS_COLOURS[result.status])
    drawn = close_up(image, result.frame or 0, [outline])
    return [picture("The outer skull" if result.frame is None else f"The outer skull, frame {result.frame}", drawn)]


def batch_figures(rows: Iterable[Mapping[str, Any]], prompts: Prompts) -> list[Figure]:
    """Heads are placed to the nearest day and millimetre, which bounds the number of dots."""
    dots: dict[str, set[tuple[float, int]]] = {status: set() for status in _COLOURS}
    off_chart = 0
    for row in rows:
        age_days = prompts.age_days or row["ga_days"]
        if row["hc_mm"] and age_days:
            dots[row["status"]].add((round(age_days) / 7, round(row["hc_mm"])))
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
    caption = "Growth chart: head circumference against the INTERGROWTH-21st standard. "
    if prompts.age_days:
        caption += "The age is the one that was given."
    else:
        caption += "Each age is estimated from the circumference itself, so the chart says nothing of size for age."
    if off_chart:
        caption += f" Not plotted: {off_chart} without a pixel size or an age on the chart."
    return [chart(caption, "Gestational age (weeks)", "HC (mm)", series, (680, 340))]
