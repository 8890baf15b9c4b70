"""A long bone as its two ends, a (2, 2) array of (x, y) with the left one first, and as a mask.

x runs right and y down, from the centre of the first pixel.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from calipers.transforms.contours import fill_contour
from calipers.transforms.windows import Window

# How much of the length of a `shaft_view` the bone takes up.
SHAFT_VIEW_SHARE = 0.64

_HALF_WIDTH_SHARE, _MIN_HALF_WIDTH_PX = 0.025, 1.5
_MIN_PIXELS = 3
_MAX_PIECES = 8
# Shares of the joined length: how far a piece may lie beside the shaft, and how long a gap a person may leave.
_MAX_BESIDE, _MAX_DRAWN_GAP = 0.1, 0.4
_TIP_SHARE = 0.04


class Shaft(NamedTuple):
    """A region's two ends.

    Attributes:
        width: How far the region spreads across its axis, as a share of its length.
        stray_share: How much of the mask is no part of it.
        goes_on: Whether another piece lies in line with it, beyond a gap that was too long to bridge.
    """

    ends: np.ndarray
    width: float
    stray_share: float
    goes_on: bool


def length_of(ends: np.ndarray) -> float:
    return float(np.hypot(*(ends[1] - ends[0])))


def left_first(ends: np.ndarray) -> np.ndarray:
    return ends if tuple(ends[0]) <= tuple(ends[1]) else ends[::-1]


def bar_corners(ends: np.ndarray, half_width_share: float = _HALF_WIDTH_SHARE) -> np.ndarray:
    """(4, 2): a thin rectangle whose short sides have the ends in their middles."""
    (dx, dy), length = ends[1] - ends[0], max(length_of(ends), 1e-6)
    beside = np.array([-dy, dx]) * max(half_width_share, _MIN_HALF_WIDTH_PX / length)
    return np.array([ends[0] - beside, ends[1] - beside, ends[1] + beside, ends[0] + beside])


def bar_mask(ends: np.ndarray, rows: int, columns: int, half_width_share: float = _HALF_WIDTH_SHARE) -> np.ndarray:
    """uint8 (rows, columns): 1 inside `bar_corners`. `ends_of_label` undoes it, to about half a pixel."""
    mask = np.zeros((rows, columns), np.uint8)
    fill_contour(mask, bar_corners(np.asarray(ends, float), half_width_share), 1)
    return mask


def ends_of_label(label: np.ndarray) -> np.ndarray | None:
    """The ends of a (rows, columns) label: a bar, a drawn line or a painted bone."""
    shaft = fit_shaft(label > 0)
    return shaft.ends if shaft else None


def fit_shaft(region: np.ndarray, max_gap: float = _MAX_DRAWN_GAP) -> Shaft | None:
    """The shaft of a boolean (rows, columns) region's largest piece, with those in line with it beyond a shadow."""
    left, top, columns, rows = cv2.boundingRect(region.astype(np.uint8))
    boxed = region[top : top + rows, left : left + columns].astype(np.uint8)
    if np.count_nonzero(boxed) < _MIN_PIXELS:
        return None
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(boxed)
    largest_first = 1 + np.argsort(-stats[1:, cv2.CC_STAT_AREA], kind="stable")[:_MAX_PIECES]
    points, *others = (np.argwhere(pieces == piece)[:, ::-1] + [float(left), float(top)] for piece in largest_first)
    if len(points) < _MIN_PIXELS:
        return None
    goes_on = False
    for other in others:
        if _in_line(points, other, max_gap):
            points = np.concatenate([points, other])
        else:
            goes_on |= _in_line(points, other, _MAX_DRAWN_GAP)
    middle, axes = _principal_axes(points)
    along, across = axes @ (points - middle).T
    tips = np.array([_tip(-along, across) * (-1, 1), _tip(along, across)])
    ends = left_first(middle + tips @ axes)
    return Shaft(ends, (np.ptp(across) + 1) / length_of(ends), 1 - len(points) / np.count_nonzero(boxed), goes_on)


def shaft_view(ends: np.ndarray, shape: tuple[int, ...]) -> Window:
    """A window in which the bone lies level and central, with the first end on the left."""
    dx, dy = (ends[1] - ends[0]) / (SHAFT_VIEW_SHARE * shape[1])
    return Window.through(np.array([[dx, -dy], [dy, dx]]), shape, (np.array(shape[::-1]) - 1) / 2, ends.mean(axis=0))


def _principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' middle, and as rows the directions along and across them."""
    middle = points.mean(axis=0)
    x, y = (points - middle).T
    angle = np.arctan2(2 * (x * y).sum(), (x * x - y * y).sum()) / 2
    return middle, np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _in_line(points: np.ndarray, other: np.ndarray, max_gap: float) -> bool:
    middle, axes = _principal_axes(points)
    (along, _), (other_along, other_across) = (axes @ (each - middle).T for each in (points, other))
    length = np.ptp(np.concatenate([along, other_along]))
    gap = length - np.ptp(along) - np.ptp(other_along)
    # A speck may not lengthen the bone by more than its own size.
    is_near = gap <= min(max_gap * length, 2 * np.ptp(other_along))
    return bool(is_near and abs(other_across.mean()) < _MAX_BESIDE * length)


def _tip(along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """(along, across) of the far end. A square end lies half a pixel beyond the centres of its last row of pixels."""
    depth = max(_TIP_SHARE * np.ptp(along), 1.0)
    near_tip = along > along.max() - depth
    last_row = np.sort(along[near_tip])[-max(1, round(near_tip.sum() / np.ceil(depth))) :]
    return np.array([max(along.max(), last_row.mean() + 0.5), across[near_tip].mean()])
