"""The score of the 2021 Carotid Artery Vessel Wall Segmentation Challenge, for one vessel in one slice."""

from __future__ import annotations

import cv2
import numpy as np

from calipers.core.scores import dice, hausdorff

CANVAS_PX = 720
WEIGHTS = {
    "lumen_area_error": 0.1,
    "outer_area_error": 0.1,
    "nwi_error": 0.2,
    "lumen_hausdorff": 0.05,
    "outer_hausdorff": 0.05,
}


def score_slice(predicted: tuple[np.ndarray, np.ndarray], reference: tuple[np.ndarray, np.ndarray]) -> dict[str, float]:
    """Each pair is a lumen and an outer polygon of x + iy pixels. They are rounded and filled as the challenge does."""
    polygons = [np.rint(np.c_[polygon.real, polygon.imag]).astype(np.int32) for polygon in (*predicted, *reference)]
    everything = np.concatenate(polygons)
    filled = np.zeros((4, *np.ptp(everything, axis=0)[::-1] + 1), np.uint8)
    for canvas, polygon in zip(filled, polygons, strict=True):
        cv2.fillPoly(canvas, [polygon - everything.min(axis=0)], (1,))
    lumen, outer, true_lumen, true_outer = filled.sum(axis=(1, 2)).tolist()
    true_nwi = 1 - true_lumen / true_outer
    figures = {
        "wall_dice": dice(filled[1] > filled[0], filled[3] > filled[2]),
        "lumen_area_error": abs(lumen / true_lumen - 1),
        "outer_area_error": abs(outer / true_outer - 1),
        "nwi_error": abs((1 - lumen / outer) / true_nwi - 1) if true_nwi else 1.0,
        "lumen_hausdorff": hausdorff(polygons[0], polygons[2]) / np.sqrt(lumen / np.pi),
        "outer_hausdorff": hausdorff(polygons[1], polygons[3]) / np.sqrt(outer / np.pi),
    }
    score = 0.5 * figures["wall_dice"] + sum(weight * max(0, 1 - figures[name]) for name, weight in WEIGHTS.items())
    return {"challenge_score": score, **figures}
