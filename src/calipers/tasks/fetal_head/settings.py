"""A head bundle's `pipeline#steps`. Shares are of the ellipse's radius, unless they say otherwise."""

from typing import NamedTuple

from calipers.ellipses.finding import EdgePasses, Zoom


class Limits(NamedTuple):
    """When a head is declined, or sent for review. The first two are the checker's belief."""

    decline_below: float
    review_below: float
    max_outside_share: float
    max_blank_share: float
    max_misfit: float
    min_axis_ratio: float
    min_diameter_px: float
    max_uncertainty: float = float("inf")


class Settings(NamedTuple):
    outline: Zoom
    judge: Limits
    edge: EdgePasses | None = None
