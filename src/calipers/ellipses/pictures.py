"""A measured ellipse on its picture."""

from pathlib import Path

import cv2
import numpy as np

from calipers.core.task import Output, ReportFigure
from calipers.drawing.figures import close_up, picture
from calipers.drawing.overlays import STATUS_COLOURS, caption_of, draw_calipers, draw_line, with_caption, write_picture
from calipers.ellipses.result import EllipseResult
from calipers.images import Image, to_uint8


def draw_overlay(image: Image, result: EllipseResult) -> np.ndarray:
    """BGR: the picture at its own size with the ellipse and calipers, above a caption."""
    drawn = cv2.cvtColor(to_uint8(image.pixels[result.frame or 0]), cv2.COLOR_GRAY2BGR)
    assert result.ellipse
    draw_line(drawn, result.ellipse.points(120), STATUS_COLOURS[result.status], closed=True)
    for ends in result.axis_ends_px():
        draw_calipers(drawn, ends)
    return with_caption(drawn, caption_of(result))


def _write_overlay(image: Image, result: EllipseResult, stem: Path) -> list[Path]:
    # JPEG, because writing a PNG takes several times as long as measuring.
    return [write_picture(draw_overlay(image, result), Path(f"{stem}.jpg"))]


def close_ups(caption: str, image: Image, result: EllipseResult) -> list[ReportFigure]:
    """The report's picture of one result."""
    assert result.ellipse
    drawn = close_up(image, result.frame or 0, [(result.ellipse.points(120), STATUS_COLOURS[result.status])])
    return [picture(caption if result.frame is None else f"{caption}, frame {result.frame}", drawn)]


OVERLAY = Output(_write_overlay, (".jpg",))
