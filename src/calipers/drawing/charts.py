"""Charts, laid out once as plain values: the report draws them as SVG, and an overlay as pixels.

A plotting library would take longer over a clip's chart than the networks do over the clip. Places are percentages of
the plot's width and height, from its top left, so the plot can stretch while its type keeps its size.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from calipers.core.task import ReportFigure
from calipers.drawing.marks import Key, draw_strokes
from calipers.drawing.text import GREY, WHITE, Colour, draw_text

_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 20, 36, 46
_TYPE_PX = 14
_GRID: Colour = (60, 60, 60)


@dataclass(frozen=True)
class Series:
    """(x, y) points in a "#rrggbb" colour, and words to go under them. A line breaks where y is NaN.

    An "area" is the polygon through its points.
    """

    label: str
    points: np.ndarray
    colour: str
    style: Literal["line", "dashes", "dots", "area"] = "line"
    notes: Sequence[str] = ()


class Axis(NamedTuple):
    """The `ends` are the values at the left and the right, or the bottom and the top. `ticks` are named values."""

    label: str
    ends: tuple[float, float]
    ticks: dict[float, str]

    @classmethod
    def spanning(cls, label: str, low: float, high: float, least_step: float = 0.0) -> Axis:
        """From one round number to another."""
        rough = max((high - low) / 8, least_step) or 1.0
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = math.floor(low / step)
        values = (np.arange(first, max(first + 1, math.ceil(high / step)) + 1) * float(step)).tolist()
        return cls(label, (values[0], values[-1]), {value: f"{value:g}" for value in values})

    def percent(self, values: np.ndarray | float) -> np.ndarray:
        return 100 * (np.asarray(values) - self.ends[0]) / (self.ends[1] - self.ends[0])


def chart(caption: str, x_axis: Axis | str, y_axis: Axis | str, series: Sequence[Series]) -> ReportFigure:
    """An axis that is given by its label alone spans the points, and the y axis then starts at zero."""
    series = [each for each in series if len(each.points)]
    xs, ys = np.concatenate([np.empty((0, 2)), *(each.points for each in series)]).T
    x_axis = Axis.spanning(x_axis, np.nanmin(xs), np.nanmax(xs)) if isinstance(x_axis, str) else x_axis
    y_axis = Axis.spanning(y_axis, 0, np.nanmax(ys)) if isinstance(y_axis, str) else y_axis
    marks, notes = [], []
    for each in series:
        placed = np.column_stack([x_axis.percent(each.points[:, 0]), 100 - y_axis.percent(each.points[:, 1])]).round(2)
        strokes = _strokes(placed, each.style == "dots")
        marks.append({"label": each.label, "style": each.style, "colour": each.colour, "strokes": strokes})
        notes += [(*place, words) for place, words in zip(placed.tolist(), each.notes, strict=False)]
    return {
        "kind": "chart",
        "caption": caption,
        "x_label": x_axis.label,
        "y_label": y_axis.label,
        "x_ticks": [(round(float(x_axis.percent(value)), 2), name) for value, name in x_axis.ticks.items()],
        "y_ticks": [(round(float(100 - y_axis.percent(value)), 2), name) for value, name in y_axis.ticks.items()],
        "marks": marks,
        "notes": notes,
    }


def draw_chart(figure: ReportFigure, size: tuple[int, int], behind: np.ndarray | None = None) -> np.ndarray:
    """BGR, on black, without its key. Dashes are drawn whole. A picture `behind` the plot takes the grid's place."""
    canvas = np.zeros((size[1], size[0], 3), np.uint8)
    left, right, top, bottom = _LEFT, size[0] - _RIGHT, _TOP, size[1] - _BOTTOM
    scale, corner = np.array([right - left, bottom - top]) / 100, np.array([left, top])
    xs = [(round(left + percent * scale[0]), name) for percent, name in figure["x_ticks"]]
    ys = [(round(top + percent * scale[1]), name) for percent, name in figure["y_ticks"]]
    for x, name in xs:
        canvas[top : bottom + 4, x] = _GRID
        draw_text(canvas, name, x, bottom + 4, _TYPE_PX, GREY, "middle")
    for y, name in ys:
        canvas[y, left - 4 : right] = _GRID
        draw_text(canvas, name, left - 7, y - 9, _TYPE_PX, GREY, "end")
    if behind is not None:
        canvas[top:bottom, left:right] = cv2.resize(
            behind, (right - left, bottom - top), interpolation=cv2.INTER_NEAREST
        )
    draw_text(canvas, figure["x_label"], (left + right) / 2, bottom + 24, _TYPE_PX, GREY, "middle")
    draw_text(canvas, figure["y_label"], 12, 6, _TYPE_PX, WHITE)
    for mark in figure["marks"]:
        for stroke in mark["strokes"]:
            points = corner + scale * [stroke[0], *stroke]
            draw_strokes(canvas, points[None], _bgr(mark["colour"]), 8 if mark["style"] == "dots" else 2)
    for x, y, words in figure["notes"]:
        draw_text(canvas, words, left + x * scale[0], top + y * scale[1] + 6, _TYPE_PX, WHITE, "middle")
    return canvas


def chart_key(figure: ReportFigure) -> Key:
    return {mark["label"]: _bgr(mark["colour"]) for mark in figure["marks"] if mark["label"]}


def _bgr(css_colour: str) -> Colour:
    red, green, blue = bytes.fromhex(css_colour[1:])
    return blue, green, red


def _strokes(points: np.ndarray, dots: bool) -> list[list[list[float]]]:
    """The runs of points between gaps; a dot is a run of one."""
    runs = points[:, None] if dots else np.split(points, np.flatnonzero(np.isnan(points[:, 1])))
    return [stroke for run in runs if (stroke := run[np.isfinite(run[:, 1])].tolist())]
