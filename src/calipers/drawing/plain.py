"""Pictures that need no knowledge of a task: a mask's borders, and an image in which nothing was found."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from calipers.core.result import Result
from calipers.core.task import Label, Output, Pictures, ReportFigure, Task
from calipers.drawing.figures import ColouredContour, close_up, picture
from calipers.drawing.overlays import caption_of, colour_of, draw_line, with_caption, write_picture
from calipers.images import Image, to_uint8

_LEAST_SIDE_PX = 480  # room for a caption


def pictures_of(task: Task) -> Pictures:
    """The task's own pictures, or else the borders of its mask."""
    if task.pictures:
        return task.pictures
    return Pictures(Output(partial(_write_overlay, task.segments), (".png",)), partial(_figures, task.segments))


def write_declined_overlay(ending: str, image: Image, result: Result, stem: Path) -> list[Path]:
    """The middle frame or slice in its true proportions, above the reason."""
    grey = to_uint8(image.pixels[len(image.pixels) // 2])
    extent = np.multiply(grey.shape[::-1], image.pixel_shape)
    longer_side_px = max(*grey.shape, _LEAST_SIDE_PX)
    size = np.rint(extent * longer_side_px / extent.max()).clip(64).astype(int)
    shown = cv2.cvtColor(cv2.resize(grey, size.tolist()), cv2.COLOR_GRAY2BGR)
    return [write_picture(with_caption(shown, caption_of(result)), Path(f"{stem}{ending}"))]


def _write_overlay(labels: Sequence[Label], image: Image, result: Result, stem: Path) -> list[Path]:
    frame, borders = _borders(labels, result)
    shown = cv2.cvtColor(to_uint8(image.pixels[frame]), cv2.COLOR_GRAY2BGR)
    for border, colour in borders:
        draw_line(shown, border, colour, closed=True)
    return [write_picture(with_caption(shown, caption_of(result)), Path(f"{stem}.png"))]


def _figures(labels: Sequence[Label], image: Image, result: Result) -> list[ReportFigure]:
    return [picture("The outline", close_up(image, *_borders(labels, result)))]


def _borders(labels: Sequence[Label], result: Result) -> tuple[int, list[ColouredContour]]:
    """The frame with the most of the mask, and the borders of its labels."""
    assert result.mask is not None
    frame = int(np.count_nonzero(result.mask, axis=(1, 2)).argmax())
    borders = []
    for label in labels:
        region = (result.mask[frame] == label.value).view(np.uint8)
        contours, _ = cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        borders += [(contour[:, 0], colour_of(label)) for contour in contours]
    return frame, borders
