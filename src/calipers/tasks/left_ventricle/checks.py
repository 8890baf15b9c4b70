"""Whether an outline is of a left ventricle in an apical view."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from calipers.tasks.left_ventricle.settings import Limits
from calipers.tasks.left_ventricle.volumes import Cavity
from calipers.transforms.cavity_outline import CavityOutline, cavity_margin
from calipers.transforms.predictions import sigmoid
from calipers.transforms.raster import Raster
from calipers.transforms.ventricle_keypoints import long_axis

# A network that does not know that the picture has ended draws a wall about this far inside it.
_AT_EDGE_SHARE_OF_LENGTH = 0.03


def cavity_probability(logits: np.ndarray) -> np.ndarray:
    """From one frame's (labels, rows, columns)."""
    return sigmoid(cavity_margin(logits))


def confidence(prediction: Raster, frame: int) -> float:
    """The Dice that the network's own probabilities expect of the cavity."""
    probability = cavity_probability(prediction.values[frame])
    inside = probability > 0.5
    return float(2 * probability[inside].sum() / max(probability.sum() + inside.sum(), 1))


def keypoint_misfit(outline: CavityOutline, prediction: Raster, frame: int) -> float:
    """How far the network's keypoints lie from the outline's own, at worst, as a share of its length."""
    own = prediction.window_on(prediction.input_affine).from_frame(outline.keypoints)
    predicted = prediction.meta["keypoints"][frame]
    worst = min(np.linalg.norm(own - predicted[order], axis=1).max() for order in ([0, 1, 2], [0, 2, 1]))
    return float(worst / np.linalg.norm(long_axis(own)))


def shape_faults(outline: CavityOutline, cavity: Cavity, frame_shape: Sequence[int], limits: Limits) -> Iterator[str]:
    contour = outline.contour.astype(np.float32)
    low, high = limits.width_to_length
    if not low <= cavity.widths.max() / cavity.length <= high:
        yield "the cavity's proportions are not those of an apical view"
    if cv2.contourArea(contour) < limits.min_solidity * cv2.contourArea(cv2.convexHull(contour)):
        yield "the outline is ragged"
    length_px = np.linalg.norm(long_axis(outline.keypoints))
    to_edge_px = np.minimum(contour, np.array(frame_shape[::-1]) - 1 - contour).min(axis=1)
    if (to_edge_px < _AT_EDGE_SHARE_OF_LENGTH * length_px).mean() > limits.max_outside_share:
        yield "the ventricle runs off the image"
    if length_px < limits.min_length_px:
        yield "the ventricle is too few pixels long to measure well"
