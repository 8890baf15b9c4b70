"""A carotid bundle's `pipeline#steps`."""

from typing import NamedTuple


class Settings(NamedTuple):
    """How vessels are followed, and which of them count as carotids.

    Attributes:
        section_step_mm: Sections are segmented about this far apart, and on every slice where a vessel forks or ends.
        longest_gap_mm: A vessel that is lost for less than this is bridged.
        least_support: The locator's mean probability along a vessel, for it to count as a carotid.
        shortest_artery_mm: Anything shorter is no artery, unless it crosses half of the scan.
        least_apart_mm: Vessels nearer than this from left to right are on one side of the neck.
        most_doubt_mm: An outer contour that is vaguer than this, on average, is sent for review.
        simulation_only: Whether the weights have never seen a real carotid.
        sure_support: With less support, an artery is sent for review or, if it is the only one, declined.
        thinnest_vague_wall_mm: A wall that is both vague and thinner than this is taken for a vein's.
        passed_on_patients: Whether the weights proved accurate on held-out patients. Only then can they give `ok`.
    """

    section_step_mm: float
    longest_gap_mm: float
    least_support: float
    shortest_artery_mm: float
    least_apart_mm: float
    most_doubt_mm: float
    simulation_only: bool
    sure_support: float
    thinnest_vague_wall_mm: float
    passed_on_patients: bool = False
