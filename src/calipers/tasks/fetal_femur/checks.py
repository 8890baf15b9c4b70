"""Reasons for a person to look at a femur that the networks found."""

from collections.abc import Iterator

import numpy as np

from calipers.tasks.fetal_femur.localization import Candidate
from calipers.tasks.fetal_femur.settings import Limits


def doubts_about(picture: np.ndarray, femur: Candidate, limits: Limits) -> Iterator[str]:
    """Each failed check in words."""
    beyond = femur.ends + limits.min_margin * (femur.ends - femur.ends[::-1])
    if (beyond < 0).any() or (beyond > np.array(picture.shape[::-1]) - 1).any():
        yield "the femur may be cut off: it ends at the picture's edge"
    if femur.uncertainty > limits.max_uncertainty:
        yield "an end of the femur is unclear"
