"""The three ways to a result: find the arteries, follow them from seeds, or measure a mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.carotid_wall.following import Follower
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.judging import geometry_concerns, model_concerns
from calipers.tasks.carotid_wall.locating import LumenMap, find_carotids
from calipers.tasks.carotid_wall.measurements import Carotid
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.tasks.carotid_wall.steps import Steps
from calipers.tasks.task import Point, Prompts
from calipers.transforms.vessel_branches import Chains, group_by_side, link_sections, mean_x, name_branches
from calipers.transforms.vessel_sections import WALL, Section, sections_in_mask

if TYPE_CHECKING:
    from calipers.bundles.model import Model

MASK_GAP_MM = 6.0  # Unlabelled slices between labelled ones this close are interpolated.
MASK_SIDES_APART_MM = 15.0


def run(image: Image, model: Model, prompts: Prompts) -> CarotidResult:
    return follow_seeds(image, model, prompts.seeds) if prompts.seeds else find_and_measure(image, model)


def find_and_measure(image: Image, model: Model) -> CarotidResult:
    """Find both carotids with no clicks, and measure them."""
    frame, steps = AxialFrame.of(image), Steps.read(model.steps)
    lumens = LumenMap(frame.volume, model.predict, steps)
    arteries = find_carotids(lumens, frame.volume, model.predict, steps)
    if not arteries:
        return CarotidResult.of(frame, {}, ["no carotid artery was found; if one is there, give a seed in its lumen"])
    other_x = lumens.other_carotid_x(mean_x(arteries[0]), steps) if len(arteries) == 1 else None
    carotids = _measure(frame, arteries, other_x)
    lone = [f"only one artery was found, and taken for the {side}" for side in carotids if len(carotids) == 1]
    unsure = [
        f"the {side} vessel may be a vertebral artery or a vein"
        for side, carotid in carotids.items()
        if lumens.support([measured.branch.sections for measured in carotid.branches]) < steps.sure_support
    ]
    return CarotidResult.of(frame, carotids, model_concerns(carotids, frame, steps) + lone + unsure)


def follow_seeds(image: Image, model: Model, seeds: Sequence[Point]) -> CarotidResult:
    """Follow and measure only the vessels that hold the seeds, each a zero-based (column, row, slice)."""
    frame, steps = AxialFrame.of(image), Steps.read(model.steps)
    follower = Follower(frame.volume, model.predict, steps)
    size = image.pixels.shape[::-1]
    chains: Chains = []
    missed = []
    for seed in seeds:
        name = f"the seed ({', '.join(f'{index:g}' for index in seed)})"
        if not all(-0.5 <= index <= count - 0.5 for index, count in zip(seed, size, strict=True)):
            raise CalipersError(f"{name} lies outside the scan, whose columns, rows and slices number {size}")
        (slice_index,), (place,) = frame.from_voxels([seed])
        followed = follower.follow(slice_index, place)
        chains += [chain for chain in followed if not _repeats(chain, chains)]
        missed += [] if followed else [f"there is no artery at {name}"]
    if not chains:
        return CarotidResult.of(frame, {}, missed)
    arteries = group_by_side(chains, steps.least_apart_mm)
    other_x = None
    if len(arteries) == 1:
        other_x = LumenMap(frame.volume, model.predict, steps).other_carotid_x(mean_x(chains), steps)
    carotids = _measure(frame, arteries, other_x)
    return CarotidResult.of(frame, carotids, model_concerns(carotids, frame, steps) + missed)


def measure_mask(image: Image, mask: np.ndarray) -> CarotidResult:
    """Measure a mask of lumen (1) and wall (2) that is shaped like `image.pixels`. No network is used."""
    frame = AxialFrame.of(image)
    if mask.shape != image.pixels.shape:
        raise CalipersError(f"the mask is {mask.shape}, but its image is {image.pixels.shape}")
    if mask.max() > WALL:
        raise CalipersError(f"the mask holds the value {mask.max()}; the labels are 1 for lumen and 2 for wall")
    walled = [section for section in sections_in_mask(frame.axial(mask), frame.spacing_mm[1:]) if section.has_wall]
    if not walled:
        return CarotidResult.of(frame, {}, ["the mask has no lumen with a wall around it"])
    carotids = _measure(
        frame, group_by_side(link_sections(walled, frame.spacing_mm[0], MASK_GAP_MM), MASK_SIDES_APART_MM)
    )
    concerns = geometry_concerns(carotids, frame)
    traced = sum(section.outer_area for section in walled) / np.prod(frame.spacing_mm[1:]) / np.count_nonzero(mask)
    if traced < 0.98:
        concerns.append(
            f"{1 - traced:.0%} of the mask is a wall with no lumen or a lumen with no wall, and was left out"
        )
    return CarotidResult.of(frame, carotids, concerns)


def _measure(frame: AxialFrame, arteries: list[Chains], other_x: float | None = None) -> dict[str, Carotid]:
    """`arteries` has the right one first. `other_x` is where a lone artery's fellow seems to be."""
    if len(arteries) == 2:
        sides = {"left": arteries[1], "right": arteries[0]}
    else:
        x = mean_x(arteries[0])
        sides = {frame.side_of(x) if other_x is None else "left" if x > other_x else "right": arteries[0]}
    slice_mm = frame.spacing_mm[0]
    return {side: Carotid.measure(name_branches(chains, slice_mm), slice_mm) for side, chains in sides.items()}


def _repeats(chain: list[Section], chains: Chains) -> bool:
    """Whether an earlier seed has already led to this stretch of vessel."""
    middle = chain[len(chain) // 2]
    return any(other.slice == middle.slice and other.shares_lumen_with(middle) for known in chains for other in known)
