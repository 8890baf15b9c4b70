"""Pixel size in millimetres, and where it came from.

Pixel coordinates are (x, y): x right, y down, zero at the centre of the first pixel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calipers.errors import CalipersError

Spacing = tuple[float, float]

REGION_SOURCE = "ultrasound region"
# A fitted outline may poke a little way out of the region that shows its anatomy.
_SHARE_INSIDE_REGION = 0.8
_SAME_SCALE_TOLERANCE = 1e-3
_SQUARE_TOLERANCE = 0.005
_USUAL_DPI = np.array(
    [1, 72, 75, 90, 96, 100, 110, 120, 144, 150, 168, 180, 192, 200, 220, 240, 288, 300, 330, 350, 360, 400, 600, 1200]
)
# Formats round a resolution to whole dots a metre (PNG, BMP) or a centimetre (JPEG), and headers to a few decimals.
_STORED_PRINT_SIZES_MM = np.concatenate(
    [
        25.4 / _USUAL_DPI,
        1000 / np.floor(_USUAL_DPI / 0.0254),
        1000 / np.ceil(_USUAL_DPI / 0.0254),
        10 / np.round(np.array([72, 96, 150, 300, 600]) / 2.54),
    ]
)
_ROUNDED_PRINT_SIZES_MM = [np.round(_STORED_PRINT_SIZES_MM, decimals) for decimals in (5, 6, 7, 15)]
_WHOLE_DPI = np.arange(50, 2401)
# An unusual resolution is known only by its full precision. Multiples of 127 give round sizes, such as 0.1 and 0.2.
_EXACT_PRINT_SIZES_MM = 25.4 / _WHOLE_DPI[_WHOLE_DPI % 127 > 0]
_PRINT_SIZES_MM = np.concatenate([np.round(25.4 / _USUAL_DPI, 4), *_ROUNDED_PRINT_SIZES_MM, _EXACT_PRINT_SIZES_MM])
_PRINT_TOLERANCE = 2e-7  # a float32's rounding; any wider would catch scanners' own sizes


class SingleSize(NamedTuple):
    """A pixel size that a table gives as one number, and so says nothing of the pixel's shape."""

    x_mm: float
    y_mm: float


@dataclass(frozen=True)
class Calibration:
    """A pixel's size.

    Attributes:
        spacing_mm: Its (width, height), or None.
        source: Where that came from, or why there is none.
        doubt: Why a person should review whatever is measured with it.
    """

    spacing_mm: Spacing | None
    source: str
    doubt: str = ""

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


def filled_in(spacing: Spacing) -> str:
    """Why a header's pixel size looks like a library's and not a scanner's; empty if it does not."""
    if np.allclose(spacing, 1.0, atol=1e-6):
        return "the header's pixel size of 1.0 is a default"
    if all(np.abs(_PRINT_SIZES_MM / size - 1).min() < _PRINT_TOLERANCE for size in spacing):
        return f"the header's pixel size of {spacing[0]:.4g} is a print resolution ({25.4 / spacing[0]:.0f} DPI)"
    return ""


def given_calibration(spacing_mm: ArrayLike, source: str, pixel_aspect: float) -> Calibration:
    """A user's pixel size. One number for pixels that are not square is their height, which players keep."""
    x_mm, y_mm = as_spacing(spacing_mm)
    is_single = np.size(spacing_mm) == 1 or isinstance(spacing_mm, SingleSize)
    if not is_single or abs(pixel_aspect - 1) < _SQUARE_TOLERANCE:
        return Calibration((x_mm, y_mm), source)
    x_mm = y_mm * pixel_aspect
    doubt = (
        f"the file's pixels are not square (aspect ratio {pixel_aspect:.3g}), so the one pixel size was taken as "
        f"{x_mm:.4g} wide and {y_mm:.4g} high: give both to confirm it"
    )
    return Calibration((x_mm, y_mm), source, doubt)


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


def calibration_of_grid(affine: np.ndarray, frame_count: int, unit_mm: Spacing = (1.0, 1.0)) -> Calibration:
    """The pixel size in a header's affine, unless a library filled it in. `unit_mm` is its unit along x and y."""
    x, y = np.linalg.norm(affine[:3, :2], axis=0).tolist()
    spacing_mm = x * unit_mm[0], y * unit_mm[1]
    # A scan whose voxels really have a size that libraries fill in also has a position.
    placed = frame_count > 1 and (affine[:3, 3].any() or np.count_nonzero(affine[:3, :3]) > 3)
    if not placed and (why := filled_in((x, y)) or filled_in(spacing_mm)):
        return Calibration.unknown(why)
    return Calibration(spacing_mm, "header")
