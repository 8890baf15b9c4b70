"""The sizes of the left heart on one frame: the cavity and its wall, the muscle around it, and the atrium."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from calipers.images import Spacing
from calipers.tasks.left_ventricle.volumes import Cavity, mean_cavity, measure_contour
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.contour_clicks import evenly_spaced
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM, keypoints_from_roots, long_axis

# A line through these few points leaves out the steps of a mask's pixels, which would lengthen it.
_WALL_SEGMENTS = 20
# As shares of the cavity's area. Less is a stray mark, or a wall that was drawn only in part.
_MIN_EPICARDIUM_SHARE, _MIN_ATRIUM_SHARE = 1.15, 0.05
# Beyond the atrium's far half, by these shares of the ventricle's length, there should be tissue.
_BEYOND_ROOF = np.linspace(0.03, 0.15, 7)
_BLACK_LEVEL = 3
# An ellipsoid with this much of its border at the edge, as a share of its width, has lost about a tenth of its volume.
_MAX_UNSEEN_ROOF = 0.9
# An atrium is longer than it is wide. A squat one at the edge was rounded off to fit the picture.
_MAX_UNSEEN_ROOF_IF_SQUAT = 0.2


class Chambers(NamedTuple):
    """One view at one phase, in the cavity's unit.

    Attributes:
        wall_length: Of the endocardium, from one mitral root over the apex to the other.
        epicardium: The cavity with its muscle; None where that is not outlined.
        atrium: None where it is not outlined, or not all in the picture.
    """

    cavity: Cavity
    wall_length: float
    epicardium: Cavity | None = None
    atrium: Cavity | None = None

    def plain(self) -> list[Any]:
        """As values that JSON can hold."""
        return [{**vars(each), "widths": each.widths.tolist()} if isinstance(each, Cavity) else each for each in self]

    @classmethod
    def from_plain(cls, values: Sequence[Any]) -> Chambers:
        parts: list[Any] = [
            Cavity(**{**each, "widths": np.array(each["widths"])}) if isinstance(each, dict) else each
            for each in values
        ]
        return cls(*parts)


def measure_chambers(outline: CavityOutline, picture: np.ndarray, spacing_mm: Spacing | None) -> Chambers:
    """`picture` is the frame that was outlined."""
    scale, roots = np.array(spacing_mm or (1.0, 1.0)), outline.keypoints[1:]
    cavity = measure_contour(outline.contour, outline.keypoints, spacing_mm)
    epicardium = atrium = None
    if (border := outline.border_of(CAVITY, MYOCARDIUM)) is not None:
        epicardium = measure_contour(border, keypoints_from_roots(border * scale, roots * scale) / scale, spacing_mm)
    if (border := outline.border_of(ATRIUM)) is not None:
        keypoints = np.array([_atrial_roof(border * scale, roots.mean(axis=0) * scale) / scale, *roots])
        atrium = measure_contour(border, keypoints, spacing_mm)
        width = atrium.widths.max()
        allowed = _MAX_UNSEEN_ROOF if atrium.length >= width else _MAX_UNSEEN_ROOF_IF_SQUAT
        if _unseen_roof(border, keypoints, outline, picture, scale) > allowed * width:
            atrium = None
    return Chambers(
        cavity,
        endocardial_length(outline.contour * scale, outline.keypoints * scale),
        epicardium if epicardium and epicardium.area > _MIN_EPICARDIUM_SHARE * cavity.area else None,
        atrium if atrium and atrium.area > _MIN_ATRIUM_SHARE * cavity.area else None,
    )


def mean_chambers(beats: Sequence[Chambers]) -> Chambers:
    """A part that most of the beats lack is left out."""

    def mean_of(parts: Sequence[Cavity | None]) -> Cavity | None:
        known = [part for part in parts if part]
        return mean_cavity(known) if 2 * len(known) >= len(parts) else None

    cavities, wall_lengths, epicardia, atria = zip(*beats, strict=True)
    return Chambers(mean_cavity(cavities), float(np.mean(wall_lengths)), mean_of(epicardia), mean_of(atria))


def endocardial_length(contour: np.ndarray, keypoints: np.ndarray) -> float:
    """The length of a closed `contour` without the valve, in square units."""
    apex, first, second = (int(np.argmin(np.linalg.norm(contour - point, axis=1))) for point in keypoints)
    before, after = sorted((root - apex) % len(contour) for root in (first, second))
    wall = np.roll(contour, -apex - after, axis=0)[: len(contour) - after + before + 1]
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(wall, axis=0), axis=1))]
    points = [np.interp(np.linspace(0, along[-1], _WALL_SEGMENTS + 1), along, axis) for axis in wall.T]
    return float(np.hypot(*np.diff(points)).sum())


def _atrial_roof(border: np.ndarray, valve: np.ndarray) -> np.ndarray:
    """The far end of the axis from the valve's middle through the atrium's."""
    direction = evenly_spaced(border).mean(axis=0) - valve
    return valve + direction * ((border - valve) @ direction).max() / (direction @ direction)


def _unseen_roof(
    border: np.ndarray, keypoints: np.ndarray, outline: CavityOutline, picture: np.ndarray, scale: np.ndarray
) -> float:
    """The length of the atrium's far border that has only black beyond it, or no picture at all."""
    points, to_valve = evenly_spaced(border), long_axis(keypoints)
    steps = np.linalg.norm((points - np.roll(points, 1, axis=0)) * scale, axis=1)
    is_far = (points - keypoints[0]) @ to_valve < 0.5 * (to_valve @ to_valve)
    beyond = np.rint(points[:, None] + _BEYOND_ROOF[:, None] * long_axis(outline.keypoints)).astype(int)
    last = np.array(picture.shape[::-1]) - 1
    is_seen = ((beyond >= 0) & (beyond <= last)).all(axis=2)
    if picture.max() > _BLACK_LEVEL:  # a drawing that stands for its own picture has no sector
        is_seen &= picture[tuple(beyond.clip(0, last).T[::-1])].T > _BLACK_LEVEL
    return float(steps[is_far & ~is_seen.any(axis=1)].sum())
