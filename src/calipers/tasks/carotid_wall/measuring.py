"""From contours, whether the networks' or a person's, to a result."""

import numpy as np

from calipers.images import Image
from calipers.tasks.carotid_wall.checks import geometry_doubts
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.morphometry import Carotid, measure_branch
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.tasks.carotid_wall.stenosis import Sampling, judge_stenosis
from calipers.transforms.vessel_branches import Chains, group_by_side, link_sections, mean_x
from calipers.transforms.vessel_sections import Section, sections_in_mask
from calipers.transforms.vessel_tree import SHORTEST_BRANCH_MM, Branch, in_runs, name_branches

MASK_GAP_MM = 6.0  # Unlabelled slices between labelled ones this close are interpolated.
MASK_SIDES_APART_MM = 15.0
SOLID_RADIUS_MM = 1.0  # A wall with no lumen is an occluded vessel if it is at least this thick all round its middle.
OUTWARDS = {"left": 1, "right": -1}


def measure_outline(image: Image, mask: np.ndarray) -> CarotidResult:
    """Measure a mask of lumen (1) and wall (2)."""
    frame = AxialFrame.of(image)
    slice_mm = frame.spacing_mm[0]
    sections = sections_in_mask(frame.axial(mask), frame.spacing_mm[1:], with_closed=True)
    walled = [section for section in sections if section.has_wall and not section.closed]
    if not walled:
        return CarotidResult.of(frame, {}, ["the mask has no lumen with a wall around it"])
    solid = [section for section in sections if section.closed and section.outer.min() >= SOLID_RADIUS_MM]
    chains = [_trimmed(chain, slice_mm) for chain in link_sections(walled + solid, slice_mm, MASK_GAP_MM)]
    groups = group_by_side([chain for chain in chains if chain], MASK_SIDES_APART_MM)
    arteries = [group for group in groups if any(not section.closed for chain in group for section in chain)]
    carotids = {
        side: measure_carotid(branches, Sampling(slice_mm, max(frame.spacing_mm[1:])))
        for side, branches in name_sides(frame, arteries).items()
    }
    doubts = geometry_doubts(carotids, frame)
    traced = sum(section.outer_area for section in walled) / np.prod(frame.spacing_mm[1:]) / np.count_nonzero(mask)
    if traced < 0.98:
        doubts.insert(
            0, f"{1 - traced:.0%} of the mask is a wall with no lumen or a lumen with no wall, and was left out"
        )
    return CarotidResult.of(frame, carotids, doubts)


def _trimmed(chain: list[Section], slice_mm: float) -> list[Section]:
    """Without a short closed end, which is a cap or a slip of the brush, and no occlusion."""
    for _ in range(2):
        closed = next((index for index, section in enumerate(chain) if not section.closed), len(chain))
        chain = (chain if closed * slice_mm >= SHORTEST_BRANCH_MM else chain[closed:])[::-1]
    return chain


def name_sides(frame: AxialFrame, arteries: list[Chains], other_x: float | None = None) -> dict[str, list[Branch]]:
    """`arteries` has the right one first. `other_x` is where a lone artery's contralateral one seems to be."""
    if len(arteries) == 2:
        sides = {"left": arteries[1], "right": arteries[0]}
    else:
        x = mean_x(arteries[0])
        sides = {frame.side_of(x) if other_x is None else "left" if x > other_x else "right": arteries[0]}
    return {side: name_branches(chains, frame.spacing_mm[0], OUTWARDS[side]) for side, chains in sides.items()}


def measure_carotid(branches: list[Branch], sampling: Sampling) -> Carotid:
    """A closed section counts for the stenosis alone: with no lumen, its wall has no thickness."""
    opened = [
        run
        for branch in branches
        for run in in_runs(branch.name, [section for section in branch.sections if not section.closed], branch.sure)
    ]
    return Carotid([measure_branch(branch, sampling.slice_mm) for branch in opened], judge_stenosis(branches, sampling))
