"""Area, length and Simpson's method of discs, from a cavity's contour or mask."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.transforms.contours import crossings, following
from calipers.transforms.ventricle_keypoints import long_axis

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

    def columns(self) -> dict[str, Any]:
        """Its size under names that carry the unit."""
        if self.calibrated:
            return {"area_mm2": self.area, "length_mm": self.length, "volume_ml": self.volume_ml}
        return {"area_px": self.area, "length_px": self.length}

    def in_units_of(self, length: float) -> Cavity:
        return Cavity(self.area / length**2, self.length / length, self.widths / length, calibrated=False)


def mean_cavity(cavities: Sequence[Cavity]) -> Cavity:
    area, length = np.mean([(cavity.area, cavity.length) for cavity in cavities], axis=0).tolist()
    return Cavity(area, length, np.mean([cavity.widths for cavity in cavities], axis=0), cavities[0].calibrated)


def measure_contour(contour: np.ndarray, keypoints: np.ndarray, spacing_mm: tuple[float, float] | None) -> Cavity:
    """Measure a closed ``contour`` (N, 2) with its ``keypoints`` (3, 2), both (x, y) in pixels of size (x, y)."""
    scale = np.array(spacing_mm or (1.0, 1.0))
    axis = long_axis(keypoints * scale)
    length = float(np.hypot(*axis))
    along, across = np.array([axis, [-axis[1], axis[0]]]) / length @ ((contour - keypoints[0]) * scale).T
    next_along, next_across = following(along), following(across)

    # Each edge that crosses a level adds its offset going one way and subtracts it coming back.
    levels = (np.arange(DISCS) + 0.5) * length / DISCS
    disc, edge = crossings(np.searchsorted(levels, along))
    rise = next_along[edge] - along[edge]
    offsets = across[edge] + (levels[disc] - along[edge]) / rise * (next_across[edge] - across[edge])
    widths = np.abs(np.bincount(disc, offsets * np.sign(rise), DISCS))
    area = abs(float(along @ next_across - across @ next_along)) / 2
    return Cavity(area, length, widths, spacing_mm is not None)


def biplane_volume(first: Cavity, second: Cavity) -> float:
    """Elliptical discs from two views of one phase, stacked to the longer of the two lengths."""
    return float(np.pi / 4 * max(first.length, second.length) * np.mean(first.widths * second.widths))


def ejection_fraction_percent(end_diastolic_volume: float, end_systolic_volume: float) -> float:
    return 100 * (end_diastolic_volume - end_systolic_volume) / end_diastolic_volume


def ejection_columns(diastole: Sequence[Cavity], systole: Sequence[Cavity]) -> dict[str, Any]:
    """The ejection fraction and its volumes, from the cavities of one view or two, in the same order.

    If either view lacks a calibration, each is scaled to its own end-diastolic length. That leaves no millilitres.
    """
    calibrated = all(cavity.calibrated for cavity in (*diastole, *systole))
    if not calibrated:
        diastole, systole = (
            [cavity.in_units_of(full.length) for cavity, full in zip(phase, diastole, strict=True)]
            for phase in (diastole, systole)
        )
    edv, esv = (biplane_volume(phase[0], phase[-1]) / 1000 for phase in (diastole, systole))
    volumes = {"edv_ml": edv, "esv_ml": esv, "stroke_volume_ml": edv - esv} if calibrated else {}
    return {"ef_percent": ejection_fraction_percent(edv, esv), "planes": len(diastole), **volumes}
