"""The abdomen bundle's `pipeline#steps`. Shares are of the ellipse's radius, unless they say otherwise."""

from typing import NamedTuple

from calipers.ellipses.finding import EdgePasses, Zoom


class Limits(NamedTuple):
    """When an abdomen is sent for review. The first two are shares of its outline."""

    max_outside_share: float
    max_blank_share: float
    max_misfit: float
    max_uncertainty: float
    # The plane classifier's belief in the structure.
    decline_below: float = 0.15
    review_below: float = 0.7


class Settings(NamedTuple):
    outline: Zoom
    judge: Limits
    edge: EdgePasses | None = None
