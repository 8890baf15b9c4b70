"""Overlays: a picture above its caption. Pictures are OpenCV's BGR uint8."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from calipers.core.task import ReportFigure
from calipers.drawing.captions import LEAST_WIDTH_PX, Line, caption_strips
from calipers.drawing.marks import Key, Mark, draw_mark_on_planes, key_of
from calipers.drawing.text import GREY, WHITE, draw_text, line_px, text_width_px
from calipers.drawing.views import View
from calipers.files import write_bytes
from calipers.images.png import encode_png

_TITLE_PX, _TABLE_PX, _RULE_LEVEL = 14, 19, 60
_JPEG_QUALITY = 75
_NO_COLOUR = 128


def write_overlay(view: View, frame: int, marks: Sequence[Mark], lines: Sequence[Line], path: Path) -> Path:
    """A frame with its marks, above the lines and the marks' key, as the JPEG or PNG that `path` names."""
    if path.suffix != ".jpg":
        return write_picture(with_caption(view.draw(frame, marks), lines, key_of(marks)), path)
    write_bytes(path, _jpeg_overlay(view, frame, marks, lines))
    return path


def _jpeg_overlay(view: View, frame: int, marks: Sequence[Mark], lines: Sequence[Line]) -> bytes:
    """Drawn straight on a JPEG's own planes, since turning grey into BGR and back would take as long as encoding."""
    columns, rows = view.size
    width_px, top = max(columns, LEAST_WIDTH_PX), rows + rows % 2
    strips = [strip.planes for strip in caption_strips(lines, key_of(marks), width_px)]
    luma = np.empty((top + sum(len(planes[0]) for planes in strips), width_px), np.uint8)
    red, blue = np.full((2, len(luma) // 2, (width_px + 1) // 2), _NO_COLOUR, np.uint8)
    luma[rows:top] = luma[:top, columns:] = 0
    view.grey(frame, onto=luma[:rows, :columns])
    for mark in view.placed(marks):
        draw_mark_on_planes((luma, red, blue), mark)
    for planes in strips:
        for whole, part in zip((luma[top:], red[top // 2 :], blue[top // 2 :]), planes, strict=False):
            whole[: len(part)] = part
        top += len(planes[0])
    return simplejpeg.encode_jpeg_yuv_planes(luma, blue, red, _JPEG_QUALITY, fastdct=True)


def with_caption(picture: np.ndarray, lines: Sequence[Line], key: Key | None = None) -> np.ndarray:
    if (lacking_px := LEAST_WIDTH_PX - picture.shape[1]) > 0:
        picture = np.pad(picture, ((0, 0), (0, lacking_px), (0, 0)))
    return np.vstack([picture, *(strip.bgr for strip in caption_strips(lines, key or {}, picture.shape[1]))])


def titled(picture: np.ndarray, title: str) -> np.ndarray:
    """The picture, with a few words written in its top left corner."""
    picture[: line_px(_TITLE_PX) + 4, : text_width_px(title, _TITLE_PX) + 10] //= 3
    draw_text(picture, title, 5, 2, _TITLE_PX)
    return picture


def draw_table(figure: ReportFigure, width_px: int) -> np.ndarray:
    """A table of the report's, on black. The names take half the width."""
    rows, leading_px = [figure["head"], *figure["rows"]], 2 * _TABLE_PX
    canvas = np.zeros((leading_px * len(rows) + _TABLE_PX, width_px, 3), np.uint8)
    lefts = [_TABLE_PX, *np.linspace(width_px / 2, width_px, len(rows[0]))[:-1]]
    for number, row in enumerate(rows):
        canvas[leading_px * (number + 1), _TABLE_PX:-_TABLE_PX] = _RULE_LEVEL
        for column, (left, text) in enumerate(zip(lefts, row, strict=True)):
            top = leading_px * number + _TABLE_PX // 3
            draw_text(canvas, text, left, top, _TABLE_PX, WHITE if column else GREY)
    return canvas


def write_picture(picture: np.ndarray, path: Path) -> Path:
    """As a PNG."""
    write_bytes(path, encode_png(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)))
    return path
