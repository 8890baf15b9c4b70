"""Areas, thickness, wall index, wall volume and stenosis from a carotid's contours.

Slices cut a leaning vessel obliquely, which would inflate its areas and its thickness. So each section is first
projected onto the plane perpendicular to the vessel's course.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calipers.transforms.vessel_branches import Branch
from calipers.transforms.vessel_sections import RAYS, Section

COURSE_WINDOW_MM = 5.0  # The course at a slice is judged over this distance to each side.
MAIN_BRANCHES = ("undivided", "common", "internal")


@dataclass(frozen=True, eq=False)
class BranchMeasurements:
    """One value for each of the branch's sections.

    Attributes:
        thickness_mm: (sections, rays): from each point of the outer contour to the nearest of the lumen's.
        tilt_deg: The angle between the vessel and the slices' normal.
        length_mm: The length of vessel that each slice holds.
    """

    branch: Branch
    lumen_area_mm2: np.ndarray
    wall_area_mm2: np.ndarray
    thickness_mm: np.ndarray
    tilt_deg: np.ndarray
    length_mm: np.ndarray

    @property
    def nwi(self) -> np.ndarray:
        """The normalised wall index: wall / (lumen + wall)."""
        return self.wall_area_mm2 / (self.wall_area_mm2 + self.lumen_area_mm2)

    @property
    def stenosis_percent(self) -> np.ndarray:
        """The loss of lumen area against the median of this branch's thinner-walled half."""
        thickest = self.thickness_mm.max(axis=1)
        healthy = np.median(self.lumen_area_mm2[thickest <= np.median(thickest)])
        return 100 * np.maximum(1 - self.lumen_area_mm2 / healthy, 0)


def measure_branch(branch: Branch, slice_mm: float) -> BranchMeasurements:
    centres = np.array([section.centre for section in branch.sections])
    lumen = np.array([section.lumen for section in branch.sections])
    outer = np.array([section.outer for section in branch.sections])
    centroids = centres + 2 / 3 * (outer**3 * RAYS).mean(axis=1) / (outer**2).mean(axis=1)
    slope = _course_slope(centroids, slice_mm)[:, None]
    secant = np.hypot(1, abs(slope))
    rays = RAYS - (RAYS * slope.conj()).real * slope / (secant * (secant + 1))
    lumen_area, outer_area = (np.pi * (radii**2 / secant).mean(axis=1) for radii in (lumen, outer))
    return BranchMeasurements(
        branch,
        lumen_area,
        outer_area - lumen_area,
        np.array([distances_to_contour(*contours) for contours in zip(outer * rays, lumen * rays, strict=True)]),
        np.degrees(np.arctan(abs(slope[:, 0]))),
        slice_mm * secant[:, 0],
    )


def _course_slope(centroids: np.ndarray, slice_mm: float) -> np.ndarray:
    """Sideways travel per millimetre. A median, because a centroid also jumps where a vessel forks."""
    lag, reach = max(round(2 / slice_mm), 1), max(round(COURSE_WINDOW_MM / slice_mm), 1)
    if len(centroids) <= lag:
        return np.zeros(len(centroids), complex)
    slopes = np.pad((centroids[lag:] - centroids[:-lag]) / (lag * slice_mm), (lag // 2, lag - lag // 2), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(slopes, reach, "symmetric"), 2 * reach + 1)
    return np.median(windows.real, axis=1) + 1j * np.median(windows.imag, axis=1)


def distances_to_contour(points: np.ndarray, contour: np.ndarray) -> np.ndarray:
    """From each point, x + iy, to the nearest place on a closed polygon."""
    edges = np.roll(contour, -1) - contour
    x, y = points.real[:, None] - contour.real, points.imag[:, None] - contour.imag
    along = ((x * edges.real + y * edges.imag) / (abs(edges) ** 2 + 1e-12)).clip(0, 1)
    return np.sqrt(((x - along * edges.real) ** 2 + (y - along * edges.imag) ** 2).min(axis=1))


@dataclass(frozen=True, eq=False)
class Carotid:
    """One side's artery. Its figures cover all of its branches, but for stenosis, which leaves out the external."""

    branches: list[BranchMeasurements]

    @classmethod
    def measure(cls, branches: list[Branch], slice_mm: float) -> Carotid:
        return cls([measure_branch(branch, slice_mm) for branch in branches])

    def _joined(self, name: str) -> np.ndarray:
        return np.concatenate([getattr(branch, name) for branch in self.branches])

    @property
    def sections(self) -> list[Section]:
        return [section for measured in self.branches for section in measured.branch.sections]

    @property
    def main_branches(self) -> list[BranchMeasurements]:
        return [measured for measured in self.branches if measured.branch.name in MAIN_BRANCHES]

    @property
    def wall_volume_mm3(self) -> float:
        return float(self._joined("wall_area_mm2") @ self._joined("length_mm"))

    @property
    def mean_thickness_mm(self) -> float:
        return float(self._joined("thickness_mm").mean())

    @property
    def max_thickness_mm(self) -> float:
        return float(self._joined("thickness_mm").max())

    @property
    def mean_nwi(self) -> float:
        return float(self._joined("nwi").mean())

    @property
    def mean_lumen_area_mm2(self) -> float:
        return float(self._joined("lumen_area_mm2").mean())

    @property
    def mean_wall_area_mm2(self) -> float:
        return float(self._joined("wall_area_mm2").mean())

    @property
    def stenosis_percent(self) -> float:
        return max(float(measured.stenosis_percent.max()) for measured in self.main_branches)

    @property
    def length_mm(self) -> float:
        """Along the common and the internal carotid."""
        return sum(float(measured.length_mm.sum()) for measured in self.main_branches)
