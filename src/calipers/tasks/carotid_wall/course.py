"""Looking along a vessel. Slices cut a leaning one obliquely, which would inflate its areas and its thickness."""

import numpy as np

from calipers.transforms.vessel_sections import RAYS

COURSE_WINDOW_MM = 5.0  # The course at a slice is judged over this distance to each side.


def across_course(centres: np.ndarray, slice_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """For consecutive slices: `RAYS` projected onto the plane across the vessel, and the secant of its tilt."""
    slope = _slope(centres, slice_mm)[:, None]
    secant = np.hypot(1, abs(slope))
    return RAYS - (RAYS * slope.conj()).real * slope / (secant * (secant + 1)), secant[:, 0]


def _slope(centres: np.ndarray, slice_mm: float) -> np.ndarray:
    """Sideways travel per millimetre. A median, because a centre also jumps where a vessel forks."""
    lag, reach = max(round(2 / slice_mm), 1), max(round(COURSE_WINDOW_MM / slice_mm), 1)
    if len(centres) <= lag:
        return np.zeros(len(centres), complex)
    slopes = np.pad((centres[lag:] - centres[:-lag]) / (lag * slice_mm), (lag // 2, lag - lag // 2), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(slopes, reach, "symmetric"), 2 * reach + 1)
    return np.median(windows.real, axis=1) + 1j * np.median(windows.imag, axis=1)
