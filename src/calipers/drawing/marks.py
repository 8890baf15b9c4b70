"""What is drawn on a scan: outlines, calipers and points, each with its name in the key."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from calipers.core.task import Label
from calipers.drawing.text import Colour

Key = dict[str, Colour]

STATUS_COLOURS: dict[str, Colour] = {"ok": (110, 230, 110), "review": (0, 180, 255), "declined": (140, 140, 255)}
CALIPER_COLOUR: Colour = (255, 225, 110)
_FRACTION_BITS = 4
_DASH_ENDS = np.linspace(0, 1, 48).reshape(-1, 2, 1)
_CROSS = np.array([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]])


class Mark(NamedTuple):
    """(n, 2) points (x, y) in a BGR colour. Calipers have two. A mark with no label stays out of the key."""

    label: str
    points: np.ndarray
    colour: Colour
    style: Literal["outline", "line", "calipers", "dots"] = "outline"


def colour_of(label: Label) -> Colour:
    """The colour that viewers give the label too."""
    return label.colour[::-1]


def key_of(marks: Iterable[Mark]) -> Key:
    return {mark.label: mark.colour for mark in marks if mark.label}


def draw_mark(picture: np.ndarray, mark: Mark) -> None:
    """Draw a mark whose points are in the picture's pixels."""
    for strokes, thickness_px in _strokes(mark, max(picture.shape)):
        draw_strokes(picture, strokes, mark.colour, thickness_px)


def draw_mark_on_planes(planes: Sequence[np.ndarray], mark: Mark) -> None:
    """The same on a JPEG's brightness, and its Cr and Cb at half the size."""
    brightness, *tints = _ycrcb(mark.colour)
    for strokes, thickness_px in _strokes(mark, max(planes[0].shape)):
        fixed = _fixed(strokes)
        cv2.polylines(planes[0], fixed, False, (brightness,), thickness_px, cv2.LINE_AA, _FRACTION_BITS)
        fixed -= 2**_FRACTION_BITS // 2
        for plane, tint in zip(planes[1:], tints, strict=True):  # a smooth line would be pale
            cv2.polylines(plane, fixed, False, (tint,), (thickness_px + 1) // 2, cv2.LINE_8, _FRACTION_BITS + 1)


def draw_strokes(picture: np.ndarray, strokes: np.ndarray, colour: Colour, thickness_px: int) -> None:
    """Smooth lines through sub-pixel (strokes, points, 2)."""
    cv2.polylines(picture, _fixed(strokes), False, colour, thickness_px, cv2.LINE_AA, _FRACTION_BITS)


def _strokes(mark: Mark, picture_px: int) -> list[tuple[np.ndarray, int]]:
    """A mark on a picture of that longer side, as sets of (strokes, points, 2), each with its thickness."""
    points, thin_px = mark.points, max(1, round(picture_px / 700))
    if mark.style == "calipers":  # as a scanner draws a distance
        crosses = points[:, None, None] + _CROSS * max(5, picture_px / 90)
        return [(points[0] + _DASH_ENDS * (points[1] - points[0]), thin_px), (crosses.reshape(4, 2, 2), thin_px + 1)]
    if mark.style == "dots":
        return [(points[:, None].repeat(2, axis=1), 6)]
    return [((np.concatenate([points, points[:1]]) if mark.style == "outline" else points)[None], thin_px)]


def _fixed(points: np.ndarray) -> Any:
    return np.rint(points * 2**_FRACTION_BITS).astype(np.int32)


@cache
def _ycrcb(colour: Colour) -> list[int]:
    return cv2.cvtColor(np.array([[colour]], np.uint8), cv2.COLOR_BGR2YCrCb)[0, 0].tolist()
