"""Line charts, laid out once as plain values: the report draws them as SVG, and an overlay as pixels.

A plotting library would take longer over a clip's chart than the networks do over the clip.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from calipers.core.task import ReportFigure
from calipers.drawing.overlays import WHITE, Colour, draw_line

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 12, 24, 36
_KEY_PX, _NOTE_BELOW_PX = 130, 18
_GRID: Colour = (60, 60, 60)


@dataclass(frozen=True)
class Series:
    """(x, y) points in a "#rrggbb" colour, and words to go under them. A line breaks where y is NaN."""

    label: str
    points: np.ndarray
    colour: str
    style: Literal["line", "dashes", "dots"] = "line"
    notes: Sequence[str] = ()


def chart(caption: str, x_label: str, y_label: str, series: Sequence[Series], size: tuple[int, int]) -> ReportFigure:
    """Every position, in a box of `size` pixels. The y axis starts at zero."""
    points = np.concatenate([each.points for each in series])
    x_ticks, y_ticks = _ticks(np.nanmin(points[:, 0]), np.nanmax(points[:, 0])), _ticks(0, np.nanmax(points[:, 1]))
    left, right, top, bottom = _LEFT, size[0] - _RIGHT, _TOP, size[1] - _BOTTOM
    xs, ys = np.linspace(left, right, len(x_ticks)).round(1), np.linspace(bottom, top, len(y_ticks)).round(1)
    texts = [(x, bottom + 15, f"{tick:g}", "middle") for x, tick in zip(xs, x_ticks, strict=True)]
    texts += [(left - 5, y + 4, f"{tick:g}", "end") for y, tick in zip(ys, y_ticks, strict=True)]
    texts += [((left + right) / 2, size[1] - 4, x_label, "middle"), (4, 12, y_label, "start")]
    marks, key_x = [], right - _KEY_PX * sum(bool(each.label and len(each.points)) for each in series)
    for each in (each for each in series if len(each.points)):
        placed = np.column_stack([np.interp(each.points[:, 0], x_ticks, xs), np.interp(each.points[:, 1], y_ticks, ys)])
        marks.append({"style": each.style, "colour": each.colour, "strokes": _strokes(placed, each.style == "dots")})
        texts += [(x, y + _NOTE_BELOW_PX, note, "middle") for (x, y), note in zip(placed, each.notes, strict=False)]
        if each.label:
            key = [(key_x + 18, 8)] if each.style == "dots" else [(key_x, 8), (key_x + 18, 8)]
            marks.append({**marks[-1], "strokes": [key]})
            texts.append((key_x + 26, 12, each.label, "start"))
            key_x += _KEY_PX
    grid = [[(x, top), (x, bottom)] for x in xs] + [[(left, y), (right, y)] for y in ys]
    return {"caption": caption, "size": size, "grid": grid, "marks": marks, "texts": texts}


def draw_chart(figure: ReportFigure) -> np.ndarray:
    """BGR, on black. Dashes are drawn whole."""
    canvas = np.zeros((*figure["size"][::-1], 3), np.uint8)
    draw_line(canvas, np.rint(figure["grid"]), _GRID, thickness_px=1)
    for mark in figure["marks"]:
        red, green, blue = bytes.fromhex(mark["colour"][1:])
        for stroke in mark["strokes"]:
            thickness_px = 8 if mark["style"] == "dots" else 2
            draw_line(canvas, np.array([stroke[0], *stroke]), (blue, green, red), thickness_px=thickness_px)
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, 0.42
    for x, y, text, anchor in figure["texts"]:
        x -= cv2.getTextSize(text, font, scale, 1)[0][0] * ("start", "middle", "end").index(anchor) / 2
        cv2.putText(canvas, text, (round(x), round(y)), font, scale, WHITE, 1, cv2.LINE_AA)
    return canvas


def _ticks(low: float, high: float) -> np.ndarray:
    """Round numbers that span the range."""
    rough = (high - low) / 8 or 1.0
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return np.arange(first, max(first + 1, math.ceil(high / step)) + 1) * step


def _strokes(points: np.ndarray, dots: bool) -> list[list[list[float]]]:
    """The runs of points between gaps; a dot is a run of one."""
    runs = points[:, None] if dots else np.split(points, np.flatnonzero(np.isnan(points[:, 1])))
    return [stroke for run in runs if (stroke := run[np.isfinite(run[:, 1])].round(1).tolist())]
