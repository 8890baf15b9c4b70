"""From a network's scores to the left ventricle's contours on one frame."""

from dataclasses import dataclass, field
from functools import reduce

import cv2
import numpy as np

from calipers.transforms.contours import fill_contour, subpixel_contour
from calipers.transforms.predictions import Kind, margins
from calipers.transforms.ventricle_keypoints import (
    ATRIUM,
    CAVITY,
    MYOCARDIUM,
    keypoints_from_roots,
    mask_contour,
    nearest_on_contour,
    roots_from_shape,
)
from calipers.transforms.windows import Window

_MIN_TRACING_ROWS = 112
_MIN_CONTOUR_POINTS = 24


@dataclass(frozen=True)
class CavityOutline:
    """The cavity on one frame. Points are (x, y) in the frame's pixels.

    Attributes:
        contour: (n, 2), closed.
        keypoints: (3, 2): the apex and the mitral roots, on the contour.
        scores: The (labels, rows, columns) that it was traced in, through `window`, if they have the atrium too.
        mask: The labels that it was drawn in.
    """

    contour: np.ndarray
    keypoints: np.ndarray
    scores: np.ndarray | None = field(default=None, repr=False)
    window: Window | None = field(default=None, repr=False)
    mask: np.ndarray | None = field(default=None, repr=False)

    def border_of(self, *labels: int) -> np.ndarray | None:
        """The contour round the largest piece that has these labels, if there is one."""
        if self.mask is not None:
            return mask_contour(reduce(np.logical_or, (self.mask == label for label in labels)))
        if self.scores is None or self.window is None:
            return None
        scores, window = enlarged(self.scores, self.window)
        contour = subpixel_contour(scores[list(labels)].max(axis=0) - np.delete(scores, labels, axis=0).max(axis=0))
        return None if contour is None or len(contour) < _MIN_CONTOUR_POINTS else window.to_frame(contour)

    def regions(self) -> list[tuple[int, np.ndarray]]:
        """Labels and contours to paint in turn. Each holds the cavity, so that neighbours meet without a gap."""
        regions = []
        if self.scores is not None and self.window is not None:
            (background, cavity, myocardium, atrium, *_), window = enlarged(self.scores, self.window)
            for label, own, other in ((MYOCARDIUM, myocardium, atrium), (ATRIUM, atrium, myocardium)):
                contour = subpixel_contour(np.maximum(cavity, own) - np.maximum(other, background))
                if contour is not None:
                    regions.append((label, window.to_frame(contour)))
        return [*regions, (CAVITY, self.contour)]

    def paint(self, mask: np.ndarray) -> None:
        for label, contour in self.regions():
            fill_contour(mask, contour, label)


def enlarged(scores: np.ndarray, window: Window) -> tuple[np.ndarray, Window]:
    """Coarse scores are enlarged before they are traced, or the contour would be a rough polygon."""
    factor = -(-_MIN_TRACING_ROWS // window.shape[0])
    if factor == 1:
        return scores, window
    planes = np.array([cv2.resize(plane, None, fx=factor, fy=factor) for plane in scores])
    return planes, window.resized(planes.shape[1:])


def cavity_margin(scores: np.ndarray) -> np.ndarray:
    """By how much the cavity's score leads all the others, in one frame's (labels, rows, columns)."""
    return margins(scores[None], CAVITY, Kind.LOGITS)[0]


def trace_cavity(
    scores: np.ndarray, keypoints: np.ndarray | None, window: Window, pixel_size: np.ndarray
) -> CavityOutline | None:
    """The largest piece of cavity. `keypoints` are a network's, in the frame; without them, its corners stand in."""
    fine_scores, fine_window = enlarged(scores, window)
    contour = subpixel_contour(cavity_margin(fine_scores))
    if contour is None or len(contour) < _MIN_CONTOUR_POINTS:
        return None
    contour = fine_window.to_frame(contour)
    square = contour * pixel_size
    roots = roots_from_shape(square) if keypoints is None else nearest_on_contour(square, keypoints[1:] * pixel_size)
    kept = scores if len(scores) > ATRIUM else None
    return CavityOutline(contour, keypoints_from_roots(square, roots) / pixel_size, kept, window)
