"""The carotid wall for annotators: a click in a vessel follows it, and an outside click removes it."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import cv2
import numpy as np

from calipers.core.annotation import Annotation, Clicks, Markup, honour_clicks, label_dice
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.runtime.model import Model
from calipers.tasks.carotid_wall.checks import SIMULATION_ONLY
from calipers.tasks.carotid_wall.following import Follower, prepared_volume
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.result import SIDES, CarotidResult
from calipers.transforms.vessel_branches import Chains
from calipers.transforms.vessel_sections import LUMEN, WALL, Section

Spot = tuple[int, complex]  # an axial slice, and a place in it

_JUDGED_WITHIN_MM = 2.0

# Clients send all their clicks each time, and following a vessel is the slow part.
_followed: WeakKeyDictionary[CarotidResult, dict[Spot, Chains]] = WeakKeyDictionary()


def refine(image: Image, model: Model, result: CarotidResult, clicks: Clicks) -> np.ndarray:
    """While the wall is being edited, a click in a lumen still stands for its vessel, and stays lumen.

    A click for the lumen never paints one where the model finds no vessel.
    """
    frame = AxialFrame.of(image)
    inside, outside = (
        [(round(index), complex(place)) for index, place in zip(*frame.from_voxels(points), strict=True)]
        for points in (clicks.inside, clicks.outside)
    )
    vessels = [[measured.branch.sections for measured in carotid.branches] for carotid in result.carotids.values()]
    followed = _followed.setdefault(result, {})
    for spot in inside:
        if not any(_holds(chain, spot) for vessel in vessels for chain in vessel):
            if spot not in followed:
                followed[spot] = Follower(prepared_volume(frame, model), model).follow(*spot)
            vessels.append(followed[spot])
    if clicks.label == LUMEN and inside and not outside and followed.get(inside[-1]) == []:
        raise CalipersError("there is no artery here; if the model has missed one, draw it")
    for spot in outside:
        vessels = [_without(vessel, spot, inside) for vessel in vessels]
    mask = frame.paint([section for vessel in vessels for chain in vessel for section in chain])
    under = mask[tuple(clicks.inside.T[::-1])]
    kept = clicks.inside[under != LUMEN if clicks.label == WALL else under == WALL]
    return honour_clicks(mask, kept, clicks.outside, clicks.label)


def markups(image: Image, result: CarotidResult) -> list[Markup]:
    """For each side, a line across the wall where it is thickest, and the outer contour there."""
    shapes = []
    for side, carotid in result.carotids.items():
        if carotid.mean_nwi is None:
            continue
        measured = max(carotid.branches, key=lambda branch: np.nan_to_num(branch.seen_thickness_mm).max())
        seen_mm = np.nan_to_num(measured.seen_thickness_mm)
        index, ray = np.unravel_index(seen_mm.argmax(), seen_mm.shape)
        section = measured.branch.sections[index]
        across, around = np.array([section.lumen_points[ray], section.outer_points[ray]]), section.outer_points[::3]
        thickness, volume = "thickest wall", ""
        if result.frame.calibrated:
            thickness = f"wall {carotid.max_thickness_mm:.2f} mm"
            volume = "" if carotid.wall_volume_mm3 is None else f", wall {carotid.wall_volume_mm3:.0f} mm3"
        shapes.append(Markup(f"{side} {thickness}", result.frame.to_voxels(section.slice, across)))
        shapes.append(
            Markup(f"{side} NWI {carotid.mean_nwi:.2f}{volume}", result.frame.to_voxels(section.slice, around))
        )
    return shapes


def uncertainty(image: Image, model: Model, result: CarotidResult) -> float:
    """A missing artery counts most, then a short or interpolated one, then an undecided outer wall."""
    sections = result.sections
    if not sections:
        return 2.0 * len(SIDES)
    reach = np.mean([len({section.slice for section in carotid.sections}) for carotid in result.carotids.values()])
    return float(
        2 * (len(SIDES) - len(result.carotids))
        + (1 - reach / len(result.frame.volume.voxels))
        + np.mean([section.interpolated + section.doubt_mm for section in sections])
    )


def dice(image: Image, predicted: np.ndarray, reference: np.ndarray) -> float:
    """Only the surroundings of labelled vessels count, in their axial slices: any other vessel is unknown."""
    frame = AxialFrame.of(image)
    labelled = frame.axial(reference).any(axis=(1, 2))
    predicted, reference = frame.axial(predicted)[labelled], frame.axial(reference)[labelled]
    reach = np.ones([2 * round(_JUDGED_WITHIN_MM / step_mm) + 1 for step_mm in frame.spacing_mm[1:]], np.uint8)
    near = np.array([cv2.dilate(np.ascontiguousarray(plane), reach) > 0 for plane in reference])
    return label_dice(predicted * near, reference)


def _holds(chain: list[Section], spot: Spot) -> bool:
    return any(section.slice == spot[0] and section.beyond(section.outer, spot[1]) <= 0 for section in chain)


def _without(vessel: Chains, spot: Spot, wanted: list[Spot]) -> Chains:
    """The vessel goes whole, unless it was also clicked inside. Then only the branch goes, or the stretch beyond."""
    if not any(_holds(chain, spot) for chain in vessel):
        return vessel
    if not any(_holds(chain, other) for chain in vessel for other in wanted):
        return []
    trimmed = []
    for chain in vessel:
        if _holds(chain, spot):
            ways = {np.sign(other[0] - spot[0]) for other in wanted if _holds(chain, other)}
            chain = [section for section in chain if np.sign(section.slice - spot[0]) in ways - {0} or 0 in ways]
        trimmed.append(chain)
    return trimmed


ANNOTATION = Annotation(
    markups=markups,
    refine=refine,
    clicks_by_frame=False,
    uncertainty=uncertainty,
    dice=dice,
    brush_mm=1.0,
    caution=lambda model: SIMULATION_ONLY if model.settings.simulation_only else "",
)
