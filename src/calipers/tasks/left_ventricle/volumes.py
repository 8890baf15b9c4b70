"""Area, length and Simpson's method of discs, from a cavity's contour or mask."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calipers.errors import CalipersError
from calipers.transforms.ventricle_keypoints import long_axis, trace_mask

DISCS = 20


@dataclass(frozen=True)
class Cavity:
    """The size of a cavity in one view: in millimetres when ``calibrated``, and otherwise in pixels.

    ``length`` runs from the mitral midpoint to the apex. ``widths`` are taken across that line,
    at the middle of each of 20 discs, from the apex down.
    """

    area: float
    length: float
    widths: np.ndarray
    calibrated: bool

    @property
    def volume(self) -> float:
        """Single-plane discs, in cubic millimetres or cubic pixels."""
        return biplane_volume(self, self)

    @property
    def volume_ml(self) -> float | None:
        return self.volume / 1000 if self.calibrated else None


def measure_contour(contour: np.ndarray, keypoints: np.ndarray, spacing_mm: tuple[float, float] | None) -> Cavity:
    """Measure a closed ``contour`` (N, 2) with its ``keypoints`` (3, 2), both (x, y) in pixels of size (x, y)."""
    scale = np.array(spacing_mm or (1.0, 1.0))
    axis = long_axis(keypoints * scale)
    length = float(np.hypot(*axis))
    if length == 0:
        raise CalipersError("The apex lies on the mitral midpoint, so the cavity has no long axis.")
    along, across = np.array([axis, [-axis[1], axis[0]]]) / length @ ((contour - keypoints[0]) * scale).T
    next_along, next_across = np.roll(along, -1), np.roll(across, -1)

    # Each edge that crosses a level adds its offset going one way and subtracts it coming back.
    levels = (np.arange(DISCS) + 0.5) * length / DISCS
    disc, edge = np.nonzero((along <= levels[:, None]) != (next_along <= levels[:, None]))
    rise = next_along[edge] - along[edge]
    offsets = across[edge] + (levels[disc] - along[edge]) / rise * (next_across[edge] - across[edge])
    widths = np.abs(np.bincount(disc, offsets * np.sign(rise), DISCS))
    area = abs(float(along @ next_across - across @ next_along)) / 2
    return Cavity(area, length, widths, spacing_mm is not None)


def measure_mask(mask: np.ndarray, spacing_mm: tuple[float, float] | None = None) -> Cavity | None:
    """Measure the cavity (label 1) of one ``mask`` (rows, columns); None when it has none.

    The atrium (label 3), if it is drawn, marks the mitral valve. Otherwise the cavity's corners do.
    """
    traced = trace_mask(mask, spacing_mm or (1.0, 1.0))
    return None if traced is None else measure_contour(*traced, spacing_mm)


def biplane_volume(first: Cavity, second: Cavity) -> float:
    """Elliptical discs from two views of one phase, stacked to the longer of the two lengths."""
    return float(np.pi / 4 * max(first.length, second.length) * np.mean(first.widths * second.widths))


def ejection_fraction_percent(end_diastolic_volume: float, end_systolic_volume: float) -> float:
    return 100 * (end_diastolic_volume - end_systolic_volume) / end_diastolic_volume
