"""A ventricle bundle's `pipeline#steps`."""

from collections.abc import Sequence
from typing import NamedTuple


class Limits(NamedTuple):
    """When a heart is declined, or sent for review.

    Attributes:
        decline_below: With `review_below`, the networks' belief that this is an apical view.
        min_found_share: Of a clip's frames.
        decline_misfit: With `max_misfit`, how far the keypoints lie from the outline's own, as a share of its length.
        decline_confidence: With `min_confidence`, the Dice that the network expects of itself.
        max_hidden: The belief that the ventricle is cut off, or that a wall is shadowed.
        withhold_cut_off: The belief that it is cut off from which there are no figures.
        min_view: The belief in a view from which it is named.
    """

    decline_below: float
    review_below: float
    min_found_share: float
    decline_misfit: float
    max_misfit: float
    decline_confidence: float
    min_confidence: float
    width_to_length: Sequence[float]
    min_solidity: float
    max_outside_share: float
    min_length_px: float
    max_hidden: float = 0.2
    withhold_cut_off: float = 0.95
    min_view: float = 0.7


class Settings(NamedTuple):
    judge: Limits
