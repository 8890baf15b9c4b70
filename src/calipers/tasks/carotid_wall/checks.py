"""Reasons for a person to look at a result."""

from __future__ import annotations

import numpy as np

from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.morphometry import SEEN_FOR_VOLUME, Carotid
from calipers.tasks.carotid_wall.settings import Settings
from calipers.tasks.carotid_wall.stenosis import OCCLUSION
from calipers.transforms.vessel_branches import mean_doubt_mm
from calipers.transforms.vessel_tree import SHORTEST_BRANCH_MM

SIMULATION_ONLY = "the model has seen only simulated arteries, so its contours are a starting point for annotation"
UNPROVEN = "the model has not passed on held-out patients"
GREY_BLOOD = "its blood is not dark, so slow flow may be counted as wall"
MISSED_FORK = "something like an artery runs beside it, so a fork may have been missed"
COARSE_PIXEL_MM = 1.0
USUAL_PIXEL_MM = (0.15, 1.2)
NARROW_SCAN_MM = 50
STEEP_DEG = 45
LONGEST_UNDIVIDED_MM = 70.0  # A scan of the neck that holds more of a carotid nearly always holds its fork.
NOTABLE_MM = 2.0  # A fault over a shorter stretch hardly moves a side's figures.


def model_doubts(carotids: dict[str, Carotid], frame: AxialFrame, settings: Settings) -> list[str]:
    """Every doubt about contours that a network drew."""
    doubts = [SIMULATION_ONLY if settings.simulation_only else "" if settings.passed_on_patients else UNPROVEN]
    if max(frame.spacing_mm[1:]) > COARSE_PIXEL_MM:
        doubts.append(f"pixels of {max(frame.spacing_mm[1:]):.2g} mm are wider than a healthy wall")
    reached = {side: len({section.slice for section in carotid.sections}) for side, carotid in carotids.items()}
    for side, carotid in carotids.items():
        if carotid.wall_seen_percent < 100 * SEEN_FOR_VOLUME:
            doubts.append(
                f"the {side} wall is seen in {carotid.wall_seen_percent:.0f}% of sections; the rest is left out"
            )
        elif mean_doubt_mm([carotid.sections]) > settings.most_doubt_mm:
            doubts.append(f"the {side} outer wall is hard to see")
        if reached[side] < 0.7 * max(reached.values()) or reached[side] < 0.3 * len(frame.volume.voxels):
            doubts.append(f"the {side} artery was followed through only part of the scan")
        if carotid.branches[0].branch.name == "undivided" and carotid.length_mm > LONGEST_UNDIVIDED_MM:
            doubts.append(f"no {side} fork was seen in {carotid.length_mm:.0f} mm, so one may have been missed")
    return doubts + geometry_doubts(carotids, frame)


def scale_doubt(frame: AxialFrame) -> str:
    """Why the scan's spacing may have hidden its arteries, which are known by their size; empty if it is likely."""
    if not frame.calibrated:
        why = frame.image.calibration.source
        return f"the scan's spacing is unknown ({why}), and the search depends on it: give it with --spacing"
    pixel_mm, width_mm = max(frame.spacing_mm[1:]), frame.volume.extent_mm[1:].max()
    if not USUAL_PIXEL_MM[0] <= pixel_mm <= USUAL_PIXEL_MM[1] or width_mm < NARROW_SCAN_MM:
        return f"a spacing of {pixel_mm:.3g} mm makes the scan {width_mm:.0f} mm wide: check it and its units"
    return ""


def geometry_doubts(carotids: dict[str, Carotid], frame: AxialFrame) -> list[str]:
    """The doubts that hold whoever drew the contours."""
    doubts = []
    if not frame.image.oriented:
        doubts.append("the image has no orientation, so its slices were taken as axial, with the left on the right")
    if frame.calibrated and frame.image.slice_spacing_mm is None:
        doubts.append("the slices' spacing is unknown, and was taken to equal the pixel size")
    volume = frame.volume
    for side, carotid in carotids.items():
        outlines = np.array([section.outer_points for section in carotid.sections])
        faults = {
            "has no contours of its own in {} slices, which were interpolated": [
                section.interpolated for section in carotid.sections
            ],
            "crosses the edge of the scan in {} slices": ~volume.inside(outlines).all(axis=1),
            "runs nearly along the slices in {} of them": [
                tilt > STEEP_DEG for measured in carotid.branches for tilt in measured.tilt_deg
            ],
        }
        doubts += [
            f"the {side} artery {text.format(sum(flags))}"
            for text, flags in faults.items()
            if sum(flags) * frame.spacing_mm[0] >= NOTABLE_MM
        ]
        # A branch that parts and rejoins for a slice or two, as at many bifurcations, is not worth a mention.
        names = [each.branch.name for each in carotid.branches if each.length_mm.sum() >= SHORTEST_BRANCH_MM]
        names = [name for name in names if name != "twig"]
        if "other" in names or len(set(names)) < len(names):
            doubts.append(f"the {side} artery is in pieces, or has more than two branches")
        if not all(each.branch.sure for each in carotid.branches):
            doubts.append(f"the {side} internal and external carotids may be swapped")
        doubts += _stenosis_doubts(side, carotid)
    return doubts


def _stenosis_doubts(side: str, carotid: Carotid) -> list[str]:
    stenosis = carotid.stenosis
    return [
        f"the {side} artery has {'an' if stenosis.finding == OCCLUSION else 'a'} {stenosis.finding}"
        if stenosis.finding
        else "",
        f"no stenosis is given for the {side} artery: {stenosis.withheld}" if stenosis.withheld else "",
        f"the {side} stenosis is uncertain: {stenosis.doubt}" if stenosis.doubt else "",
    ]
