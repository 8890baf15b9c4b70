"""Resampling parts of a grey picture for a network, without aliasing. Outside the picture is black.

Points are (x, y), zero at the centre of the first pixel.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from calipers.images import Spacing
from calipers.transforms.ellipse import Ellipse, unit_circle

# A level is read at steps of up to this many of its pixels; ultrasound is smooth at that scale.
_MAX_STEP_PX = 2.4
_LINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

STRIP_REACH = 0.32
STRIP_OVERSAMPLING = 2


class Window(NamedTuple):
    """Part of a frame, resampled. `matrix` (2, 3) takes its points to the frame; `shape` is (rows, columns)."""

    matrix: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def whole(cls, frame_shape: tuple[int, ...], shape: tuple[int, ...], pixel_size: Spacing = (1.0, 1.0)) -> Window:
        """The tightest window that shows all of a frame, in square pixels. `pixel_size` is the frame's (x, y)."""
        (height, width), (across, down) = frame_shape, pixel_size
        step = max(height * down / shape[0], width * across / shape[1])
        return cls._upright(((width - 1) / 2, (height - 1) / 2), (step / across, step / down), shape)

    @classmethod
    def around(cls, ellipse: Ellipse, radii: float, shape: tuple[int, ...]) -> Window:
        """A window that reaches `radii` of the ellipse's radius above and below its centre."""
        step_px = 2 * radii * ellipse.radius / shape[0]
        return cls._upright((ellipse.center_x, ellipse.center_y), (step_px, step_px), shape)

    @classmethod
    def _upright(cls, centre: tuple[float, float], step_px: tuple[float, float], shape: tuple[int, ...]) -> Window:
        left, top = centre[0] - step_px[0] * (shape[1] - 1) / 2, centre[1] - step_px[1] * (shape[0] - 1) / 2
        return cls(np.array([[step_px[0], 0, left], [0, step_px[1], top]]), shape)

    @classmethod
    def through(cls, linear: np.ndarray, shape: tuple[int, ...], in_window: np.ndarray, in_frame: np.ndarray) -> Window:
        """The window with these (2, 2) steps whose point `in_window` lies at `in_frame`."""
        return cls(np.column_stack([linear, in_frame - linear @ in_window]), shape)

    def resized(self, shape: tuple[int, ...]) -> Window:
        """The same window with another number of pixels."""
        down, across = self.shape[0] / shape[0], self.shape[1] / shape[1]
        return Window(self.matrix @ [[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]], shape)

    def mirrored(self) -> Window:
        """The same window, left for right."""
        return Window(self.matrix @ [[-1, 0, self.shape[1] - 1], [0, 1, 0], [0, 0, 1]], self.shape)

    def within(self, other: Window) -> Window:
        """This window as a window on the pixels of ``other``."""
        linear = cv2.invert(other.matrix[:, :2])[1] @ self.matrix[:, :2]
        return Window(np.column_stack([linear, other.from_frame(self.matrix[:, 2])]), self.shape)

    @property
    def in_three_dimensions(self) -> np.ndarray:
        """`matrix` as (4, 4), leaving the frames as they are."""
        (a, b, x), (c, d, y) = self.matrix.tolist()
        return np.array([[a, b, 0, x], [c, d, 0, y], [0, 0, 1, 0], [0, 0, 0, 1]])

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        # NumPy's own inverse wakes BLAS threads, which then spin on the cores that the network needs.
        return (points - self.matrix[:, 2]) @ cv2.invert(self.matrix[:, :2])[1].T

    def sample(self, frame: np.ndarray) -> np.ndarray:
        """The window's pixels, black outside the frame. Shrinking averages, so that speckle does not alias."""
        return self._shrunk(self._finely(frame))

    def sample_each(self, frames: np.ndarray) -> np.ndarray:
        """`sample` of each of (frames, rows, columns). Four are taken as one picture's channels, in half the time."""
        if len(frames) == 1:
            return self.sample(frames[0])[None]
        corners = self.to_frame(np.array([[-1, -1], [-1, self.shape[0]], [self.shape[1], -1], self.shape[::-1]]))
        last = np.array(frames.shape[:0:-1]) - 1
        left, top = np.clip(corners.min(axis=0) - 1, 0, last).astype(int)
        right, bottom = np.clip(corners.max(axis=0) + 2, 0, last).astype(int) + 1
        within, boxes = Window(self.matrix - [[0, 0, left], [0, 0, top]], self.shape), frames[:, top:bottom, left:right]
        fours = (cv2.merge(list(boxes[start : start + 4])) for start in range(0, len(frames), 4))
        return np.stack([self._shrunk(plane) for four in fours for plane in cv2.split(within._finely(four))])

    def _finely(self, frame: np.ndarray) -> np.ndarray:
        """The window, at a whole number of times its size."""
        step_px = max(map(math.hypot, *self.matrix[:, :2].tolist()))
        factor = min(max(math.ceil(step_px / 1.6), 1), 6)
        fine = self.resized((self.shape[0] * factor, self.shape[1] * factor))
        return cv2.warpAffine(frame, fine.matrix, fine.shape[::-1], flags=_LINEAR)

    def _shrunk(self, fine: np.ndarray) -> np.ndarray:
        return fine if len(fine) == self.shape[0] else cv2.resize(fine, self.shape[::-1], interpolation=cv2.INTER_AREA)

    def interpolate(self, planes: np.ndarray) -> np.ndarray:
        """The window's part of smooth (channels, rows, columns), whose edges carry on outside."""
        options: dict[str, Any] = {"flags": _LINEAR, "borderMode": cv2.BORDER_REPLICATE}
        return np.stack([cv2.warpAffine(plane, self.matrix, self.shape[::-1], **options) for plane in planes])


class Pyramid:
    """A uint8 picture and, as they are needed, its successive halvings."""

    def __init__(self, picture: np.ndarray) -> None:
        self._levels = [picture]

    def window(self, window: Window) -> np.ndarray:
        """float32 (rows, columns) from 0 to 1."""
        level, scale = self._level_for(math.hypot(*window.matrix[:, 0]))
        return cv2.warpAffine(level, window.matrix * scale, window.shape[::-1], flags=_LINEAR) * np.float32(1 / 255)

    def strip(self, ellipse: Ellipse, angles: int, depths: int) -> np.ndarray:
        """The band along an ellipse, unrolled: float32 (angles, depths) from 0 to 1.

        Row k lies in the direction `unit_circle(angles)[k]`; the columns are `strip_radii(depths)`.
        """
        level, scale = self._level_for(2 * STRIP_REACH / depths * ellipse.radius)
        to_level = np.column_stack([ellipse.matrix, ellipse.center]) * scale
        where = cv2.transform(strip_points(angles, depths), to_level)
        dense = cv2.remap(level, where, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
        return cv2.resize(dense * np.float32(1 / 255), (depths, angles), interpolation=cv2.INTER_LINEAR)

    def _level_for(self, step_px: float) -> tuple[np.ndarray, float]:
        index = 0
        while step_px / 2**index > _MAX_STEP_PX and min(self._levels[index].shape) > 2:
            index += 1
            if index == len(self._levels):
                self._levels.append(cv2.pyrDown(self._levels[-1]))
        return self._levels[index], 0.5**index


def strip_radii(depths: int) -> np.ndarray:
    """Each column's distance from the centre, where the ellipse is at 1."""
    return 1 + STRIP_REACH * ((2 * np.arange(depths) + 1) / depths - 1)


@lru_cache(maxsize=4)
def strip_points(angles: int, depths: int) -> np.ndarray:
    """Where a strip samples the unit circle's plane: (2 x angles, depths, 2). Pairs of rows are averaged."""
    directions = unit_circle(2 * STRIP_OVERSAMPLING * angles)[np.arange(STRIP_OVERSAMPLING * angles) * 2 - 1]
    return (directions[:, None] * strip_radii(depths)[:, None]).astype(np.float32)
