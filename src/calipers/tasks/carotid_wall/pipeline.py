"""The two ways from a scan to its arteries: find them, or follow them from seeds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from calipers.core.task import Pipeline
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.carotid_wall.checks import model_concerns
from calipers.tasks.carotid_wall.following import Follower
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.localization import LumenMap, find_carotids
from calipers.tasks.carotid_wall.measuring import measure_sides
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.tasks.carotid_wall.settings import Settings
from calipers.transforms.vessel_branches import Chains, group_by_side, mean_x
from calipers.transforms.vessel_sections import Section

if TYPE_CHECKING:
    from calipers.runtime.model import Model

Seed = tuple[float, float, float]


def parse_seed(text: str) -> list[float]:
    return [float(index) for index in text.split(",")]


def checked_seeds(seeds: Sequence[Sequence[float]]) -> tuple[Seed, ...]:
    try:
        return tuple((float(column), float(row), float(slice_)) for column, row, slice_ in seeds)
    except (TypeError, ValueError) as error:
        raise CalipersError("a seed is three numbers: a column, a row and a slice") from error


def run(image: Image, model: Model, seeds: Sequence[Seed] = ()) -> CarotidResult:
    return follow_seeds(image, model, seeds) if seeds else find_and_measure(image, model)


def find_and_measure(image: Image, model: Model) -> CarotidResult:
    """Find both carotids with no clicks, and measure them."""
    frame, steps = AxialFrame.of(image), Settings.read(model.steps)
    lumens = LumenMap(frame.volume, model.predict, steps)
    arteries = find_carotids(lumens, frame.volume, model.predict, steps)
    if not arteries:
        return CarotidResult.of(frame, {}, ["no carotid artery was found; if one is there, give a seed in its lumen"])
    other_x = lumens.other_carotid_x(mean_x(arteries[0]), steps) if len(arteries) == 1 else None
    carotids = measure_sides(frame, arteries, other_x)
    lone = [f"only one artery was found, and taken for the {side}" for side in carotids if len(carotids) == 1]
    unsure = [
        f"the {side} vessel may be a vertebral artery or a vein"
        for side, carotid in carotids.items()
        if lumens.support([measured.branch.sections for measured in carotid.branches]) < steps.sure_support
    ]
    return CarotidResult.of(frame, carotids, model_concerns(carotids, frame, steps) + lone + unsure)


def follow_seeds(image: Image, model: Model, seeds: Sequence[Seed]) -> CarotidResult:
    """Follow and measure only the vessels that hold the seeds, each a zero-based (column, row, slice)."""
    frame, steps = AxialFrame.of(image), Settings.read(model.steps)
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
    carotids = measure_sides(frame, arteries, other_x)
    return CarotidResult.of(frame, carotids, model_concerns(carotids, frame, steps) + missed)


def _repeats(chain: list[Section], chains: Chains) -> bool:
    """Whether an earlier seed has already led to this stretch of vessel."""
    middle = chain[len(chain) // 2]
    return any(other.slice == middle.slice and other.shares_lumen_with(middle) for known in chains for other in known)


PIPELINE = Pipeline(run, dict, object, object, calls_at_once=2)
