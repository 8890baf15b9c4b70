"""The clean-up of Zhu, Fu and Chen: drop the pieces that miss the keypoint triangle, then merge the rest.

Masks are (rows, columns), non-zero inside. Points are (x, y), zero at the centre of the first pixel.
"""

from __future__ import annotations

import cv2
import numpy as np

from calipers.errors import CalipersError


def keypoint_triangle_filter(mask: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
    """Keep the 8-connected pieces of ``mask`` that touch the triangle of ``keypoints`` (3, 2)."""
    corners = np.asarray(keypoints, dtype=np.float64)
    if corners.shape != (3, 2) or not np.isfinite(corners).all():
        raise CalipersError(f"The triangle needs three finite (x, y) keypoints; got {corners.tolist()}.")
    count, pieces = cv2.connectedComponents(_binary(mask))
    triangle = np.zeros(mask.shape, np.uint8)
    cv2.fillConvexPoly(triangle, np.rint(corners).astype(np.int32), (1,))
    touches = np.zeros(count, bool)
    touches[pieces[triangle > 0]] = True
    touches[0] = False
    return touches[pieces]


def size_filter(mask: np.ndarray, min_area_px: int) -> np.ndarray:
    """Keep the pieces of at least ``min_area_px``: the baseline that the triangle is compared with."""
    _, pieces, statistics, _ = cv2.connectedComponentsWithStats(_binary(mask))
    large = statistics[:, cv2.CC_STAT_AREA] >= min_area_px
    large[0] = False
    return large[pieces]


def convex_hull_merge(mask: np.ndarray) -> np.ndarray:
    """Fill the convex hull of every piece of ``mask``. An empty mask stays empty."""
    merged = _binary(mask)
    borders, _ = cv2.findContours(merged, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if borders:
        cv2.fillConvexPoly(merged, cv2.convexHull(np.vstack(borders)), (1,))
    return merged > 0


def _binary(mask: np.ndarray) -> np.ndarray:
    if mask.ndim != 2:
        raise CalipersError(f"The mask must be (rows, columns); got shape {mask.shape}.")
    return np.ascontiguousarray(mask != 0, dtype=np.uint8)
