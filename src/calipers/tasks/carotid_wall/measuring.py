"""From contours, whether the networks' or a person's, to a result."""

import numpy as np

from calipers.images import Image
from calipers.tasks.carotid_wall.checks import geometry_doubts
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.morphometry import Carotid
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.transforms.vessel_branches import Chains, group_by_side, link_sections, mean_x, name_branches
from calipers.transforms.vessel_sections import sections_in_mask

MASK_GAP_MM = 6.0  # Unlabelled slices between labelled ones this close are interpolated.
MASK_SIDES_APART_MM = 15.0


def measure_outline(image: Image, mask: np.ndarray) -> CarotidResult:
    """Measure a mask of lumen (1) and wall (2)."""
    frame = AxialFrame.of(image)
    walled = [section for section in sections_in_mask(frame.axial(mask), frame.spacing_mm[1:]) if section.has_wall]
    if not walled:
        return CarotidResult.of(frame, {}, ["the mask has no lumen with a wall around it"])
    carotids = measure_sides(
        frame, group_by_side(link_sections(walled, frame.spacing_mm[0], MASK_GAP_MM), MASK_SIDES_APART_MM)
    )
    doubts = geometry_doubts(carotids, frame)
    traced = sum(section.outer_area for section in walled) / np.prod(frame.spacing_mm[1:]) / np.count_nonzero(mask)
    if traced < 0.98:
        doubts.append(f"{1 - traced:.0%} of the mask is a wall with no lumen or a lumen with no wall, and was left out")
    return CarotidResult.of(frame, carotids, doubts)


def measure_sides(frame: AxialFrame, arteries: list[Chains], other_x: float | None = None) -> dict[str, Carotid]:
    """`arteries` has the right one first. `other_x` is where a lone artery's contralateral one seems to be."""
    if len(arteries) == 2:
        sides = {"left": arteries[1], "right": arteries[0]}
    else:
        x = mean_x(arteries[0])
        sides = {frame.side_of(x) if other_x is None else "left" if x > other_x else "right": arteries[0]}
    slice_mm = frame.spacing_mm[0]
    return {side: Carotid.measure(name_branches(chains, slice_mm), slice_mm) for side, chains in sides.items()}
