"""Where DICOM slices lie in the patient, and whether they make one evenly spaced volume."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from calipers.errors import CalipersError
from calipers.images import dicom_tags as tags
from calipers.images.calibration import Spacing
from calipers.images.image import LPS_TO_RAS

DIRECTION_TOLERANCE = 0.01
# Positions are rounded decimals, so they may stray by this share of the distance between slices.
_POSITION_TOLERANCE = 0.2


@dataclass(frozen=True)
class Plane:
    """A slice's first pixel, and the unit vectors along its rows and down its columns, in LPS millimetres."""

    position: np.ndarray
    directions: np.ndarray

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*self.directions)


def plane_of(dataset: Dataset, frame: int = 0) -> Plane | None:
    position = tags.numbers(tags.frame_group(dataset, "PlanePositionSequence", frame), "ImagePositionPatient", 3)
    cosines = tags.numbers(tags.frame_group(dataset, "PlaneOrientationSequence", frame), "ImageOrientationPatient", 6)
    if position is None or cosines is None:
        return None
    plane = Plane(position, cosines.reshape(2, 3))
    return plane if abs(np.linalg.norm(plane.normal) - 1) < DIRECTION_TOLERANCE else None


def pixel_spacing(dataset: Dataset) -> Spacing | None:
    """PixelSpacing as (x, y). DICOM lists the distance between rows first."""
    values = tags.numbers(tags.frame_group(dataset, "PixelMeasuresSequence"), "PixelSpacing")
    if values is None or len(values) not in (1, 2) or (values <= 0).any():
        return None
    return float(values[-1]), float(values[0])


def stated_slice_spacing(dataset: Dataset) -> float | None:
    measures = tags.frame_group(dataset, "PixelMeasuresSequence")
    return abs(tags.number(measures, "SpacingBetweenSlices") or tags.number(measures, "SliceThickness")) or None


def affine_of(plane: Plane | None, spacing_mm: Spacing | None, step: np.ndarray | float = 1.0) -> np.ndarray:
    """(column, row, slice) to RAS. `step` leads from one slice to the next: an LPS vector, or mm along the normal."""
    plane = plane or Plane(np.zeros(3), np.eye(3)[:2])
    to_lps = np.eye(4)
    to_lps[:3, :2] = plane.directions.T * (spacing_mm or 1.0)
    to_lps[:3, 2] = step if np.ndim(step) else plane.normal * step
    to_lps[:3, 3] = plane.position
    return LPS_TO_RAS @ to_lps


def stack_planes(planes: Sequence[Plane], names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The order of two or more slices along their normal, and the LPS step from one to the next.

    Raises:
        CalipersError: They are not parallel, or some are duplicated, missing or unevenly spaced.
    """
    for plane, name in zip(planes, names, strict=True):
        if np.abs(plane.directions - planes[0].directions).max() > DIRECTION_TOLERANCE:
            raise CalipersError(f"the slices are not parallel: {name} and {names[0]} have different orientations")
    positions = np.array([plane.position for plane in planes])
    depths = positions @ planes[0].normal
    order = np.argsort(depths, kind="stable")
    gaps = np.diff(depths[order])

    def between(gap: np.intp) -> str:
        return f"{names[order[gap]]} and {names[order[gap + 1]]}"

    if gaps.min() < 0.01:
        raise CalipersError(f"the series has duplicate slices: {between(gaps.argmin())} are at the same position")
    usual = np.sort(gaps)[(len(gaps) - 1) // 2]
    if gaps.max() > 1.5 * usual:
        raise CalipersError(
            f"the series has missing slices: {between(gaps.argmax())} are {gaps.max():.3g} mm apart, "
            f"and the others {usual:.3g} mm"
        )
    first, last = positions[order[0]], positions[order[-1]]
    strays = np.linalg.norm(positions[order] - np.linspace(first, last, len(order)), axis=1)
    if strays.max() > _POSITION_TOLERANCE * usual:
        raise CalipersError(
            f"the slices are unevenly spaced: {names[order[strays.argmax()]]} is {strays.max():.3g} mm out of place"
        )
    return order, (last - first) / (len(order) - 1)
