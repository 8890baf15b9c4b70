"""Frames of an image with marks on them. Every saved picture of a scanner's screen is drawn here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from calipers.drawing.marks import Mark, draw_mark
from calipers.drawing.scan_area import ScanArea
from calipers.images import Image, to_uint8

_FRAMES_JUDGED = 6
_LEAST_SIDE_PX = 32


class View:
    """The scan on some of an image's frames, and black in place of the rest of the screen.

    It starts on the image's own grid, and `fit` crops and resizes it.

    Args:
        frames: Those that will be drawn. They share one scale of greys.
        marks: Around these the anatomy is shown however dark it is.

    Attributes:
        size: The (width, height) of what `draw` gives.
    """

    def __init__(self, image: Image, frames: Sequence[int], marks: Sequence[Mark] = ()) -> None:
        if image.pixels.dtype == np.uint8:
            self._greys = {frame: image.pixels[frame] for frame in frames}
        else:
            self._greys = dict(zip(frames, to_uint8(image.pixels[list(frames)]), strict=True))
        self._outlined = np.concatenate([mark.points for mark in marks]) if marks else None
        judged = list(self._greys.values())[:: -(-len(self._greys) // _FRAMES_JUDGED)]
        self._area = ScanArea(judged, image.regions, self._outlined)
        self._pixel_shape = np.array(image.pixel_shape)
        self._corner, self._extent = np.zeros(2, int), np.array(image.pixels.shape[:0:-1])
        self._zoom: np.ndarray | None = None
        self.size: tuple[int, int] = image.pixels.shape[2], image.pixels.shape[1]

    @property
    def is_blank(self) -> bool:
        """Whether no scan was found on the screen."""
        return not self._area.mask.any()

    def fit(self, longer_side_px: int, times_the_marks: float | None = None) -> View:
        """Show the scan alone, in true proportions, and at most so many times as much as the marks span."""
        left, top, width, height = cv2.boundingRect(self._area.mask)
        low, high = np.array([left, top]), np.array([left + width, top + height])
        if times_the_marks and self._outlined is not None:
            first, last = self._outlined.min(axis=0), self._outlined.max(axis=0)
            span = times_the_marks * ((last - first) * self._pixel_shape).max() / self._pixel_shape
            span = np.minimum(np.maximum(span, _LEAST_SIDE_PX).astype(int), high - low)
            low = np.clip((first + last - span).astype(int) // 2, low, high - span)
            high = low + span
        if width:
            self._corner, self._extent = low, high - low
        true_extent = self._extent * self._pixel_shape
        size = np.rint(true_extent * longer_side_px / true_extent.max()).clip(_LEAST_SIDE_PX)
        self.size, self._zoom = (int(size[0]), int(size[1])), size / self._extent
        return self

    def draw(self, frame: int, marks: Iterable[Mark] = ()) -> np.ndarray:
        """BGR."""
        picture = cv2.cvtColor(self.grey(frame), cv2.COLOR_GRAY2BGR)
        for mark in self.placed(marks):
            draw_mark(picture, mark)
        return picture

    def grey(self, frame: int, onto: np.ndarray | None = None) -> np.ndarray:
        """A frame without marks. `onto` is an array of this size to draw it in, such as the top of a larger one."""
        if self._zoom is None:
            return self._area.shown(self._greys[frame], onto)
        (left, top), (width, height) = self._corner, self._extent
        cropped = self._area.shown(self._greys[frame])[top : top + height, left : left + width]
        method = cv2.INTER_AREA if self._zoom.max() < 0.5 else cv2.INTER_LINEAR  # or speckle would alias
        return cv2.resize(cropped, self.size, onto, interpolation=method)

    def placed(self, marks: Iterable[Mark]) -> Iterable[Mark]:
        """Marks on the image as marks on this view."""
        if self._zoom is None:
            return marks
        return [mark._replace(points=(mark.points - self._corner + 0.5) * self._zoom - 0.5) for mark in marks]
