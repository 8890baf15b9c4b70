"""What the plane classifier is shown, and the names of its outputs."""

import numpy as np

from calipers.transforms.ellipse import Ellipse
from calipers.transforms.predictions import softmax
from calipers.transforms.windows import Window

# A thorax is reported as "other". It has an output of its own because it is the abdomen's nearest neighbour.
KINDS = ("head", "abdomen", "femur", "thorax", "other")
HEAD_PLANES = ("head_thalamic", "head_ventricular", "head_cerebellar", "head_other")
# The classifier's logits: the kinds, the head's planes, and then "on a fetal head" and "covered".
KIND_LOGITS, HEAD_PLANE_LOGITS, CHECK_LOGITS = slice(0, 5), slice(5, 9), slice(9, 11)

_HEAD_VIEW_RADII = 1.15


def kind_probabilities(scores: np.ndarray) -> dict[str, float]:
    """Of "head", "abdomen", "femur" and "other", from the logits or the probabilities of the `KINDS`."""
    are_probabilities = scores.min() >= 0 and abs(scores.sum() - 1) < 1e-4
    probabilities = dict(zip(KINDS, (scores if are_probabilities else softmax(scores)).tolist(), strict=True))
    probabilities["other"] += probabilities.pop("thorax")
    return probabilities


def head_view(ellipse: Ellipse, shape: tuple[int, ...]) -> Window:
    """A window that the ellipse nearly fills, with its major axis level, so that every brain lies alike in it."""
    directions = ellipse.axes.T / [ellipse.semi_major, ellipse.semi_minor]
    step_px = 2 * _HEAD_VIEW_RADII * ellipse.radius / shape[0]
    return Window.through(step_px * directions, shape, (np.array(shape[::-1]) - 1) / 2, ellipse.center)
