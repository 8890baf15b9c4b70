"""The femur bundle's `pipeline#steps`. Shares are of the femur's length, unless they say otherwise."""

from typing import NamedTuple


class Zoom(NamedTuple):
    """A bone that is shorter than this share of the width of the network's view is outlined again from nearer."""

    zoom_below: float


class EndPasses(NamedTuple):
    """The ends network looks again until two looks agree to `settled_within`."""

    max_passes: int
    settled_within: float


class Limits(NamedTuple):
    """When a femur is sent for review. An end needs `min_margin` of picture beyond it."""

    min_margin: float
    max_uncertainty: float
    # The plane classifier's belief in the structure.
    decline_below: float = 0.15
    review_below: float = 0.7


class Settings(NamedTuple):
    outline: Zoom
    ends: EndPasses
    judge: Limits
