"""Following the whole tree: what the locator finds beside a vessel's ends and course is followed too.

Overlap alone loses a branch that leaves between two thick slices, and all that lies beyond a very tight stenosis.
"""

from collections import Counter

import numpy as np

from calipers.tasks.carotid_wall.following import Follower
from calipers.tasks.carotid_wall.lumen_map import LumenMap
from calipers.transforms.vessel_branches import Chains, mean_doubt_mm
from calipers.transforms.vessel_sections import Section

REACH_MM = 13.0  # from a vessel's middle, in its own slices
ONWARD_MM = 16.0  # and this far above and below them
LEAST_FINDING, CLEAR_FINDING = 0.3, 0.5
WIDEST_BRANCH = 1.7  # times the tree's width. A jugular vein with a dark core is wider, and looks like an artery.
VEIN_MM = 30.0  # Such a vein is taken to run on for this far.
BELOW_FORK_MM = 10.0  # A vessel that starts this far below a known fork lies beside the common carotid.
VAGUER = 1.5  # A branch's contour may be this much vaguer than the tree's.
MOST_TRIES = 24


def follow_tree(
    follower: Follower, lumens: LumenMap, slice_index: float, place: complex, taken: np.ndarray | bool = False
) -> Chains:
    """The vessel at the seed, with its branches and its further stretches. `taken` marks other vessels' cells."""
    sections = follower.flood(follower.section_at(slice_index, place))
    untried, reachable = np.where(taken, 0, lumens.probability), np.zeros(lumens.probability.shape, bool)
    chains = newest = follower.link(sections)
    widest_mm = WIDEST_BRANCH * _radius_mm(sections) if sections else 0
    for _ in range(MOST_TRIES if sections else 0):
        untried[lumens.near(newest, 2.0)] = 0
        reachable |= lumens.around(newest, REACH_MM, ONWARD_MM / follower.slice_mm)
        level, row, column = np.unravel_index((untried * reachable).argmax(), untried.shape)
        if untried[level, row, column] * reachable[level, row, column] < LEAST_FINDING:
            break
        untried[level, abs(lumens.places - lumens.places[row, column]) < 3.5] = 0
        start = follower.section_at(lumens.slices[level], lumens.places[row, column])
        further = [start] if start and _radius_mm([start]) > widest_mm else follower.flood(start, sections)
        newest = follower.link(further)
        if further and _radius_mm(further) > widest_mm:
            untried[lumens.around(newest, _radius_mm(further), VEIN_MM / follower.slice_mm)] = 0
            newest = []
        elif further and _belongs(newest, chains, lumens.support(newest), follower):
            sections += further
            chains = follower.link(sections)
        else:
            untried[lumens.near(newest, 2.0)] = 0
            newest = []
    return chains


def unfollowed_mm(lumens: LumenMap, chains: Chains, slice_mm: float) -> float:
    """How far the locator sees a further carotid lumen beside the vessels."""
    beside = lumens.around(chains, REACH_MM, 0) & ~lumens.near(chains, 3.0)
    levels = np.count_nonzero((lumens.probability * beside).max(axis=(1, 2)) >= CLEAR_FINDING)
    return float(levels * np.median(np.diff(lumens.slices)) * slice_mm) if levels > 1 else 0.0


def _radius_mm(sections: list[Section]) -> float:
    return float(np.percentile([section.outer.mean() for section in sections], 75))


def _belongs(further: Chains, tree: Chains, support: float, follower: Follower) -> bool:
    """Whether a vessel that the locator supports so well is a further stretch of the tree, or its other branch."""
    settings = follower.settings
    vessels_at = Counter(section.slice for chain in tree for section in chain)
    slices = sorted(section.slice for chain in further for section in chain)
    beside = np.median([vessels_at[index] for index in slices])
    # A lone section, or a vessel that runs beside the tree from its foot, is more often a vein than a branch.
    is_stray = len(slices) == 1 or bool(beside and slices[0] <= min(vessels_at))
    if support < (settings.sure_support if is_stray else settings.least_support):
        return False
    if not beside:
        return True
    fork = min((index for index, count in vessels_at.items() if count > 1), default=slices[0])
    if beside >= 2 or (fork - slices[0]) * follower.slice_mm > BELOW_FORK_MM:
        return False
    vaguest_mm = settings.most_doubt_mm if is_stray else VAGUER * max(settings.most_doubt_mm, mean_doubt_mm(tree))
    return mean_doubt_mm(further) <= vaguest_mm
