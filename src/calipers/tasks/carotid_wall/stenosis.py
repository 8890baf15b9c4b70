"""A carotid's stenosis as NASCET defines it, or the reason why no figure would be right.

The reference is the internal carotid beyond the disease, where its sides are parallel (Barnett et al. 1991,
doi:10.1056/NEJM199108153250701). Beyond a near-occlusion that stretch collapses, and the ratio would read low.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from calipers.tasks.carotid_wall.calibre import Calibre
from calipers.transforms.vessel_tree import SHORTEST_BRANCH_MM, Branch

NEAR_OCCLUSION, OCCLUSION = "near-occlusion", "occlusion"
THICKEST_SLICE_MM = 2.5
COARSEST_PIXEL_MM = 1.0
SHORTEST_VESSEL_MM = 10.0
ENDS_EARLY_MM = 8.0
FORK_MM = 10.0  # Within this of the fork, the common carotid holds the lumens of both branches.
AGREEMENT_PERCENT = 5.0
VAGUEST_MM, BESIDE_MM = 2.0, 3.0  # Where a wall fades, the network may draw only part of the vessel.
# Each of these is a width, as a share of the vessel's below the disease. A healthy internal has about 0.7.
TIGHT, COLLAPSED, SMALL, STEPPED = 0.35, 0.5, 0.65, 0.8
# With pixels over this share of the reference, a lumen under this many of them could be 5 points either way.
# The second holds for a mask, which has no part pixels.
FEWEST_PIXELS = ((0.105, 1.2), (0.13, 2.6))


@dataclass(frozen=True)
class Stenosis:
    """The figures are None if `withheld` says why.

    Attributes:
        finding: "near-occlusion" or "occlusion", if there is one.
        doubt: Why a figure that is given may be of the wrong vessel.
        reference_mm2: By a branch's name, the lumen area that its sections are compared with.
    """

    nascet_percent: float | None = None
    area_percent: float | None = None
    finding: str | None = None
    withheld: str = ""
    doubt: str = ""
    reference_mm2: dict[str, float] = field(default_factory=dict)


class Sampling(NamedTuple):
    """The scan's grid. `top_mm` is the height of its last slice; None for a mask, which may stop anywhere."""

    slice_mm: float
    pixel_mm: float
    top_mm: float | None = None

    @property
    def is_mask(self) -> bool:
        return self.top_mm is None


class _Tree(NamedTuple):
    """`path` is the common and the internal, and `distal` the internal alone. With no fork, both are the vessel."""

    path: Calibre
    distal: Calibre
    common: Calibre | None
    external: Calibre | None

    @property
    def below_mm(self) -> float:
        """The vessel's width below the disease."""
        if self.common:
            return _trunk(self.common).usual_mm
        return float(np.percentile(self.path.diameter_mm[: self.path.diameter_mm.argmin() + 1], 85))


def judge_stenosis(branches: list[Branch], sampling: Sampling) -> Stenosis:
    """Where either branch could be the internal, a figure is given only if it holds for both."""
    stenosis = _judge(branches, sampling, "internal", "external")
    if all(branch.sure for branch in branches):
        return stenosis
    other = _judge(branches, sampling, "external", "internal")
    figures = stenosis.nascet_percent, other.nascet_percent
    if stenosis.withheld and stenosis.finding == other.finding:
        return stenosis
    if figures[0] is None or figures[1] is None or abs(figures[0] - figures[1]) > AGREEMENT_PERCENT:
        return Stenosis(withheld="its branches lie side by side, and either could be the internal")
    return stenosis


def _judge(branches: list[Branch], sampling: Sampling, internal: str, external: str) -> Stenosis:
    def calibre(*names: str) -> Calibre | None:
        named = [branch for branch in branches if branch.name in names]
        return Calibre.of(named, sampling.slice_mm, sampling.pixel_mm) if named else None

    path, distal = calibre("undivided", "common", internal), calibre("undivided", internal)
    assert path and distal
    tree = _Tree(path, distal, calibre("common"), calibre(external))
    return _closed(tree, sampling) or _unmeasurable(tree, sampling) or _against_reference(tree, sampling)


def _closed(tree: _Tree, sampling: Sampling) -> Stenosis | None:
    """An occlusion, or a vessel that ends where one may begin."""
    path = tree.path
    open_heights = path.height_mm[path.diameter_mm > 0]
    if not len(open_heights) or max(path.height_mm[-1] - open_heights[-1], open_heights[0] - path.height_mm[0]) > 0:
        return Stenosis(finding=OCCLUSION, withheld="it is occluded")
    tops = [sampling.top_mm or 0, tree.external.height_mm[-1] if tree.external else 0]
    if max(tops) - path.height_mm[-1] < max(ENDS_EARLY_MM, sampling.slice_mm + 1):
        return None
    last = path[path.height_mm > path.height_mm[-1] - SHORTEST_BRANCH_MM]
    if last.diameter_mm.min() <= TIGHT * tree.below_mm and sampling.slice_mm <= THICKEST_SLICE_MM:
        return Stenosis(finding=OCCLUSION, withheld="it narrows to nothing: it is occluded, or too fine to see")
    if not sampling.is_mask or np.ptp(tree.distal.height_mm) < 2 * SHORTEST_VESSEL_MM:
        return Stenosis(withheld="it ends inside the scan, where it was lost or is occluded")
    return None


def _unmeasurable(tree: _Tree, sampling: Sampling) -> Stenosis | None:
    path = tree.path
    traced = path[path.traced]
    steps_mm = np.diff(traced.height_mm)
    if sampling.slice_mm > THICKEST_SLICE_MM:
        return Stenosis(withheld=f"slices {sampling.slice_mm:.2g} mm apart are too thick to show one")
    if sampling.pixel_mm > COARSEST_PIXEL_MM:
        return Stenosis(withheld=f"pixels of {sampling.pixel_mm:.2g} mm are too coarse to show one")
    if len(path) * sampling.slice_mm < SHORTEST_VESSEL_MM:
        return Stenosis(withheld="too little of it is in view")
    if tree.external and not tree.common:
        return Stenosis(withheld="the bifurcation is not in view")
    if steps_mm.max(initial=0) > THICKEST_SLICE_MM + 1e-6:
        gap = int(steps_mm.argmax())
        is_tight = traced.diameter_mm[gap : gap + 2].min() <= TIGHT * tree.below_mm
        why = f"its lumen is not outlined for {steps_mm[gap] - sampling.slice_mm:.2g} mm"
        return Stenosis(finding=NEAR_OCCLUSION if is_tight else None, withheld=why)
    return None


def _against_reference(tree: _Tree, sampling: Sampling) -> Stenosis:
    path, stretch = tree.path, tree.distal.last_parallel(sampling.slice_mm)
    if stretch is None:
        return Stenosis(withheld="no stretch with parallel sides is in view to compare with")
    reference, narrowest = tree.distal[stretch], int(path.diameter_mm.argmin())
    narrowest_mm, reference_mm = float(path.diameter_mm[narrowest]), reference.usual_mm
    finding = None if narrowest_mm else NEAR_OCCLUSION
    if _is_collapsed(tree, narrowest_mm, reference_mm):
        return Stenosis(finding=NEAR_OCCLUSION, withheld="it has collapsed beyond a near-occlusion")
    if why := _unsound(tree, stretch) or _unresolved(path, narrowest, reference_mm, sampling):
        return Stenosis(finding=finding, withheld=why)
    narrowest_mm = narrowest_mm or sampling.pixel_mm / 2
    nascet_percent = 100 * max(1 - narrowest_mm / reference_mm, 0)
    stenosis = replace(_by_area(tree, reference), nascet_percent=nascet_percent, finding=finding)
    if tree.external or reference_mm >= STEPPED * tree.below_mm:
        return stenosis
    why = "it narrows as it would beyond a fork, so a fork may have been missed or the internal may be occluded"
    return replace(stenosis, doubt=why) if nascet_percent >= 25 else Stenosis(withheld=why)


def _is_collapsed(tree: _Tree, narrowest_mm: float, reference_mm: float) -> bool:
    """A tight stenosis, and beyond it a vessel that is small for its trunk or beside its external."""
    is_tight = narrowest_mm <= min(TIGHT * tree.below_mm, 0.7 * reference_mm)
    is_outgrown = not tree.external or reference_mm < 0.95 * tree.external.usual_mm
    return is_tight and reference_mm < (SMALL if is_outgrown else COLLAPSED) * tree.below_mm


def _unsound(tree: _Tree, stretch: slice) -> str:
    """Why the parallel stretch may be part of the disease."""
    reference, before, beyond = tree.distal[stretch], tree.distal[: stretch.start], tree.distal[stretch.stop :]
    why = "it is narrow as far as it is in view, so there is no sound reference"
    if tree.common and tree.external:
        least = (COLLAPSED + SMALL) / 2 if reference.usual_mm < tree.external.usual_mm else COLLAPSED
        if reference.usual_mm < least * tree.below_mm:
            return why
    if len(beyond) > 1 and np.sort(beyond.diameter_mm)[-2] > 1.1 * reference.usual_mm:
        return why
    if len(before) > 1:
        wide = before[before.diameter_mm >= np.percentile(before.diameter_mm, 75)]
        lost_mm = (wide.usual_mm - reference.usual_mm) / 2
        thickened_mm = np.median(reference.wall_mm) - np.median(wide.wall_mm)
        if lost_mm > 0.03 * reference.usual_mm and thickened_mm > 0.6 * lost_mm:
            return why  # A bulb tapers with an even wall. Here the wall has taken the lumen's place.
    return ""


def _unresolved(path: Calibre, narrowest: int, reference_mm: float, sampling: Sampling) -> str:
    """Why the narrowest section may not be the narrowest place."""
    share = path.diameter_mm[narrowest] / reference_mm
    if share > 0.85:
        return ""
    if narrowest in (0, len(path) - 1):
        return "its narrowest place is where the view ends"
    if path.doubt_mm[abs(path.height_mm - path.height_mm[narrowest]) <= BESIDE_MM].max() > VAGUEST_MM:
        return "its outline is vague at the narrowest place"
    pixel_share = sampling.pixel_mm / reference_mm
    limits = FEWEST_PIXELS[: 2 if sampling.is_mask else 1]
    if any(pixel_share > coarse and share < count * pixel_share for coarse, count in limits):
        return f"it is over {100 * (1 - share - pixel_share / 2):.0f}%, and its lumen is too few pixels wide to measure"
    neighbours = path.diameter_mm[[narrowest - 1, narrowest + 1]].mean() / reference_mm
    if sampling.slice_mm > 1.2 and neighbours - share > 0.17:
        return f"it is too short for slices {sampling.slice_mm:.2g} mm apart"
    return ""


def _by_area(tree: _Tree, reference: Calibre) -> Stenosis:
    """The common carotid is compared with its own usual area, so that a narrowing there shows in this figure."""
    distal_mm2 = float(np.median(reference.area_mm2))
    common_mm2 = max(float(np.median(_trunk(tree.common).area_mm2)), distal_mm2) if tree.common else distal_mm2
    shares = [tree.distal.area_mm2.min() / distal_mm2, tree.common.area_mm2.min() / common_mm2 if tree.common else 1]
    references = {"undivided": distal_mm2, "internal": distal_mm2, "common": common_mm2}
    return Stenosis(area_percent=100 * max(1 - float(min(shares)), 0), reference_mm2=references)


def _trunk(common: Calibre) -> Calibre:
    """The common carotid clear of its fork or, if none of it is, its lowest section."""
    return common[common.height_mm <= max(common.height_mm[-1] - FORK_MM, common.height_mm[0])]
