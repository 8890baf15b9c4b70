"""Drawing on overlays. Pictures are OpenCV's BGR uint8."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from calipers.core.result import CORRECTED, Result
from calipers.core.task import Label
from calipers.files import write_bytes

Colour = tuple[int, int, int]

STATUS_COLOURS: dict[str, Colour] = {"ok": (90, 220, 90), "review": (0, 180, 255), "declined": (110, 110, 255)}
WHITE: Colour = (255, 255, 255)
_FRACTION_BITS = 4
_CALIPER_COLOUR = (80, 230, 255)
_DASHES = 40


def colour_of(label: Label) -> Colour:
    """The colour that viewers give the label too."""
    return label.colour[::-1]


def caption_of(result: Result) -> list[tuple[str, Colour]]:
    """The lines under an overlay: the figures, and the verdict."""
    verdict = f"{result.status}: {result.reason}".removesuffix(": "), STATUS_COLOURS[result.status]
    lines = [(result.headline(), WHITE), verdict] if result.measured else [verdict]
    if result.decision:
        return [*lines, (f"{result.decision} in review", WHITE)]
    return [*lines, ("from a corrected mask", WHITE)] if result.outline_source == CORRECTED else lines


def draw_line(
    picture: np.ndarray, points_xy: np.ndarray, colour: Colour, *, closed: bool = False, thickness_px: int | None = None
) -> None:
    """A smooth line through sub-pixel (n, 2) points, or several as (lines, n, 2)."""
    fixed = np.rint(np.asarray(points_xy) * 2**_FRACTION_BITS).astype(np.int32)
    thickness = thickness_px or max(1, round(max(picture.shape) / 700))
    cv2.polylines(
        picture, list(fixed) if fixed.ndim == 3 else [fixed], closed, colour, thickness, cv2.LINE_AA, _FRACTION_BITS
    )


def draw_calipers(picture: np.ndarray, ends: np.ndarray, colour: tuple[int, int, int] = _CALIPER_COLOUR) -> None:
    """A cross on each of two (x, y) points, and dashes between them, as a scanner draws a distance."""
    arms = np.array([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]]) * max(5, max(picture.shape) / 100)
    draw_line(picture, np.linspace(ends[0], ends[1], _DASHES * 2).reshape(-1, 2, 2), colour)
    draw_line(picture, np.concatenate([end + arms for end in ends]), colour)


def with_caption(picture: np.ndarray, lines: Sequence[tuple[str, Colour]]) -> np.ndarray:
    """The picture with text in a band below it, so that the anatomy is neither covered nor moved."""
    scale = max(0.4, picture.shape[1] / 1300)
    line_px, letters = round(36 * scale), max(8, int(picture.shape[1] / (18 * scale)) - 2)
    wrapped = [(part, colour) for text, colour in lines for part in textwrap.wrap(text, letters)]
    band = np.zeros((line_px * len(wrapped) + line_px // 2, picture.shape[1], 3), np.uint8)
    for row, (text, colour) in enumerate(wrapped, start=1):
        origin = (line_px // 2, row * line_px)
        cv2.putText(
            band, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, max(1, round(scale * 1.5)), cv2.LINE_AA
        )
    return np.vstack([picture, band])


def write_picture(picture: np.ndarray, path: Path) -> Path:
    write_bytes(path, cv2.imencode(path.suffix, picture)[1].tobytes())
    return path
