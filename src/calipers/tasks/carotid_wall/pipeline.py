"""The two ways from a scan to its arteries: find them, or follow them from seeds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from calipers.core.task import Pipeline
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.carotid_wall.checks import model_doubts, scale_doubt
from calipers.tasks.carotid_wall.following import Follower, prepared_volume
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.inferer import CarotidInferer
from calipers.tasks.carotid_wall.localization import find_carotids
from calipers.tasks.carotid_wall.lumen_map import THREADS, LumenMap
from calipers.tasks.carotid_wall.measuring import measure_sides
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.tasks.carotid_wall.settings import Settings
from calipers.transforms.vessel_branches import Chains, group_by_side, mean_x
from calipers.transforms.vessel_sections import Section
from calipers.transforms.vessel_sections_monai import NestedContourLabelsd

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
    frame, settings = AxialFrame.of(image), model.settings
    volume = prepared_volume(frame, model)
    lumens = LumenMap(volume, model.predict, model.inferer.locator)
    arteries = find_carotids(lumens, volume, model)
    if not arteries:
        advice = scale_doubt(frame) or "if one is there, give a seed in its lumen"
        return CarotidResult.of(frame, {}, ["no carotid artery was found", advice])
    other_x = lumens.other_carotid_x(mean_x(arteries[0]), settings) if len(arteries) == 1 else None
    carotids = measure_sides(frame, arteries, other_x)
    lone = [f"only one artery was found, and taken for the {side}" for side in carotids if len(carotids) == 1]
    unsure = [
        f"the {side} vessel may be a vertebral artery or a vein"
        for side, carotid in carotids.items()
        if lumens.support([measured.branch.sections for measured in carotid.branches]) < settings.sure_support
    ]
    return CarotidResult.of(frame, carotids, model_doubts(carotids, frame, settings) + lone + unsure)


def follow_seeds(image: Image, model: Model, seeds: Sequence[Seed]) -> CarotidResult:
    """Follow and measure only the vessels that hold the seeds, each a zero-based (column, row, slice)."""
    frame, settings = AxialFrame.of(image), model.settings
    volume = prepared_volume(frame, model)
    follower = Follower(volume, model)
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
        return CarotidResult.of(frame, {}, [*missed, *filter(None, [scale_doubt(frame)])])
    arteries = group_by_side(chains, settings.least_apart_mm)
    other_x = None
    if len(arteries) == 1:
        other_x = LumenMap(volume, model.predict, model.inferer.locator).other_carotid_x(mean_x(chains), settings)
    carotids = measure_sides(frame, arteries, other_x)
    return CarotidResult.of(frame, carotids, model_doubts(carotids, frame, settings) + missed)


def _repeats(chain: list[Section], chains: Chains) -> bool:
    """Whether an earlier seed has already led to this stretch of vessel."""
    middle = chain[len(chain) // 2]
    return any(other.slice == middle.slice and other.shares_lumen_with(middle) for known in chains for other in known)


PIPELINE = Pipeline(run, Settings, CarotidInferer, NestedContourLabelsd, calls_at_once=THREADS)
