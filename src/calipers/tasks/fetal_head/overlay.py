"""The measured head, drawn on its picture."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from calipers.images import Image, to_uint8
from calipers.outputs.drawing import STATUS_COLOURS, WHITE, draw_line, with_caption, write_picture
from calipers.tasks.fetal_head.result import HeadResult, headline

_CALIPER_COLOUR = (80, 230, 255)
_DASHES = 40


def draw_overlay(image: Image, result: HeadResult) -> np.ndarray:
    """BGR: the picture at its own size with the ellipse and calipers, above a caption."""
    picture = cv2.cvtColor(to_uint8(image.pixels[result.frame or 0]), cv2.COLOR_GRAY2BGR)
    colour = STATUS_COLOURS[result.status]
    caption = [(f"{result.status}: {result.reason}", colour)] if result.reason else []
    if result.ellipse:
        draw_line(picture, result.ellipse.points(120), colour, closed=True)
        arms = np.array([[[-1, 0], [1, 0]], [[0, -1], [0, 1]]]) * max(5, max(picture.shape) / 100)
        for ends in result.diameters_px().values():
            draw_line(picture, np.linspace(ends[0], ends[1], _DASHES * 2).reshape(-1, 2, 2), _CALIPER_COLOUR)
            draw_line(picture, np.concatenate([end + arms for end in ends]), _CALIPER_COLOUR)
        caption.insert(0, (headline(result), WHITE))
    return with_caption(picture, caption)


def write_overlays(image: Image, result: HeadResult, stem: Path) -> list[Path]:
    # JPEG, because writing a PNG takes several times as long as measuring.
    return [write_picture(draw_overlay(image, result), Path(f"{stem}.jpg"))]
