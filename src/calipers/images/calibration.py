"""Pixel size in millimetres, and where it came from.

Pixel coordinates are (x, y): x right, y down, zero at the centre of the first pixel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from calipers.errors import CalipersError

Spacing = tuple[float, float]

REGION_SOURCE = "ultrasound region"
# A fitted outline may poke a little way out of the region that shows its anatomy.
_SHARE_INSIDE_REGION = 0.8
_SAME_SCALE_TOLERANCE = 1e-3
_PRINT_DPI = (72, 96, 300)


@dataclass(frozen=True)
class Calibration:
    """A pixel's (width, height) in mm, or None. `source` says where it came from, or why there is none."""

    spacing_mm: Spacing | None
    source: str

    @classmethod
    def unknown(cls, why: str = "") -> Calibration:
        return cls(None, f"none: {why}" if why else "none")


@dataclass(frozen=True)
class Region:
    """A 2D ultrasound picture on a scanner's screen: its inclusive pixel bounds and its scale."""

    min_x: int
    min_y: int
    max_x: int
    max_y: int
    spacing_mm: Spacing

    def share_inside(self, points_xy: np.ndarray) -> float:
        low, high = (self.min_x - 0.5, self.min_y - 0.5), (self.max_x + 0.5, self.max_y + 0.5)
        return float(((points_xy >= low) & (points_xy <= high)).all(axis=1).mean())


def as_spacing(spacing_mm: ArrayLike) -> Spacing:
    """Check a pixel size given as one number or as (x, y)."""
    try:
        values = np.asarray(spacing_mm, dtype=float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.size not in (1, 2) or not (np.isfinite(values) & (values > 0)).all():
        raise CalipersError(f"the pixel size must be one or two (x, y) positive numbers of mm, not {spacing_mm!r}")
    return float(values[0]), float(values[-1])


def same_scale(first: Spacing, second: Spacing) -> bool:
    return all(abs(a - b) <= _SAME_SCALE_TOLERANCE * b for a, b in zip(first, second, strict=True))


def shared_calibration(regions: Sequence[Region]) -> Calibration:
    """The scale that all the regions have, if they agree."""
    if all(same_scale(region.spacing_mm, regions[0].spacing_mm) for region in regions):
        return Calibration(regions[0].spacing_mm, REGION_SOURCE)
    return Calibration.unknown("the ultrasound regions have different scales")


def calibration_in_regions(regions: Sequence[Region], points_xy: ArrayLike) -> Calibration:
    """The scale of the region that holds an outline. Ambiguity gives no scale."""
    points = np.asarray(points_xy, dtype=float).reshape(-1, 2)
    if not len(points):
        return shared_calibration(regions)
    shares = [region.share_inside(points) for region in regions]
    if max(shares) < _SHARE_INSIDE_REGION:
        return Calibration.unknown("the anatomy does not lie in one calibrated ultrasound region")
    return shared_calibration([region for region, share in zip(regions, shares, strict=True) if share == max(shares)])


def calibration_of_grid(affine: np.ndarray, frame_count: int) -> Calibration:
    """The pixel size in a header's affine, unless a library filled it in."""
    x, y = np.linalg.norm(affine[:3, :2], axis=0).tolist()
    # Libraries write 1.0 when they know no better. A scan that really has 1 mm voxels also has a position.
    placed = frame_count > 1 and (affine[:3, 3].any() or np.count_nonzero(affine[:3, :3]) > 3)
    if np.allclose((x, y), 1.0, atol=1e-6) and not placed:
        return Calibration.unknown("the header's pixel size of 1.0 is a default")
    if is_print_resolution((x, y)) and not placed:
        return Calibration.unknown("the header's pixel size is a print resolution")
    return Calibration((x, y), "header")


def is_print_resolution(spacing_mm: Spacing) -> bool:
    return any(np.allclose(spacing_mm, 25.4 / dpi, rtol=1e-4) for dpi in _PRINT_DPI)
