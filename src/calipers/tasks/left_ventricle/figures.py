"""The left heart's figures, from the chambers of one view or two at end-diastole and end-systole."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from calipers.tasks.left_ventricle.chambers import Chambers
from calipers.tasks.left_ventricle.volumes import Cavity, biplane_volume, ejection_columns

MYOCARDIUM_G_PER_ML = 1.05
# By the number of planes: on CAMUS's validation hearts, 95% of the model's EFs are this near to the experts'.
_EF_REACH_POINTS = {1: 18.0, 2: 15.0}


def heart_columns(diastole: Sequence[Chambers], systole: Sequence[Chambers], beat_error: float = 0.0) -> dict[str, Any]:
    """The figures by their columns' names. Both phases list the views in the same order.

    Args:
        beat_error: The standard error, in points, that the EF has from the differences between beats.
    """
    columns = ejection_columns([view.cavity for view in diastole], [view.cavity for view in systole])
    reach = math.hypot(_EF_REACH_POINTS[len(diastole)], 1.96 * beat_error)
    strains = [
        strain_percent(full.wall_length, empty.wall_length) for full, empty in zip(diastole, systole, strict=True)
    ]
    return columns | {
        "ef_low_percent": max(columns["ef_percent"] - reach, 0.0),
        "ef_high_percent": min(columns["ef_percent"] + reach, 100.0),
        "gls_percent": float(np.mean(strains)),
        "la_volume_ml": volume_ml([view.atrium for view in systole]),
        "lv_mass_g": mass_g(diastole),
    }


def strain_percent(diastolic_length: float, systolic_length: float) -> float:
    """Lagrangian strain, which is negative where a wall shortens."""
    return 100 * (systolic_length - diastolic_length) / diastolic_length


def volume_ml(views: Sequence[Cavity | None]) -> float | None:
    """By discs, from those of one view or two that are outlined and calibrated."""
    known = [view for view in views if view and view.calibrated]
    return biplane_volume(known[0], known[-1]) / 1000 if known else None


def mass_g(views: Sequence[Chambers]) -> float | None:
    walled = [view for view in views if view.epicardium]
    outer_ml, inner_ml = volume_ml([view.epicardium for view in walled]), volume_ml([view.cavity for view in walled])
    return MYOCARDIUM_G_PER_ML * (outer_ml - inner_ml) if outer_ml and inner_ml else None


def body_surface_area_m2(height_cm: float, weight_kg: float) -> float:
    """Mosteller's formula."""
    return math.sqrt(height_cm * weight_kg / 3600)
