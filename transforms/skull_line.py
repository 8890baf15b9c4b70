"""The dual-branch method's steps after its network (Yang, Liao, Chen and Kang).

Cluster the embedding in two, AND it with the line mask, clean up with DBSCAN, and fit an ellipse.
"""

from __future__ import annotations

import math
from itertools import combinations

import cv2
import numpy as np

from calipers.transforms.ellipse import Ellipse, fit_ellipse
from calipers.transforms.head_region import Fit

_CELL_PX = 4
_BACKGROUND_STRIDE = 6
_MAX_ARCS = 5
_MIN_AXIS_RATIO = 0.4
_MIN_POINTS = 12


def agreed_line(line: np.ndarray, embedding: np.ndarray, rounds: int = 4) -> np.ndarray:
    """The pixels of a boolean (rows, columns) `line` that 2-means of the (channels, rows, columns) `embedding` keeps.

    The two clusters start at the means of the line and of the rest, which also tells which is the skull.
    """
    on_line = np.flatnonzero(line)
    sparse = np.s_[::_BACKGROUND_STRIDE, ::_BACKGROUND_STRIDE]
    sample, is_skull = embedding[(slice(None), *sparse)].reshape(len(embedding), -1), line[sparse].ravel()
    agreed = np.array(line, dtype=bool, order="C")
    candidates = embedding.reshape(len(embedding), -1)[:, on_line]
    for _ in range(rounds):
        if is_skull.all() or not is_skull.any():
            break
        skull, rest = sample[:, is_skull].mean(axis=1), sample[:, ~is_skull].mean(axis=1)
        boundary = (skull @ skull - rest @ rest) / 2
        is_skull = (skull - rest) @ sample > boundary
        agreed.flat[on_line] = (skull - rest) @ candidates > boundary
    return agreed


def clean_boundary(line: np.ndarray, eps_px: float = 6.0, min_samples: int = 3, tolerance: float = 0.08) -> np.ndarray:
    """Keep the arcs of a boolean (rows, columns) `line` that agree on one ellipse.

    DBSCAN parts the line into arcs and drops specks. A skull has gaps, so the largest arc is not
    enough: the set of arcs whose ellipse passes through the most points decides.

    Args:
        line: The skull line.
        eps_px: DBSCAN's radius.
        min_samples: DBSCAN's count, in occupied cells of 4 x 4 pixels. Cells make it twenty times faster.
        tolerance: How far from the ellipse a point may lie, as a share of its radius.
    """
    from sklearn.cluster import dbscan

    cleaned = np.zeros(line.shape, bool)
    y, x = np.divmod(np.flatnonzero(line), line.shape[1])
    if len(x) < _MIN_POINTS:
        return cleaned
    _, cell, counts = np.unique(y // _CELL_PX * line.shape[1] + x // _CELL_PX, return_inverse=True, return_counts=True)
    points = np.column_stack([np.bincount(cell, x), np.bincount(cell, y)]) / counts[:, None]
    arc = dbscan(points, eps_px, min_samples=min_samples)[1]
    ellipse = _best_supported(points, arc, tolerance)
    if ellipse:
        near = np.abs(ellipse.relative_radii(points) - 1) < tolerance
        # An arc that merely crosses the ellipse is not part of it.
        agrees = np.bincount(arc + 1, near) > 0.4 * np.bincount(arc + 1)
        kept = (near & (arc >= 0) & agrees[arc + 1])[cell]
        cleaned[y[kept], x[kept]] = True
    return cleaned


def fit_line(line: np.ndarray) -> Fit | None:
    """OpenCV's `fitEllipse` through the pixels of a boolean (rows, columns) line."""
    points = cv2.findNonZero(line.astype(np.uint8))
    if points is None or len(points) < _MIN_POINTS:
        return None
    center, (width, height), angle_deg = cv2.fitEllipse(points)
    if not (min(width, height) > 1 and math.isfinite(width + height + sum(center))):
        return None
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    ellipse = Ellipse.from_matrix(center, np.array([[cos, -sin], [sin, cos]]) * [width / 2, height / 2])
    return Fit(ellipse, ellipse.misfit(points.reshape(-1, 2)))


def _best_supported(points: np.ndarray, arc: np.ndarray, tolerance: float) -> Ellipse | None:
    sizes = np.bincount(arc[arc >= 0])
    arcs = [points[arc == index] for index in np.argsort(-sizes)[:_MAX_ARCS]]
    clustered = points[arc >= 0]

    def support(ellipse: Ellipse | None) -> float:
        if ellipse is None or ellipse.semi_minor < _MIN_AXIS_RATIO * ellipse.semi_major:
            return 0.0
        closeness = np.maximum(1 - np.abs(ellipse.relative_radii(clustered) - 1) / tolerance, 0)
        # Between the length of line that is explained and the share of the ellipse that is seen.
        return float(closeness @ closeness) / math.sqrt(ellipse.radius)

    choices = [chosen for count in range(1, len(arcs) + 1) for chosen in combinations(arcs, count)]
    best = max((fit_ellipse(np.concatenate(chosen)) for chosen in choices), key=support, default=None)
    for _ in range(3):  # sheds a false arc that touches a true one
        if best:
            inliers = clustered[np.abs(best.relative_radii(clustered) - 1) < tolerance]
            best = max(best, fit_ellipse(inliers), key=support)
    return best if support(best) else None
