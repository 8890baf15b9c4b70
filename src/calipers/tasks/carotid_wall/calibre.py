"""A lumen's width along a vessel, and where its sides run parallel. Neither depends on the wall."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from calipers.tasks.carotid_wall.course import across_course
from calipers.transforms.vessel_sections import RAYS
from calipers.transforms.vessel_tree import Branch

PARALLEL_MM = 5.0
PARALLEL_SHARE = 0.05  # Sides are parallel where the width changes by less than this over that length.
LONGEST_REFERENCE_MM = 12.0
_FLAT_PIXELS = (0.45, 0.9)  # Pixels alone flatten a round lumen by the first of these, and never by the second.


@dataclass(frozen=True, eq=False)
class Calibre:
    """One value for each section of some branches, from foot to head.

    Attributes:
        diameter_mm: Across the lumen's narrower axis, as in the angiographic view that shows a stenosis best.
        wall_mm: The mean thickness. It can disqualify a reference, and never moves a figure.
        traced: False where the section was interpolated.
        doubt_mm: How vague the network's contour is. It is 0 for a person's.
    """

    height_mm: np.ndarray
    diameter_mm: np.ndarray
    area_mm2: np.ndarray
    wall_mm: np.ndarray
    traced: np.ndarray
    doubt_mm: np.ndarray

    @classmethod
    def of(cls, branches: list[Branch], slice_mm: float, pixel_mm: float) -> Calibre:
        rows = [_columns(branch, slice_mm, pixel_mm) for branch in sorted(branches, key=lambda b: b.sections[0].slice)]
        return cls(*(np.concatenate(column) for column in zip(*rows, strict=True)))

    def __len__(self) -> int:
        return len(self.height_mm)

    def __getitem__(self, chosen: slice | np.ndarray) -> Calibre:
        return Calibre(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def usual_mm(self) -> float:
        return float(np.median(self.diameter_mm))

    def last_parallel(self, slice_mm: float) -> slice | None:
        """The highest stretch whose sides are parallel."""
        count = max(round(PARALLEL_MM / slice_mm), 2) + 1
        for stop in range(len(self), count - 1, -1):
            widths = self.diameter_mm[stop - count : stop]
            usual = float(np.median(widths))
            along = np.linspace(-0.5, 0.5, count)
            change = (widths * along).sum() / (along**2).sum()
            if usual > 0 and max(abs(change), widths.std()) <= PARALLEL_SHARE * usual:
                start, lowest = stop - count, max(stop - round(LONGEST_REFERENCE_MM / slice_mm), 0)
                while start > lowest and abs(self.diameter_mm[start - 1] - usual) <= PARALLEL_SHARE * usual / 2:
                    start -= 1
                return slice(start, stop)
        return None


def _columns(branch: Branch, slice_mm: float, pixel_mm: float) -> tuple[np.ndarray, ...]:
    sections = branch.sections
    radii = np.array([section.lumen for section in sections])
    _, secant = across_course(np.array([section.centre for section in sections]), slice_mm)
    in_slice_mm2 = np.pi * (radii**2).mean(axis=1)
    # The narrower axis of the ellipse with the lumen's area and second moments. A slice's tilt does not widen it.
    lopsided = abs((radii**4 * RAYS**2).sum(axis=1)) / ((radii**4).sum(axis=1) + 1e-12)
    narrow_mm = 2 * np.sqrt(in_slice_mm2 / np.pi) * ((1 - lopsided) / (1 + lopsided)) ** 0.25
    round_mm = np.maximum(2 * np.sqrt(in_slice_mm2 / secant / np.pi), narrow_mm)
    flatness = np.interp((round_mm - narrow_mm) / pixel_mm, _FLAT_PIXELS, (0, 1))
    return (
        np.array([section.slice * slice_mm for section in sections]),
        round_mm + flatness * (narrow_mm - round_mm),
        np.pi * round_mm**2 / 4,
        np.array([(section.outer - section.lumen).mean() for section in sections]),
        np.array([not section.interpolated for section in sections]),
        np.array([section.doubt_mm for section in sections]),
    )
