"""From a segmented region to its ellipse."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from calipers.transforms.contours import subpixel_contour
from calipers.transforms.ellipse import Ellipse, fit_ellipse

_THIN_BELOW_SOLIDITY = 0.5
_DISC_SHARE = 0.7


class Fit(NamedTuple):
    """An ellipse and how far its evidence strays from it; see `Ellipse.misfit`."""

    ellipse: Ellipse
    misfit: float


def fit_region(logits: np.ndarray, trim_above: float | None = None) -> Fit | None:
    """The direct least-squares ellipse through the longest sub-pixel contour of `logits > 0`.

    Where the region meets the array's edge, that edge is not the head's, and is left out. If the misfit
    exceeds `trim_above`, the region has leaked, and only its widest body is fitted; the misfit still tells.
    """
    borders, _ = cv2.findContours((logits > 0).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if len(borders) > 1:
        longest = np.zeros(logits.shape, np.uint8)
        cv2.drawContours(longest, [max(borders, key=lambda border: cv2.arcLength(border, True))], 0, (1,), cv2.FILLED)
        logits = np.where(longest, logits, -np.abs(logits))
    contour = subpixel_contour(logits)
    if contour is None:
        return None
    points = contour[((contour > 0) & (contour < np.array(logits.shape[::-1]) - 1)).all(axis=1)]
    ellipse = fit_ellipse(points)
    if ellipse is None:
        return None
    misfit = ellipse.misfit(points)
    if trim_above is not None and misfit > trim_above:
        ellipse = fit_ellipse(points[_on_widest_body(logits > 0, points)]) or ellipse
    return Fit(ellipse, misfit)


def _on_widest_body(region: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Which border points a large disc touches as it rolls around inside the region."""
    depth = cv2.distanceTransform(np.pad(region, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    disc_px = _DISC_SHARE * depth.max()
    pieces = cv2.connectedComponents((depth > disc_px).view(np.uint8))[1]
    from_core = cv2.distanceTransform((pieces != pieces.flat[depth.argmax()]).view(np.uint8), cv2.DIST_L2, 5)
    x, y = np.rint(points).astype(int).T
    return from_core[y, x] < disc_px + 1.5


def fit_label(label: np.ndarray) -> Fit | None:
    """The ellipse of a (rows, columns) label: the edge of a filled one, or the middle of a drawn line."""
    points = cv2.findNonZero((label > 0).view(np.uint8))
    if points is None:
        return None
    if len(points) > _THIN_BELOW_SOLIDITY * cv2.contourArea(cv2.convexHull(points)):
        return fit_region((label > 0) - np.float32(0.5))
    line = points.reshape(-1, 2)
    ellipse = fit_ellipse(line)
    return Fit(ellipse, ellipse.misfit(line)) if ellipse else None
