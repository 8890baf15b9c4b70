"""Between fields and sub-pixel contours. Points are (x, y), zero at the centre of the first pixel."""

from __future__ import annotations

import cv2
import numpy as np

_NEIGHBOURS = np.array([[0, -1], [-1, 0], [0, 1], [1, 0]])


def subpixel_contour(field: np.ndarray) -> np.ndarray | None:
    """The zero level, (N, 2) in order, round the largest positive piece of ``field`` (rows, columns).

    Each border pixel gives one vertex: the mean of the level's crossings towards its outside neighbours.
    A piece that meets the array's edge is closed along that edge. None when nothing is positive.
    """
    borders, _ = cv2.findContours((field > 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not borders:
        return None
    pixels = max(borders, key=cv2.contourArea)[:, 0]
    neighbours = pixels[:, None] + _NEIGHBOURS
    clipped = np.clip(neighbours, 0, np.array(field.shape[::-1]) - 1)
    inside = field[pixels[:, 1], pixels[:, 0]][:, None]
    beside = np.where((clipped == neighbours).all(axis=2), field[clipped[..., 1], clipped[..., 0]], -inside)
    crosses = beside <= 0
    reach = crosses * inside / (inside - np.minimum(beside, 0))
    return pixels + reach @ _NEIGHBOURS / np.maximum(crosses.sum(axis=1, keepdims=True), 1)


def fill_contour(mask: np.ndarray, contour: np.ndarray, label: int) -> None:
    """Set to ``label`` the pixels of ``mask`` whose centres lie inside the closed ``contour`` (N, 2).

    OpenCV's polygon filling also takes every pixel that the outline touches, which adds half a pixel all round.
    """
    rows, columns = mask.shape
    start, end = contour, np.roll(contour, -1, axis=0)
    top, bottom = np.clip(np.ceil([contour[:, 1].min(), contour[:, 1].max()]).astype(int), 0, rows)
    levels = np.arange(top, bottom)[:, None]
    row, edge = np.nonzero((start[:, 1] <= levels) != (end[:, 1] <= levels))
    if not len(row):
        return
    along = (row + top - start[edge, 1]) / (end[edge, 1] - start[edge, 1])
    column = np.clip(np.ceil(start[edge, 0] + along * (end[edge, 0] - start[edge, 0])).astype(int), 0, columns)
    left, right = column.min(), column.max()
    toggles = np.zeros((bottom - top, right - left + 1), np.uint8)
    np.add.at(toggles, (row, column - left), 1)
    mask[top:bottom, left:right][np.bitwise_xor.accumulate(toggles & 1, axis=1)[:, :-1] > 0] = label
