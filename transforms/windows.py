"""Resampling parts of a grey picture for a network, without aliasing. Outside the picture is black."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from calipers.transforms.ellipse import Ellipse, unit_circle

# A level is read at steps of up to this many of its pixels; ultrasound is smooth at that scale.
_MAX_STEP_PX = 2.4

STRIP_REACH = 0.32
STRIP_OVERSAMPLING = 2


@dataclass(frozen=True)
class Window:
    """A grid of `rows` x `columns` samples, `step_px` pixels apart, around a centre."""

    center_x: float
    center_y: float
    step_px: float
    rows: int
    columns: int

    @classmethod
    def whole(cls, picture_shape: tuple[int, ...], rows: int, columns: int) -> Window:
        """The tightest window that shows all of a (rows, columns) picture."""
        height, width = picture_shape
        return cls((width - 1) / 2, (height - 1) / 2, max(height / rows, width / columns), rows, columns)

    @classmethod
    def around(cls, ellipse: Ellipse, radii: float, rows: int, columns: int) -> Window:
        """A window that reaches `radii` of the ellipse's radius above and below its centre."""
        return cls(ellipse.center_x, ellipse.center_y, 2 * radii * ellipse.radius / rows, rows, columns)

    @property
    def origin(self) -> tuple[float, float]:
        """The picture's (x, y) at the first sample."""
        return self.center_x - self.step_px * (self.columns - 1) / 2, self.center_y - self.step_px * (self.rows - 1) / 2


class Pyramid:
    """A uint8 picture and, as they are needed, its successive halvings."""

    def __init__(self, picture: np.ndarray) -> None:
        self._levels = [picture]
        self.shape = picture.shape

    def window(self, window: Window) -> np.ndarray:
        """float32 (rows, columns) from 0 to 1."""
        level, scale = self._level_for(window.step_px)
        (x, y), step = window.origin, window.step_px
        to_level = np.array([[step, 0, x], [0, step, y]]) * scale
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(level, to_level, (window.columns, window.rows), flags=flags) * np.float32(1 / 255)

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
