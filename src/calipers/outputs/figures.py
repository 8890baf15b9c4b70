"""The pictures and charts that a task gives the report."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from calipers.images import Image, to_uint8
from calipers.outputs.drawing import Colour, draw_line

Figure = dict[str, Any]  # plain values, which report.html draws
Outline = tuple[np.ndarray, Colour]  # closed, as (x, y) points

PICTURE_PX = 320
_MARGIN_SHARE = 0.07
_JPEG_QUALITY = 80
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 12, 24, 36


@dataclass(frozen=True)
class Series:
    """(x, y) points. A line breaks where y is NaN."""

    label: str
    points: np.ndarray
    colour: str
    style: Literal["line", "dashes", "dots"] = "line"


def picture(caption: str, bgr: np.ndarray) -> Figure:
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    return {"caption": caption, "jpeg": base64.b64encode(jpeg.tobytes()).decode(), "size": bgr.shape[1::-1]}


def close_up(image: Image, frame: int, outlines: Sequence[Outline], around: Sequence[Outline] = ()) -> np.ndarray:
    """Outlines on their frame, in true proportions. All is black beyond a margin round them and `around`.

    A scanner writes the patient's name at the edges of its screen, which this leaves out.
    """
    pixel_shape = image.pixel_shape
    points = np.concatenate([outline for outline, _ in (*outlines, *around)]) * pixel_shape
    low, high = points.min(axis=0), points.max(axis=0)
    margin_px = PICTURE_PX * _MARGIN_SHARE
    zoom = (PICTURE_PX - 2 * margin_px) / (high - low).max()
    scale, shift = zoom * np.array(pixel_shape), margin_px - low * zoom
    size = np.ceil((high - low) * zoom + 2 * margin_px).astype(int).tolist()
    grey = _inside_regions(to_uint8(image.pixels[frame]), image)
    if scale.max() < 0.5:  # speckle would alias
        grey = cv2.blur(grey, (round(1 / scale.max()),) * 2)
    grey = cv2.warpAffine(grey, np.column_stack([np.diag(scale), shift]), size)
    hull, near = cv2.convexHull(np.rint(points * zoom + shift).astype(np.int32)), np.zeros_like(grey)
    cv2.fillConvexPoly(near, hull, (255,))
    cv2.polylines(near, [hull], True, (255,), round(2 * margin_px))
    drawn = cv2.cvtColor(cv2.bitwise_and(grey, near), cv2.COLOR_GRAY2BGR)
    for outline, colour in outlines:
        draw_line(drawn, outline * scale + shift, colour, closed=True, thickness_px=2)
    return drawn


def chart(caption: str, x_label: str, y_label: str, series: Sequence[Series], size: tuple[int, int]) -> Figure:
    """Laid out as SVG paths in a box of `size`. The y axis starts at zero."""
    points = np.concatenate([each.points for each in series])
    x_ticks, y_ticks = _ticks(np.nanmin(points[:, 0]), np.nanmax(points[:, 0])), _ticks(0, np.nanmax(points[:, 1]))
    left, right, top, bottom = _LEFT, size[0] - _RIGHT, _TOP, size[1] - _BOTTOM

    def x_px(values: np.ndarray) -> np.ndarray:
        return np.interp(values, x_ticks[[0, -1]], [left, right]).round(1)

    def y_px(values: np.ndarray) -> np.ndarray:
        return np.interp(values, y_ticks[[0, -1]], [bottom, top]).round(1)

    paths = [_path(x_px(each.points[:, 0]), y_px(each.points[:, 1]), each.style == "dots") for each in series]
    return {
        "caption": caption,
        "size": size,
        "box": {"left": left, "right": right, "top": top, "bottom": bottom},
        "x": {"label": x_label, "ticks": [(px, f"{at:g}") for px, at in zip(x_px(x_ticks), x_ticks, strict=True)]},
        "y": {"label": y_label, "ticks": [(px, f"{at:g}") for px, at in zip(y_px(y_ticks), y_ticks, strict=True)]},
        "series": [
            {"label": each.label, "colour": each.colour, "style": each.style, "path": path}
            for each, path in zip(series, paths, strict=True)
            if path
        ],
    }


def _inside_regions(grey: np.ndarray, image: Image) -> np.ndarray:
    kept = np.zeros_like(grey) if image.regions else grey
    for region in image.regions:
        window = np.s_[max(0, region.min_y) : region.max_y + 1, max(0, region.min_x) : region.max_x + 1]
        kept[window] = grey[window]
    return kept


def _ticks(low: float, high: float) -> np.ndarray:
    """Round numbers that span the range."""
    rough = (high - low) / 8 or 1.0
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = math.floor(low / step)
    return np.arange(first, max(first + 1, math.ceil(high / step)) + 1) * step


def _path(xs: np.ndarray, ys: np.ndarray, dots: bool) -> str:
    if dots:  # strokes of no length, with round ends
        return "".join(f"M{x:g} {y:g}h0" for x, y in zip(xs, ys, strict=True) if math.isfinite(y))
    joined = np.roll(np.isfinite(ys), 1) & (np.arange(len(ys)) > 0)
    steps = zip(joined, xs, ys, strict=True)
    return "".join(f"{'L' if join else 'M'}{x:g} {y:g}" for join, x, y in steps if math.isfinite(y))
