"""Between fields and sub-pixel contours. Points are (x, y), zero at the centre of the first pixel."""

from __future__ import annotations

import cv2
import numpy as np

_NEIGHBOURS = np.array([[0, -1], [-1, 0], [0, 1], [1, 0]])


def subpixel_contour(field: np.ndarray) -> np.ndarray | None:
    """The zero level, (N, 2) in order, round the largest positive piece of a float ``field`` (rows, columns).

    Each border pixel gives one vertex: the mean of the level's crossings towards its outside neighbours.
    A piece that meets the array's edge is closed along that edge. None when nothing is positive.
    """
    borders, _ = cv2.findContours((field > 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if not borders:
        return None
    pixels = max(borders, key=cv2.contourArea)[:, 0]
    padded = cv2.copyMakeBorder(field, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=(np.nan,))
    steps = np.array([1, padded.shape[1]])
    places = (pixels + 1) @ steps
    inside, beside = padded.take(places)[:, None], padded.take(places[:, None] + _NEIGHBOURS @ steps)
    beside = np.where(np.isnan(beside), -inside, beside)
    crosses = beside <= 0
    reach = crosses * inside / (inside - np.minimum(beside, 0))
    return pixels + reach @ _NEIGHBOURS / np.maximum(crosses.sum(axis=1, keepdims=True), 1)


def fill_contour(mask: np.ndarray, contour: np.ndarray, label: int) -> None:
    """Set to ``label`` the pixels of ``mask`` whose centres lie inside the closed ``contour`` (N, 2).

    OpenCV's polygon filling also takes every pixel that the outline touches, which adds half a pixel all round.
    """
    rows, columns = mask.shape
    row, edge = crossings(np.ceil(contour[:, 1]).clip(0, rows).astype(int))
    start, end = contour[edge], following(contour)[edge]
    along = (row - start[:, 1]) / (end[:, 1] - start[:, 1])
    column = np.ceil(start[:, 0] + along * (end[:, 0] - start[:, 0])).clip(0, columns).astype(int)
    row, column = np.divmod(np.sort(row * (columns + 1) + column), columns + 1)
    row, first, end = row[::2], column[::2], column[1::2]
    if not len(row):
        return
    is_further = np.concatenate([[False], row[1:] == row[:-1]])  # a row's second span, or a later one
    fill_rows(mask[row[0] : row[-1] + 1], first[~is_further], end[~is_further], label)
    for span in np.flatnonzero(is_further):
        mask[row[span], first[span] : end[span]] = label


def fill_rows(mask: np.ndarray, first: np.ndarray, end: np.ndarray, label: int) -> None:
    """Set to ``label`` each row of ``mask`` from its column in ``first`` to just before its column in ``end``."""
    kind: type[np.unsignedinteger] = np.uint16 if mask.shape[1] < 2**16 else np.uint32  # narrow ones compare faster
    left, right = first.min(), end.max()
    along = np.arange(left, right, dtype=kind) - first.astype(kind)[:, None]  # before `first`, this wraps round
    np.copyto(mask[:, left:right], label, casting="unsafe", where=along < (end - first).astype(kind)[:, None])


def crossings(passed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The level and the edge of each place where a closed contour crosses one of some levels, in its edges' order.

    `passed` says for each vertex how many of the levels are lower than it.
    """
    by_next = following(passed)
    counts = np.abs(by_next - passed)
    edge = np.repeat(np.arange(len(passed)), counts)
    firsts = np.minimum(passed, by_next) - counts.cumsum() + counts
    return firsts[edge] + np.arange(len(edge)), edge


def following(vertices: np.ndarray) -> np.ndarray:
    """Each vertex's successor round a closed contour. `np.roll` takes several times as long."""
    return np.concatenate([vertices[1:], vertices[:1]])
