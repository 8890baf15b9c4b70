"""Reasons for a person to look at a measured head."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from calipers.images import Image
from calipers.tasks.fetal_head.localization import Candidate
from calipers.tasks.fetal_head.result import HeadResult
from calipers.tasks.fetal_head.settings import Limits
from calipers.transforms.ellipse import Ellipse, unit_circle

_DIRECTIONS = unit_circle(120)
# Just inside the skull and outwards: where all of these have one grey level, there is no picture.
_PROBE_RADII = np.array([1.0, 0.97, 0.94, 1.03, 1.06, 1.1])[:, None, None]


def doubts_about(image: Image, result: HeadResult, head: Candidate, limits: Limits) -> Iterator[str]:
    """Each failed check in words."""
    outside, blank = hidden_shares(image.pixels[result.frame or 0], head.ellipse)
    if head.head_probability < limits.review_below:
        yield "this may not be a fetal head"
    if outside > limits.max_outside_share or blank > limits.max_blank_share:
        yield f"the head is cut off: {max(outside, blank):.0%} of its outline is outside the picture"
    if head.misfit > limits.max_misfit:
        yield "an ellipse fits the skull badly"
    if (head.uncertainty or 0) > limits.max_uncertainty:
        yield "the skull's edge is unclear"
    if (result.cephalic_index or 0) < 100 * limits.min_axis_ratio:
        yield "the outline is too elongated for a head"
    if 2 * head.ellipse.semi_minor < limits.min_diameter_px:
        yield "the head covers too few pixels"


def hidden_shares(picture: np.ndarray, ellipse: Ellipse) -> tuple[float, float]:
    """The share of the outline beyond the frame, and the share beyond it or on a blank margin."""
    points = np.rint(ellipse.center + _PROBE_RADII * (_DIRECTIONS @ ellipse.matrix)).astype(int)
    clipped = np.clip(points, 0, np.array(picture.shape[::-1]) - 1)
    outside = (clipped[0] != points[0]).any(axis=1)
    levels = picture[clipped[..., 1], clipped[..., 0]]
    return float(outside.mean()), float((outside | (levels == levels[0]).all(axis=0)).mean())
