"""From a segmented region to its ellipse."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from calipers.transforms.contours import subpixel_contour
from calipers.transforms.ellipse import Ellipse, fit_ellipse

_THIN_BELOW_SOLIDITY = 0.5


class Fit(NamedTuple):
    """An ellipse and how far its evidence strays from it; see `Ellipse.misfit`."""

    ellipse: Ellipse
    misfit: float


def fit_region(logits: np.ndarray) -> Fit | None:
    """The direct least-squares ellipse through the longest sub-pixel contour of `logits > 0`.

    Where the region meets the array's edge, that edge is not the head's, and is left out.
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
    return Fit(ellipse, ellipse.misfit(points)) if ellipse else None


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
