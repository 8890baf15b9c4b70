"""Pictures that need no knowledge of a task: marks on one frame, a mask's borders, and an image that was declined."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from calipers.core.result import Result
from calipers.core.task import Label, Output, Pictures, ReportFigure, Task
from calipers.drawing.captions import caption_of
from calipers.drawing.figures import PICTURE_PX, marked_frames, note, picture
from calipers.drawing.marks import Mark, colour_of
from calipers.drawing.overlays import write_overlay
from calipers.drawing.text import GREY
from calipers.drawing.views import View
from calipers.images import Image

Marking = Callable[[Any], tuple[int, list[Mark]]]  # a result's frame, and the marks on it

_DECLINED_PX = 560
_NO_SCAN = "No scan was found in this picture. The rest is not shown, since it may name the patient."


def pictures_of(task: Task) -> Pictures:
    """The task's own pictures, or else the borders of its mask."""
    return task.pictures or one_frame_pictures(partial(_borders, task.segments), ".png")


def one_frame_pictures(marking: Marking, ending: str) -> Pictures:
    """An overlay on the image's own grid, and a picture in the report, for a task that marks one frame.

    Example:
        >>> one_frame_pictures(lambda result: (0, [Mark("lesion", result.contour, (0, 255, 0))]), ".jpg")
    """
    return Pictures(Output(partial(_write_overlay, marking, ending), (ending,)), partial(_figures, marking))


def write_declined_overlay(pictures: Pictures, image: Image, result: Result, stem: Path) -> list[Path]:
    """One frame or slice in its true proportions, above the reason."""
    _, view = _declined_view(pictures, image, result, _DECLINED_PX)
    lines = caption_of(result) + [(_NO_SCAN, GREY)] * view.is_blank
    return [write_overlay(view, 0, [], lines, Path(f"{stem}{pictures.overlay.endings[0]}"))]


def declined_figures(pictures: Pictures, image: Image, result: Result) -> list[ReportFigure]:
    """One frame or slice, so that a reader can see whether something was missed."""
    caption, view = _declined_view(pictures, image, result, PICTURE_PX)
    return [note(_NO_SCAN) if view.is_blank else picture(caption, view.draw(0))]


def middle_frame(image: Image) -> tuple[str, Image]:
    """A caption, and the middle frame or slice as a still."""
    caption = {"still": "", "clip": "The middle frame"}.get(image.kind, "The middle slice")
    return caption, replace(image, pixels=image.pixels[len(image.pixels) // 2][None])


def _declined_view(pictures: Pictures, image: Image, result: Result, longer_side_px: int) -> tuple[str, View]:
    caption, still = pictures.declined_still(image, result) if pictures.declined_still else middle_frame(image)
    return caption, View(still, [0]).fit(longer_side_px)


def _write_overlay(marking: Marking, ending: str, image: Image, result: Result, stem: Path) -> list[Path]:
    frame, marks = marking(result)
    return [write_overlay(View(image, [frame], marks), frame, marks, caption_of(result), Path(f"{stem}{ending}"))]


def _figures(marking: Marking, image: Image, result: Result) -> list[ReportFigure]:
    frame, marks = marking(result)
    return marked_frames(image, [("" if image.kind == "still" else f"Frame {frame}", frame, marks)])


def _borders(labels: Sequence[Label], result: Result) -> tuple[int, list[Mark]]:
    """The frame with the most of the mask, and the borders of its labels."""
    assert result.mask is not None
    frame = int(np.count_nonzero(result.mask, axis=(1, 2)).argmax())
    borders = []
    for label in labels:
        region = (result.mask[frame] == label.value).view(np.uint8)
        contours, _ = cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
        borders += [Mark(label.name, contour[:, 0], colour_of(label)) for contour in contours]
    return frame, borders
