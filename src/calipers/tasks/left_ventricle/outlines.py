"""From the networks' logits to a contour on each frame."""

from __future__ import annotations

from dataclasses import dataclass, field

import cv2
import numpy as np

from calipers.images import Spacing
from calipers.tasks.left_ventricle.inferer import sigmoid
from calipers.transforms.contours import fill_contour, subpixel_contour
from calipers.transforms.keypoint_hull import convex_hull_merge, keypoint_triangle_filter
from calipers.transforms.ventricle_keypoints import (
    ATRIUM,
    CAVITY,
    MYOCARDIUM,
    keypoints_from_roots,
    nearest_on_contour,
)
from calipers.transforms.ventricle_views import View

_MIN_TRACING_ROWS = 112
_MIN_CONTOUR_POINTS = 24


@dataclass(frozen=True)
class Outline:
    """The cavity on one frame. Points are (x, y) in the frame's pixels.

    Attributes:
        contour: (n, 2), closed.
        keypoints: (3, 2): the apex and the mitral roots, on the contour.
        logits: What it was traced from, through `view`; None for an outline that was drawn.
    """

    contour: np.ndarray
    keypoints: np.ndarray
    logits: np.ndarray | None = field(default=None, repr=False)
    view: View | None = field(default=None, repr=False)

    def regions(self) -> list[tuple[int, np.ndarray]]:
        """Labels and contours to paint in turn. Each holds the cavity, so that neighbours meet without a gap."""
        regions = []
        if self.logits is not None and self.view is not None and self.logits.shape[2] == ATRIUM:
            cavity, myocardium, atrium = cv2.split(_at_size(self.logits, self.view))
            for label, own, other in ((MYOCARDIUM, myocardium, atrium), (ATRIUM, atrium, myocardium)):
                contour = subpixel_contour(np.maximum(cavity, own) - np.maximum(other, 0))
                if contour is not None:
                    regions.append((label, self.view.to_frame(contour)))
        return [*regions, (CAVITY, self.contour)]

    def paint(self, mask: np.ndarray) -> None:
        for label, contour in self.regions():
            fill_contour(mask, contour, label)


def cavity_margin(logits: np.ndarray) -> np.ndarray:
    """By how much the cavity's logit leads all the others; `logits` is (..., labels)."""
    rival = np.zeros_like(logits[..., 0])
    for label in range(1, logits.shape[-1]):
        np.maximum(rival, logits[..., label], out=rival)
    return logits[..., 0] - rival


def cavity_probability(logits: np.ndarray) -> np.ndarray:
    return sigmoid(cavity_margin(logits))


def tracing_view(view: View) -> View:
    """Coarse logits are enlarged before they are traced, or the contour would be a rough polygon."""
    factor = -(-_MIN_TRACING_ROWS // view.shape[0])
    return view.resized((view.shape[0] * factor, view.shape[1] * factor))


def trace(logits: np.ndarray, keypoints: np.ndarray, view: View, pixel_size: Spacing, hull: bool) -> Outline | None:
    """The triangle filter, the hull if asked for, and the contour of what is left. `view` is a `tracing_view`."""
    margin = cavity_margin(_at_size(logits, view))
    kept = keypoint_triangle_filter(margin > 0, view.from_frame(keypoints))
    if hull:
        margin = cv2.GaussianBlur(convex_hull_merge(kept).astype(np.float32), (3, 3), 0.7) - 0.5
    else:
        margin = np.where(kept, margin, -np.abs(margin))
    contour = subpixel_contour(margin)
    if contour is None or len(contour) < _MIN_CONTOUR_POINTS:
        return None
    contour = view.to_frame(contour)
    square = contour * pixel_size
    on_contour = keypoints_from_roots(square, nearest_on_contour(square, keypoints[1:] * pixel_size))
    return Outline(contour, on_contour / pixel_size, logits, view)


def _at_size(logits: np.ndarray, view: View) -> np.ndarray:
    return logits if logits.shape[:2] == view.shape else cv2.resize(logits, view.shape[::-1]).reshape(*view.shape, -1)
