"""Reasons for a person to look at a femur that the networks found."""

from collections.abc import Iterator

import numpy as np

from calipers.tasks.fetal_femur.localization import Candidate
from calipers.tasks.fetal_femur.settings import Limits
from calipers.transforms.bone import length_of
from calipers.transforms.borders import meets_border, straight_edge_share
from calipers.transforms.ellipse import Ellipse

# In lengths of the bone: lines along it are followed from before each end to beyond it.
_BEFORE, _BEYOND, _BESIDE = 0.04, 0.07, np.linspace(-0.03, 0.03, 11)[:, None]
_AROUND_AN_END = 0.1
_MAX_LINES_AT_BORDER, _MAX_STRAIGHT_EDGE = 0.5, 0.55


def doubts_about(picture: np.ndarray, femur: Candidate, limits: Limits) -> Iterator[str]:
    """Each failed check in words."""
    if any(_is_hidden(picture, ends, limits.min_margin) for ends in (femur.ends, femur.ends[::-1])):
        yield "the femur may be cut off: it ends at the picture's edge, or at something drawn over it"
    if femur.uncertainty > limits.max_uncertainty:
        yield "an end of the femur is unclear"


def _is_hidden(picture: np.ndarray, ends: np.ndarray, min_margin: float) -> bool:
    """Whether the picture stops at the first end, so that the bone may go on unseen."""
    end, outwards = ends[0], ends[0] - ends[1]
    beyond = end + min_margin * outwards
    if (beyond < 0).any() or (beyond > np.array(picture.shape[::-1]) - 1).any():
        return True
    across = end + _BESIDE * [-outwards[1], outwards[0]]
    if meets_border(picture, across - _BEFORE * outwards, across + _BEYOND * outwards).mean() > _MAX_LINES_AT_BORDER:
        return True
    radius = _AROUND_AN_END * length_of(ends)
    return straight_edge_share(picture, Ellipse(end[0], end[1], radius, radius, 0)) > _MAX_STRAIGHT_EDGE
