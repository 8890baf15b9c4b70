"""The two ways from a scan to its arteries: find them, or follow them from seeds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from calipers.core.task import Pipeline
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.carotid_wall.checks import GREY_BLOOD, MISSED_FORK, model_doubts, scale_doubt
from calipers.tasks.carotid_wall.fine_lumens import with_fine_lumens
from calipers.tasks.carotid_wall.following import Follower, prepared_volume
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.growing import follow_tree, unfollowed_mm
from calipers.tasks.carotid_wall.inferer import CarotidInferer
from calipers.tasks.carotid_wall.localization import find_carotids, has_dark_blood
from calipers.tasks.carotid_wall.lumen_map import THREADS, LumenMap
from calipers.tasks.carotid_wall.measuring import measure_carotid, name_sides
from calipers.tasks.carotid_wall.morphometry import Carotid
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.tasks.carotid_wall.settings import Settings
from calipers.tasks.carotid_wall.stenosis import Sampling, Stenosis
from calipers.tasks.carotid_wall.visibility import blood_greyness, with_visibility
from calipers.transforms.cross_sections import AxialVolume
from calipers.transforms.vessel_branches import THICK_STEP_MM, Chains, group_by_side, mean_x
from calipers.transforms.vessel_sections import Section
from calipers.transforms.vessel_sections_monai import NestedContourLabelsd
from calipers.transforms.vessel_tree import MAIN_BRANCH_MM

if TYPE_CHECKING:
    from calipers.runtime.model import Model

GREYEST_BLOOD = 0.5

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
    carotids = _measure(frame, volume, arteries, other_x, with_twigs=False)
    carotids = {side: _unless_fork_missed(carotid, lumens, frame) for side, carotid in carotids.items()}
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
    lumens = cache(partial(LumenMap, volume, model.predict, model.inferer.locator))
    size = image.pixels.shape[::-1]
    chains: Chains = []
    missed = []
    for seed in seeds:
        name = f"the seed ({', '.join(f'{index:g}' for index in seed)})"
        if not all(-0.5 <= index <= count - 0.5 for index, count in zip(seed, size, strict=True)):
            raise CalipersError(f"{name} lies outside the scan, whose columns, rows and slices number {size}")
        (slice_index,), (place,) = frame.from_voxels([seed])
        # On thick slices a branch can be reached only through the locator's findings.
        is_thick = frame.spacing_mm[0] >= THICK_STEP_MM
        followed = (
            follow_tree(follower, lumens(), slice_index, place) if is_thick else follower.follow(slice_index, place)
        )
        followed = followed if followed and has_dark_blood(followed, volume) else []
        chains += [chain for chain in followed if not _repeats(chain, chains)]
        missed += [] if followed else [f"there is no artery at {name}"]
    if not chains:
        return CarotidResult.of(frame, {}, [*missed, *filter(None, [scale_doubt(frame)])])
    arteries = group_by_side(chains, settings.least_apart_mm)
    other_x = lumens().other_carotid_x(mean_x(chains), settings) if len(arteries) == 1 else None
    carotids = _measure(frame, volume, arteries, other_x, with_twigs=True)
    return CarotidResult.of(frame, carotids, model_doubts(carotids, frame, settings) + missed)


def _measure(
    frame: AxialFrame, volume: AxialVolume, arteries: list[Chains], other_x: float | None, *, with_twigs: bool
) -> dict[str, Carotid]:
    """The external's own branches help to name it, and are otherwise no part of a carotid."""
    sampling = Sampling(frame.spacing_mm[0], max(frame.spacing_mm[1:]), float(volume.extent_mm[0]))
    carotids = {}
    arteries = [with_fine_lumens(with_visibility(chains, volume), volume) for chains in arteries]
    for side, branches in name_sides(frame, arteries, other_x).items():
        carotid = measure_carotid([branch for branch in branches if with_twigs or branch.name != "twig"], sampling)
        if blood_greyness(carotid.sections, volume) > GREYEST_BLOOD:
            carotid = replace(carotid, stenosis=Stenosis(withheld=GREY_BLOOD))
        carotids[side] = carotid
    return carotids


def _unless_fork_missed(carotid: Carotid, lumens: LumenMap, frame: AxialFrame) -> Carotid:
    """A vessel with no fork may have been followed into the external, whose narrowing is no stenosis."""
    branches = [measured.branch for measured in carotid.branches]
    if branches[0].name != "undivided":
        return carotid
    beside_mm = unfollowed_mm(lumens, [branch.sections for branch in branches], frame.spacing_mm[0])
    return replace(carotid, stenosis=Stenosis(withheld=MISSED_FORK)) if beside_mm >= MAIN_BRANCH_MM else carotid


def _repeats(chain: list[Section], chains: Chains) -> bool:
    """Whether an earlier seed has already led to this stretch of vessel."""
    middle = chain[len(chain) // 2]
    return any(other.slice == middle.slice and other.shares_lumen_with(middle) for known in chains for other in known)


PIPELINE = Pipeline(run, Settings, CarotidInferer, NestedContourLabelsd, calls_at_once=THREADS)
