"""Geometric phantoms with closed-form answers. They share no code with the neck simulator."""

from dataclasses import dataclass

import cv2
import numpy as np

from calipers.images import Image


@dataclass(frozen=True)
class Pipe:
    """A straight artery through (x, y) at mid-height, in LPS millimetres from the middle of the scan."""

    x: float
    y: float = 0.0
    radius: float = 3.0
    wall: float = 1.0
    lumen_shift: float = 0.0
    tilt_deg: float = 0.0
    narrowing: float = 0.0
    forks: bool = False

    def regions(self, x, y, z):
        tilt = np.radians(self.tilt_deg)
        across, y = (x - self.x) * np.cos(tilt) - z * np.sin(tilt), y - self.y
        inner = self.radius * (1 - self.narrowing * np.exp(-((z / 4) ** 2)))
        branches = [(0, 1)]
        if self.forks:
            opening = np.clip(z / 14, 0, 1)
            branches = [(5 * opening, 1 - 0.15 * opening), (-5 * opening, 1 - 0.4 * opening)]
        lumen = [np.hypot(across - self.lumen_shift, y - back) <= inner * size for back, size in branches]
        outer = [np.hypot(across, y - back) <= self.radius * size + self.wall for back, size in branches]
        return np.any(lumen, axis=0), np.any(outer, axis=0)


def tube_scan(pipes, *, size_mm=(24, 32, 72), voxel_mm=(0.5, 0.5, 0.5), noise=0.05, veins=(), seed=0):
    """An axial image and its mask. Sizes are (z, y, x); `veins` are dark and have no wall."""
    axes = [
        (np.arange(round(size / step)) + 0.5) * step - size / 2 for size, step in zip(size_mm, voxel_mm, strict=True)
    ]
    z, y, x = np.meshgrid(*axes, indexing="ij")
    mask, signal = np.zeros(z.shape, np.uint8), np.full(z.shape, 0.4)
    for vein in veins:
        signal[vein.regions(x, y, z)[0]] = 0.12
    for pipe in pipes:
        lumen, outer = pipe.regions(x, y, z)
        mask[outer], mask[lumen] = 2, 1
    signal = np.choose(mask, [signal, 0.08, 1.0])
    signal = np.stack([cv2.GaussianBlur(plane, (0, 0), 0.6) for plane in signal])
    signal = abs(signal + noise * np.random.default_rng(seed).standard_normal(signal.shape))
    affine = np.diag([-voxel_mm[2], -voxel_mm[1], voxel_mm[0], 1])
    affine[:3, 3] = -axes[2][0], -axes[1][0], axes[0][0]
    return Image.from_array((signal * 1000).astype(np.int16), affine=affine), mask


def restored(image, mask, order, flips=()):
    """The same patient with the array's axes flipped, and then stored in another order."""
    affine = image.affine.copy()
    for axis in flips:
        affine[:3, 3] += affine[:3, 2 - axis] * (mask.shape[axis] - 1)
        affine[:3, 2 - axis] *= -1
    affine[:, :3] = affine[:, [2 - axis for axis in order[::-1]]]
    pixels, mask = (np.ascontiguousarray(np.flip(array, flips).transpose(order)) for array in (image.pixels, mask))
    return Image.from_array(pixels, affine=affine), mask


def overlap(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())
