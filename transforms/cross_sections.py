"""Cutting a network's input out of a volume.

A volume here is (z, y, x): towards the head, the patient's back and the patient's left. Positions are millimetres
from the centre of its first voxel, and a place in a slice is the complex number x + iy.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from calipers.transforms.raster import Raster


@dataclass(frozen=True, eq=False)
class AxialVolume:
    voxels: np.ndarray
    spacing_mm: tuple[float, float, float]

    @classmethod
    def of(cls, raster: Raster) -> AxialVolume:
        """The reverse of `raster`."""
        x, y, z = np.abs(raster.affine.diagonal()[:3]).tolist()
        return cls(raster.values[:, 0], (z, y, x))

    @cached_property
    def raster(self) -> Raster:
        z, y, x = self.spacing_mm
        return Raster(self.voxels[:, None], np.diag([-x, -y, z, 1]), {"calibrated": True})

    @cached_property
    def extent_mm(self) -> np.ndarray:
        """From the first voxel's centre to the last one's, along z, y and x."""
        return (np.array(self.voxels.shape) - 1) * self.spacing_mm

    @cached_property
    def middle(self) -> complex:
        return complex(*self.extent_mm[:0:-1]) / 2

    def signal_at(self, slices: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The nearest voxels' values."""
        rows, columns = (
            np.rint(positions / self.spacing_mm[axis]).astype(int).clip(0, self.voxels.shape[axis] - 1)
            for axis, positions in ((1, places.imag), (2, places.real))
        )
        return self.voxels[slices, rows, columns]

    def holds(self, places: complex | np.ndarray) -> bool:
        """Whether all the places lie in the field of view."""
        return bool(self.inside(np.asarray(places)).all())

    def inside(self, places: np.ndarray) -> np.ndarray:
        offsets = places - self.middle
        half_y, half_x = (self.voxels.shape[axis] * self.spacing_mm[axis] / 2 for axis in (1, 2))
        return (abs(offsets.real) <= half_x) & (abs(offsets.imag) <= half_y)


@dataclass(frozen=True)
class View:
    """What a network sees: a slice and its neighbours as channels, resampled to square pixels.

    Attributes:
        size: Pixels along each side in training. The locator runs on whole slices of any size.
        planes: How many slices, the one to be labelled in the middle.
        slab_mm: Thinner slices are averaged to this thickness, which lowers their noise.
        contrast_mm: Standardise intensities over about this distance; zero for over the whole view.
    """

    pixel_mm: float
    size: int
    planes: int
    plane_step_mm: float
    slab_mm: float = 1.0
    contrast_mm: float = 0.0

    def axis(self, centre_mm: float, count: int | None = None) -> np.ndarray:
        """The positions of a row or column of pixels around `centre_mm`."""
        count = count or self.size
        return centre_mm + (np.arange(count) - (count - 1) / 2) * self.pixel_mm

    def cut(
        self, volume: AxialVolume, z_mm: float, centre: complex, shape: tuple[int, int] | None = None
    ) -> np.ndarray:
        """Standardised (planes, rows, columns). The volume's last slices repeat; its sides fade to the mean."""
        return self.standardised(self.resampled(volume, self.heights(z_mm), centre, shape), volume, centre)

    def heights(self, z_mm: float) -> np.ndarray:
        return z_mm + (np.arange(self.planes) - (self.planes - 1) / 2) * self.plane_step_mm

    def resampled(
        self, volume: AxialVolume, heights_mm: np.ndarray, centre: complex, shape: tuple[int, int] | None = None
    ) -> np.ndarray:
        """(heights, rows, columns), in the scanner's units."""
        rows, columns = shape or (self.size, self.size)
        positions = heights_mm, self.axis(centre.imag, rows), self.axis(centre.real, columns)
        widths = self.slab_mm, self.pixel_mm, self.pixel_mm
        spans, taps, weights = zip(
            *map(_interpolation, positions, widths, volume.voxels.shape, volume.spacing_mm), strict=True
        )
        planes = volume.voxels[spans]
        # Each turn resamples the first axis and moves it last. Matrix products would start BLAS's threads,
        # which take the cores from the networks, and round differently with their number.
        for axis_taps, axis_weights in zip(taps, weights, strict=True):
            gathered = planes[axis_taps].astype(np.float32, order="C", copy=False)
            planes = np.einsum("it,itjk->ijk", axis_weights, gathered).transpose(1, 2, 0)
        return np.ascontiguousarray(planes)

    def standardised(self, planes: np.ndarray, volume: AxialVolume, centre: complex) -> np.ndarray:
        y, x = self.axis(centre.imag, planes.shape[1]), self.axis(centre.real, planes.shape[2])
        inside = np.outer(volume.inside(volume.middle.real + 1j * y), volume.inside(x + 1j * volume.middle.imag))
        return standardise(planes, inside, self.contrast_mm / self.pixel_mm)


def _interpolation(
    positions: np.ndarray, width: float, count: int, spacing: float
) -> tuple[slice, np.ndarray, np.ndarray]:
    """The span of voxels needed along one axis, each position's taps in it, and their weights.

    The weights interpolate linearly, and average where voxels are finer than `width`.
    """
    reach = max(width / spacing, 1)
    indices = np.clip(positions / spacing, 0, count - 1)[:, None]
    taps = np.floor(indices - reach).astype(int) + 1 + np.arange(math.ceil(2 * reach))
    weights = np.maximum(1 - abs(taps - indices) / reach, 0) * ((taps >= 0) & (taps < count))
    taps = taps.clip(0, count - 1)
    span = slice(taps[0, 0], taps[-1, -1] + 1)
    return span, taps - span.start, (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def standardise(planes: np.ndarray, inside: np.ndarray | None = None, contrast_px: float = 0.0) -> np.ndarray:
    """Zero mean and unit variance, whatever the scanner's units, and zero beyond the field of view `inside`."""
    inside = np.ones(planes.shape[1:], bool) if inside is None else inside
    values = np.compress(inside.ravel(), planes.reshape(len(planes), -1), axis=1)
    spread = values.std(dtype=np.float64) if values.size else 0.0
    if spread == 0 or spread <= 1e-5 * abs(values).max():  # Flat, but for rounding.
        return np.zeros(planes.shape, np.float32)
    planes = ((planes - values.mean()) / spread * inside).astype(np.float32)
    if contrast_px:
        window = (2 * round(contrast_px / 2) + 1,) * 2

        def smooth(picture: np.ndarray) -> np.ndarray:
            return cv2.blur(cv2.blur(picture, window), window)

        weight = smooth(inside.astype(np.float32)) + 1e-6
        planes = (planes - smooth(planes.mean(0)) / weight) * inside
        # The floor keeps noise in the air around the neck from being raised to the contrast of tissue.
        planes /= np.sqrt(np.maximum(smooth((planes**2).mean(0)) / weight, 0) + 0.02)
    return np.clip(planes, -6, 6)


def locator_target(lumen: np.ndarray) -> np.ndarray:
    """A lumen's coverage at the locator's half resolution, widened so that a tight stenosis still fills a pixel."""
    widened = cv2.dilate(lumen, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    return cv2.resize(widened, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)[None]
