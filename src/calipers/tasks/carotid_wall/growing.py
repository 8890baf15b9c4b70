"""Following the whole tree: what the locator finds beside a vessel's ends and course is followed too.

Overlap alone loses a branch that leaves between two thick slices, and all that lies beyond a very tight stenosis.
"""

import numpy as np

from calipers.tasks.carotid_wall.following import Follower
from calipers.tasks.carotid_wall.lumen_map import LumenMap
from calipers.transforms.vessel_branches import Chains

REACH_MM = 13.0  # from a vessel's middle, in its own slices
ONWARD_MM = 16.0  # and this far above and below them
LEAST_FINDING = 0.3
MOST_TRIES = 24


def follow_tree(follower: Follower, lumens: LumenMap, slice_index: float, place: complex) -> Chains:
    """The vessel at the seed, with its branches and its further stretches."""
    sections = follower.flood(slice_index, place)
    untried = lumens.probability.copy()
    for _ in range(MOST_TRIES if sections else 0):
        chains = follower.link(sections)
        untried[lumens.near(chains, 2.0)] = 0
        findings = untried * lumens.around(chains, REACH_MM, ONWARD_MM / follower.slice_mm)
        level, row, column = np.unravel_index(findings.argmax(), findings.shape)
        if findings[level, row, column] < LEAST_FINDING:
            break
        untried[level, abs(lumens.places - lumens.places[row, column]) < 3.5] = 0
        further = follower.flood(lumens.slices[level], lumens.places[row, column], sections)
        untried[lumens.near(follower.link(further), 2.0)] = 0
        if further and lumens.support(follower.link(further)) >= follower.settings.least_support:
            sections += further
    return follower.link(sections)
