"""Reasons for a person to look at a measured head."""

from __future__ import annotations

from collections.abc import Iterator

from calipers.ellipses.checks import hidden_shares
from calipers.images import Image
from calipers.tasks.fetal_head.localization import Candidate
from calipers.tasks.fetal_head.measuring import TOO_ELONGATED
from calipers.tasks.fetal_head.result import HeadResult
from calipers.tasks.fetal_head.settings import Limits


def doubts_about(image: Image, result: HeadResult, head: Candidate, limits: Limits) -> Iterator[str]:
    """Each failed check in words."""
    outside, blank = hidden_shares(image.pixels[result.frame or 0], head.ellipse)
    if head.head_probability < limits.review_below:
        yield "this may not be a fetal head"
    if head.second_head_probability > limits.second_head_above:
        yield "the picture shows a second head, and only one was measured"
    if head.covered_probability > limits.covered_above:
        yield "something covers part of the head"
    if outside > limits.max_outside_share or blank > limits.max_blank_share:
        yield f"the head is cut off: {max(outside, blank):.0%} of its outline is outside the picture"
    if head.misfit > limits.max_misfit:
        yield "an ellipse fits the skull badly"
    if (head.uncertainty or 0) > limits.max_uncertainty:
        yield "the skull's edge is unclear"
    if (result.cephalic_index or 0) < 100 * limits.min_axis_ratio:
        yield TOO_ELONGATED
    if 2 * head.ellipse.semi_minor < limits.min_diameter_px:
        yield "the head covers too few pixels"
