"""The one shape that simulated necks are made of: a tube that runs from foot to head.

Lengths are millimetres. x points to the patient's left, y to the back and z to the head. A place in an axial plane
is the complex number x + iy.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

Box = tuple[slice, slice, slice]
PLANES_AT_ONCE = 24  # Few enough that a winding tube's bounding box stays tight.


@dataclass(frozen=True, eq=False)
class Grid:
    """The ascending coordinates of the voxel centres of a (z, y, x) array."""

    z: np.ndarray
    y: np.ndarray
    x: np.ndarray

    @classmethod
    def around(cls, centre_zyx: tuple[float, ...], shape: tuple[int, ...], spacing_zyx: tuple[float, ...]) -> Grid:
        axes = zip(centre_zyx, shape, spacing_zyx, strict=True)
        return cls(*(centre + (np.arange(count) - (count - 1) / 2) * step for centre, count, step in axes))

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.z), len(self.y), len(self.x)


@dataclass(frozen=True, eq=False)
class Tube:
    """A tube, tabulated at the heights `z`. It is absent wherever its radius is not positive.

    Attributes:
        slope: The course's sideways travel per millimetre of height. Sections across that direction have `radius`.
        squash: Makes the section elliptical, with axes of radius·(1 ± |squash|), the longer at half its angle.
        bulge: An extra radius on one side: its size, and its direction.
        bulge_focus: The higher, the smaller the arc that bulges.
        ripple: Makes the section triangular, as a fraction of the radius.
    """

    z: np.ndarray
    centre: np.ndarray
    radius: np.ndarray
    slope: np.ndarray | None = None
    squash: complex = 0
    bulge: np.ndarray | None = None
    bulge_focus: float = 1.0
    ripple: complex = 0

    def at(self, z: float) -> tuple[complex, float]:
        """The centre and radius at one height."""
        return complex(np.interp(z, self.z, self.centre)), float(np.interp(z, self.z, self.radius))

    def coverage(self, grid: Grid, edge_mm: float) -> Iterator[tuple[Box, np.ndarray]]:
        """The boxes of `grid` that the tube passes, each with the fraction of its voxels that lies inside."""
        for start in range(0, len(grid.z), PLANES_AT_ONCE):
            planes = slice(start, start + PLANES_AT_ONCE)
            z = grid.z[planes]
            radius = np.interp(z, self.z, self.radius)
            if radius.max() <= 0:
                continue
            centre = np.interp(z, self.z, self.centre)
            slope = None if self.slope is None else np.interp(z, self.z, self.slope)
            bulge = None if self.bulge is None else np.interp(z, self.z, self.bulge)
            reach = radius.max() * (1 + abs(self.ripple)) + (0 if bulge is None else abs(bulge).max()) + edge_mm
            reach *= (1 + abs(self.squash)) * (1 if slope is None else np.hypot(1, abs(slope).max()))
            rows = slice(*grid.y.searchsorted([centre.imag.min() - reach, centre.imag.max() + reach]))
            columns = slice(*grid.x.searchsorted([centre.real.min() - reach, centre.real.max() + reach]))
            if rows.start == rows.stop or columns.start == columns.stop:
                continue
            offset = (grid.x[columns] + 1j * grid.y[rows, None]).astype(np.complex64) - _planes(centre)
            depth = self._depth(offset, np.where(radius > 0, radius, -1e3), slope, bulge)
            yield (planes, rows, columns), np.clip(depth / np.float32(edge_mm) + np.float32(0.5), 0, 1)

    def _depth(
        self, offset: np.ndarray, radius: np.ndarray, slope: np.ndarray | None, bulge: np.ndarray | None
    ) -> np.ndarray:
        """How far inside the surface each offset from the centre lies."""
        if slope is not None:
            secant = np.hypot(1, abs(slope))
            along = (offset * _planes(slope.conj())).real
            offset = offset - along * _planes(slope / (secant * (secant + 1)))
        if self.squash:
            offset = (offset - np.complex64(self.squash) * offset.conj()) * np.float32(1 / (1 - abs(self.squash) ** 2))
        distance = abs(offset)
        depth = _planes(radius) - distance
        if bulge is None and not self.ripple:
            return depth
        direction = offset * (1 / (distance + np.float32(1e-6)))
        if self.ripple:
            depth += _planes(radius) * (direction * direction * direction * np.complex64(self.ripple)).real
        if bulge is not None:
            facing = (direction * _planes(np.exp(-1j * np.angle(bulge)))).real
            depth += _planes(abs(bulge)) * np.maximum((1 + facing) / 2, 1e-3) ** np.float32(self.bulge_focus)
        return depth


def _planes(values: np.ndarray) -> np.ndarray:
    return values.astype(np.complex64 if np.iscomplexobj(values) else np.float32)[:, None, None]


def ball(z: np.ndarray, centre: complex, height: float, radius: float, half_length: float, squash: complex = 0) -> Tube:
    """An ellipsoid centred at `height`."""
    profile = 1 - ((z - height) / half_length) ** 2
    return Tube(z, np.full(len(z), centre), radius * np.sign(profile) * np.sqrt(abs(profile)), squash=squash)


def union(tubes: list[Tube], grid: Grid, edge_mm: float) -> np.ndarray:
    """The fraction of each voxel that lies in any of the tubes."""
    covered = np.zeros(grid.shape, np.float32)
    for tube in tubes:
        for box, coverage in tube.coverage(grid, edge_mm):
            np.maximum(covered[box], coverage, out=covered[box])
    return covered
