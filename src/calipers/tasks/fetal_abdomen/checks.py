"""Reasons for a person to look at an abdomen that the networks found."""

from collections.abc import Iterator

import numpy as np

from calipers.ellipses.checks import hidden_shares
from calipers.ellipses.finding import Outline
from calipers.tasks.fetal_abdomen.settings import Limits
from calipers.transforms.borders import meets_border, straight_edge_share
from calipers.transforms.ellipse import Ellipse, unit_circle

# The networks shrink an abdomen that is cut off, so that little of its outline is hidden. The cut still crosses it.
_FROM_RADII, _TO_RADII = 0.6, 0.96
_RAYS = 90
_MAX_RAYS_AT_BORDER, _MAX_STRAIGHT_EDGE = 0.05, 0.3
_MAX_GROWTH_FROM_AFAR = 0.1


def doubts_about(picture: np.ndarray, outline: Outline, growth_from_afar: float, limits: Limits) -> Iterator[str]:
    """Each failed check in words. `picture` is uint8."""
    outside, blank = hidden_shares(picture, outline.ellipse)
    if outside > limits.max_outside_share or blank > limits.max_blank_share:
        yield f"the abdomen is cut off: {max(outside, blank):.0%} of its outline is outside the picture"
    elif _is_crossed(picture, outline.ellipse):
        yield "the abdomen may be cut off: the picture's edge, or something drawn over it, crosses the outline"
    if growth_from_afar > _MAX_GROWTH_FROM_AFAR:
        yield "the outline may hold only part of the abdomen"
    if outline.misfit > limits.max_misfit:
        yield "an ellipse fits the abdomen badly"
    if (outline.uncertainty or 0) > limits.max_uncertainty:
        yield "the skin's edge is unclear"


def _is_crossed(picture: np.ndarray, ellipse: Ellipse) -> bool:
    rays = unit_circle(_RAYS) @ ellipse.matrix
    met = meets_border(picture, ellipse.center + _FROM_RADII * rays, ellipse.center + _TO_RADII * rays)
    in_a_row = met & np.roll(met, 1) & np.roll(met, -1)  # a speck or a letter meets one ray alone
    return in_a_row.mean() > _MAX_RAYS_AT_BORDER or straight_edge_share(picture, ellipse) > _MAX_STRAIGHT_EDGE
