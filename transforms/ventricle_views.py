"""The windows through which the ventricle's networks see a frame.

A view has square pixels whatever the frame's are. Points are (x, y), zero at the centre of the first pixel,
and ``pixel_size`` is the frame's (x, y) in any unit.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from calipers.transforms.ventricle_keypoints import long_axis

# In a close view the apex is at the top. These are shares of its height: the ventricle's length, and how far
# down its middle lies. The rest is room for the atrium.
CLOSE_LENGTH, CLOSE_MIDDLE = 0.46, 0.35


@dataclass(frozen=True)
class View:
    """``matrix`` (2, 3) takes a point of the view, whose ``shape`` is (rows, columns), to the frame."""

    matrix: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def whole(cls, frame_shape: tuple[int, ...], pixel_size: tuple[float, float], side: int) -> View:
        """All of the frame, centred in a square."""
        size = np.array(frame_shape[::-1])
        step = (size * pixel_size).max() / side / np.array(pixel_size)
        return cls._through(np.diag(step), (side, side), np.full(2, (side - 1) / 2), (size - 1) / 2)

    @classmethod
    def close(
        cls, keypoints: np.ndarray, pixel_size: tuple[float, float], shape: tuple[int, int], zoom: float = 1.0
    ) -> View:
        """The ventricle of ``keypoints``, upright and at the standard size times ``zoom``."""
        axis = long_axis(keypoints)
        x, y = axis * pixel_size / (zoom * CLOSE_LENGTH * shape[0])
        linear = np.array([[y, x], [-x, y]]) / np.array(pixel_size)[:, None]
        middle = np.array([(shape[1] - 1) / 2, CLOSE_MIDDLE * shape[0] - 0.5])
        return cls._through(linear, shape, middle, keypoints[0] + axis / 2)

    @classmethod
    def _through(cls, linear: np.ndarray, shape: tuple[int, int], in_view: np.ndarray, in_frame: np.ndarray) -> View:
        return cls(np.column_stack([linear, in_frame - linear @ in_view]), shape)

    def resized(self, shape: tuple[int, ...]) -> View:
        """The same window with another number of pixels."""
        ratio = np.array(self.shape[::-1]) / shape[::-1]
        corner = np.full(2, -0.5)
        return self._through(self.matrix[:, :2] * ratio, (shape[0], shape[1]), corner, self.to_frame(corner))

    def mirrored(self) -> View:
        """The same window, left for right."""
        return View(self.matrix @ [[-1, 0, self.shape[1] - 1], [0, 1, 0], [0, 0, 1]], self.shape)

    def within(self, other: View) -> View:
        """This window as a view of the pixels of ``other``."""
        linear = cv2.invert(other.matrix[:, :2])[1] @ self.matrix[:, :2]
        return View(np.column_stack([linear, other.from_frame(self.matrix[:, 2])]), self.shape)

    def to_frame(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix[:, :2].T + self.matrix[:, 2]

    def from_frame(self, points: np.ndarray) -> np.ndarray:
        # NumPy's own inverse wakes BLAS threads, which then spin on the cores that the network needs.
        return (points - self.matrix[:, 2]) @ cv2.invert(self.matrix[:, :2])[1].T

    def sample(self, frame: np.ndarray) -> np.ndarray:
        """The view's pixels, black outside the frame. Shrinking averages, so that speckle does not alias."""
        rows, columns = self.shape
        factor = int(np.clip(np.ceil(np.hypot(*self.matrix[:, :2]).max() / 1.6), 1, 6))
        fine = self.resized((rows * factor, columns * factor))
        pixels = cv2.warpAffine(frame, fine.matrix, fine.shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return pixels if factor == 1 else cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA)
