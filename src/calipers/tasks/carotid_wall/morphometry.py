"""Areas, thickness, wall index and wall volume from a carotid's contours, each taken across the vessel's course."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calipers.tasks.carotid_wall.course import across_course
from calipers.tasks.carotid_wall.stenosis import Stenosis
from calipers.transforms.vessel_sections import RAYS, Section
from calipers.transforms.vessel_tree import Branch

MAIN_BRANCHES = ("undivided", "common", "internal")
SEEN_AROUND = 0.5  # A section's wall has an area if this share of it is seen.
SEEN_FOR_MEANS, SEEN_FOR_VOLUME = 0.15, 0.8  # The share of a side's sections that must have one.


@dataclass(frozen=True, eq=False)
class BranchMeasurements:
    """One value for each of the branch's sections.

    Attributes:
        thickness_mm: (sections, rays): from each point of the outer contour to the nearest of the lumen's.
        seen: (sections, rays): whether the picture shows that point. Elsewhere the contour is a guess.
        tilt_deg: The angle between the vessel and the slices' normal.
        length_mm: The length of vessel that each slice holds.
    """

    branch: Branch
    lumen_area_mm2: np.ndarray
    wall_area_mm2: np.ndarray
    thickness_mm: np.ndarray
    seen: np.ndarray
    tilt_deg: np.ndarray
    length_mm: np.ndarray

    @property
    def nwi(self) -> np.ndarray:
        """The normalised wall index: wall / (lumen + wall)."""
        return self.wall_area_mm2 / (self.wall_area_mm2 + self.lumen_area_mm2)

    @property
    def has_seen_wall(self) -> np.ndarray:
        return self.seen.mean(axis=1) >= SEEN_AROUND

    @property
    def seen_thickness_mm(self) -> np.ndarray:
        """`thickness_mm`, with NaN where the wall is left out."""
        return np.where(self.seen & self.has_seen_wall[:, None], self.thickness_mm, np.nan)


def measure_branch(branch: Branch, slice_mm: float) -> BranchMeasurements:
    centres = np.array([section.centre for section in branch.sections])
    lumen = np.array([section.lumen for section in branch.sections])
    outer = np.array([section.outer for section in branch.sections])
    centroids = centres + 2 / 3 * (outer**3 * RAYS).mean(axis=1) / (outer**2).mean(axis=1)
    rays, secant = across_course(centroids, slice_mm)
    lumen_area, outer_area = (np.pi * (radii**2).mean(axis=1) / secant for radii in (lumen, outer))
    return BranchMeasurements(
        branch,
        lumen_area,
        outer_area - lumen_area,
        np.array([distances_to_contour(*contours) for contours in zip(outer * rays, lumen * rays, strict=True)]),
        np.array([np.ones(len(RAYS), bool) if section.seen is None else section.seen for section in branch.sections]),
        np.degrees(np.arccos(1 / secant)),
        slice_mm * secant,
    )


def distances_to_contour(points: np.ndarray, contour: np.ndarray) -> np.ndarray:
    """From each point, x + iy, to the nearest place on a closed polygon."""
    edges = np.roll(contour, -1) - contour
    x, y = points.real[:, None] - contour.real, points.imag[:, None] - contour.imag
    along = ((x * edges.real + y * edges.imag) / (abs(edges) ** 2 + 1e-12)).clip(0, 1)
    return np.sqrt(((x - along * edges.real) ** 2 + (y - along * edges.imag) ** 2).min(axis=1))


@dataclass(frozen=True, eq=False)
class Carotid:
    """One side's artery. Its wall's figures cover all of its branches, and are None if too little of it is seen."""

    branches: list[BranchMeasurements]
    stenosis: Stenosis

    def _joined(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(branch, name) for branch in self.branches])

    @cached_property
    def _walled(self) -> np.ndarray:
        return self._joined("has_seen_wall")

    def _wall_mean(self, name: str) -> float | None:
        return float(np.nanmean(self._joined(name)[self._walled])) if self._walled.mean() >= SEEN_FOR_MEANS else None

    @property
    def sections(self) -> list[Section]:
        return [section for measured in self.branches for section in measured.branch.sections]

    @property
    def main_branches(self) -> list[BranchMeasurements]:
        return [measured for measured in self.branches if measured.branch.name in MAIN_BRANCHES]

    @property
    def wall_seen_percent(self) -> float:
        """The share of the sections whose wall is in the figures."""
        return 100 * float(self._walled.mean())

    @property
    def wall_volume_mm3(self) -> float | None:
        """Over the whole length, with the mean area where the wall is not seen."""
        if self._walled.mean() < SEEN_FOR_VOLUME:
            return None
        lengths_mm = self._joined("length_mm")
        return float(np.average(self._joined("wall_area_mm2"), weights=lengths_mm * self._walled) * lengths_mm.sum())

    @property
    def mean_thickness_mm(self) -> float | None:
        return self._wall_mean("seen_thickness_mm")

    @property
    def max_thickness_mm(self) -> float | None:
        return None if self.mean_nwi is None else float(np.nanmax(self._joined("seen_thickness_mm")))

    @property
    def mean_nwi(self) -> float | None:
        return self._wall_mean("nwi")

    @property
    def mean_lumen_area_mm2(self) -> float:
        return float(self._joined("lumen_area_mm2").mean())

    @property
    def mean_wall_area_mm2(self) -> float | None:
        return self._wall_mean("wall_area_mm2")

    @property
    def stenosis_percent(self) -> float | None:
        return self.stenosis.area_percent

    @property
    def nascet_percent(self) -> float | None:
        return self.stenosis.nascet_percent

    @property
    def finding(self) -> str | None:
        return self.stenosis.finding

    @property
    def length_mm(self) -> float:
        """Along the common and the internal carotid."""
        return sum(float(measured.length_mm.sum()) for measured in self.main_branches)
