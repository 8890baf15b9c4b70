"""A head bundle's `pipeline#steps`. Shares are of the ellipse's radius, unless they say otherwise."""

from typing import NamedTuple

from calipers.ellipses.finding import EdgePasses, Zoom


class Limits(NamedTuple):
    """When a head is declined, or sent for review. Those that end in `below` or `above` are the checker's beliefs."""

    decline_below: float
    review_below: float
    max_outside_share: float
    max_blank_share: float
    max_misfit: float
    min_axis_ratio: float
    min_diameter_px: float
    max_uncertainty: float = float("inf")
    second_opinion_below: float = 0.98
    covered_above: float = 0.5
    second_head_above: float = 0.5


class Settings(NamedTuple):
    outline: Zoom
    judge: Limits
    edge: EdgePasses | None = None
