"""Black-blood MRI of a simulated neck: partial volume, coil fall-off, blur, ringing and Rician noise."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from calipers.phantoms.neck_anatomy import Neck
from calipers.phantoms.neck_arteries import Artery
from calipers.phantoms.neck_shapes import Grid, Tube, union
from calipers.phantoms.random_draws import RandomDraws

FINEST_RENDER_MM = (1.3, 0.85, 0.85)  # Voxels larger than this along z, y or x are rendered in parts.
MOST_PARTS = 4


@dataclass(frozen=True)
class Scanner:
    """The settings of one acquisition.

    Attributes:
        voxel_mm: Along z, y and x.
        partial_volume: Without it a voxel takes the signal at its centre, as in the simplest phantoms.
        noise: Its standard deviation, relative to the wall's signal.
        noise_grain: Correlates the noise, as zero-filled reconstruction does; a standard deviation in voxels.
        fall_off: The standard deviation of the log of the coil's sensitivity.
        texture: The same, for the signal within tissues.
        blur_voxels: A further blur within slices, which follows the voxels' shape.
        gap_mm: Between the slices of a 2D stack.
        saturated_mm: A saturation band removes the signal in front of this y.
    """

    voxel_mm: tuple[float, float, float]
    partial_volume: bool = True
    blur_mm: float = 0.0
    ringing: float = 0.0
    noise: float = 0.0
    noise_grain: float = 0.0
    rician: bool = True
    fall_off: float = 0.0
    texture: float = 0.0
    gamma: float = 1.0
    blur_voxels: float = 0.0
    gap_mm: float = 0.0
    saturated_mm: float | None = None

    @property
    def spacing_mm(self) -> tuple[float, float, float]:
        return self.voxel_mm[0] + self.gap_mm, self.voxel_mm[1], self.voxel_mm[2]


def draw_scanner(random: RandomDraws, plain: bool) -> Scanner:
    pixel = random.between(0.3, 0.8)
    voxel = (pixel, pixel, pixel)
    if random.of(0.3):
        voxel = (random.scale(0.8, 3), pixel, pixel)
    elif random.of(0.3):  # Coronal slices, thicker than their pixels.
        voxel = (pixel, min(pixel * random.scale(1, 3), 1.4), pixel)
    return Scanner(
        voxel,
        partial_volume=not (plain and random.of(0.4)),
        blur_mm=random.between(0.1, 0.55) * random.of(0.6 if plain else 0.8),
        ringing=random.between(0, 0.7) * random.of(0.15),
        noise=random.scale(0.02, 0.28) * random.of(0.88 if plain else 1),
        noise_grain=random.between(0.4, 0.9) * random.of(0.3),
        rician=random.of(0.8),
        fall_off=random.between(0, 0.45) * random.of(0.4 if plain else 0.9),
        texture=random.scale(0.04, 0.3) * random.of(0.25 if plain else 0.9),
        gamma=random.scale(0.75, 1.35) if random.of(0.25) else 1.0,
    )


def vary_scanner(random: RandomDraws, scanner: Scanner, neck: Neck) -> Scanner:
    """Now and then a saturation band over the throat, and a blur that the voxels set."""
    if random.of(0.35):
        scanner = replace(scanner, blur_mm=0.0, blur_voxels=random.between(0.3, 0.8))
    if random.of(0.2):
        outers = [outer for artery in neck.carotids.values() for outer in artery.outers]
        front = min(((outer.centre.imag - outer.radius).min() for outer in outers), default=-5)
        scanner = replace(scanner, saturated_mm=front - random.scale(2, 25))
    return scanner


def as_stack(random: RandomDraws, scanner: Scanner, spacing_mm: float) -> Scanner:
    """A 2D stack of thick axial slices, which may have gaps between them."""
    thickness_mm = spacing_mm if random.of(0.4) else random.between(min(2.5, spacing_mm), min(5, spacing_mm))
    pixel_mm = scanner.voxel_mm[2]
    return replace(scanner, voxel_mm=(thickness_mm, pixel_mm, pixel_mm), gap_mm=spacing_mm - thickness_mm)


def scan(neck: Neck, scanner: Scanner, grid: Grid, random: RandomDraws) -> np.ndarray:
    """The neck's (z, y, x) picture on `grid`, whose planes may be farther apart than they are thick."""
    parts = [
        min(int(np.ceil(size / finest)), MOST_PARTS) if scanner.partial_volume else 1
        for size, finest in zip(scanner.voxel_mm, FINEST_RENDER_MM, strict=True)
    ]
    axes = zip((grid.z, grid.y, grid.x), parts, scanner.voxel_mm, strict=True)
    fine = Grid(*((axis[:, None] + ((np.arange(n) + 0.5) / n - 0.5) * size).ravel() for axis, n, size in axes))
    edge_mm = scanner.voxel_mm[2] / parts[2] if scanner.partial_volume else 1e-3
    signal = _paint_neck(neck, fine, edge_mm, scanner.texture, random)
    for axis, count in enumerate(parts):
        if count > 1:
            signal = signal.reshape(*signal.shape[:axis], -1, count, *signal.shape[axis + 1 :]).mean(axis + 1)
    if scanner.fall_off:
        signal *= np.exp(scanner.fall_off * _smooth_noise(grid, random.between(40, 90), 120, random))
    if scanner.saturated_mm is not None:
        spared = (1 + np.tanh((grid.y - scanner.saturated_mm) / random.between(1.5, 5))) / 2
        signal *= np.maximum(spared, random.between(0.02, 0.15)).astype(np.float32)[:, None]
    _blur_along_z(signal, grid, scanner.blur_mm)
    for plane in signal:
        plane[...] = _acquire(plane, scanner, random)
    return signal


def artery_coverage(arteries: list[Artery], grid: Grid, edge_mm: float) -> np.ndarray:
    """(2, z, y, x): the fraction of each voxel in a lumen, and within an outer wall."""
    lumen = union([tube for artery in arteries for tube in artery.lumens], grid, edge_mm)
    outer = union([tube for artery in arteries for tube in artery.outers], grid, edge_mm)
    return np.stack([lumen, np.maximum(outer, lumen, out=outer)])


def true_mask(arteries: list[Artery], grid: Grid) -> np.ndarray:
    """1 where a voxel's centre is in a lumen, and 2 where it is in a wall."""
    lumen, outer = artery_coverage(arteries, grid, 1e-3) > 0.5
    return outer.astype(np.uint8) * 2 - lumen


def _paint_neck(neck: Neck, grid: Grid, edge_mm: float, texture: float, random: RandomDraws) -> np.ndarray:
    signal, light = neck.picture(grid) if neck.picture else (np.full(grid.shape, neck.backdrop, np.float32), 1.0)
    _paint(signal, neck.tissues, grid, edge_mm)
    if texture and not neck.picture:
        grain = _smooth_noise(grid, random.scale(1.2, 10), random.scale(3, 30), random)
        signal *= np.exp(texture * (np.tanh(4 * grain) if random.of(0.3) else grain))
    lumen, outer = artery_coverage(neck.arteries, grid, edge_mm)
    wall = np.ones(grid.shape, np.float32)
    blood = np.full(grid.shape, neck.blood, np.float32)
    for artery in neck.carotids.values():
        _paint(wall, artery.inclusions, grid, max(edge_mm, random.between(-0.5, 1)))
        _paint(blood, artery.slow_flow, grid, random.between(0.5, 3))
    if texture:
        wall *= np.exp(0.6 * texture * _smooth_noise(grid, random.scale(2, 8), 10, random))
    if texture and neck.varied:
        blood *= np.exp(np.minimum(texture * _smooth_noise(grid, random.scale(1, 4), 5, random), 0.3))
    if not neck.plain and random.of(0.4):  # Stretches of wall fade into their surroundings.
        faded = np.clip(_smooth_noise(grid, 4, 8, random) - 0.4, 0, random.between(0.5, 1))
        wall += faded * (signal - wall)
    return light * (signal * (1 - outer) + wall * (outer - lumen) + blood * lumen)


def _paint(signal: np.ndarray, tissues: list[tuple[Tube, float]], grid: Grid, edge_mm: float) -> None:
    for tube, value in tissues:
        for box, coverage in tube.coverage(grid, edge_mm):
            signal[box] += coverage * (value - signal[box])


def _smooth_noise(grid: Grid, across_mm: float, along_mm: float, random: RandomDraws) -> np.ndarray:
    """A field of about unit variance, with features of the sizes given across the neck and along it."""
    height = (grid.z - grid.z[0]) / along_mm + random.between(0, 1)
    rows, columns = (int(np.ptp(axis) / across_mm) + 2 for axis in (grid.y, grid.x))
    knots = random.generator.standard_normal((int(height[-1]) + 2, rows, columns), np.float32)
    planes = np.stack([cv2.resize(plane, grid.shape[:0:-1], interpolation=cv2.INTER_CUBIC) for plane in knots])
    below, fraction = height.astype(int), (height % 1).astype(np.float32)[:, None, None]
    return planes[below] * (1 - fraction) + planes[below + 1] * fraction


def _blur_along_z(signal: np.ndarray, grid: Grid, blur_mm: float) -> None:
    if blur_mm and len(grid.z) > 1:
        columns = signal.reshape(len(signal), -1)
        signal[...] = cv2.GaussianBlur(columns, (1, 0), 0, sigmaY=blur_mm / (grid.z[1] - grid.z[0])).reshape(grid.shape)


def _acquire(plane: np.ndarray, scanner: Scanner, random: RandomDraws) -> np.ndarray:
    if scanner.blur_mm:
        sigma_y, sigma_x = (scanner.blur_mm / size for size in scanner.voxel_mm[1:])
        plane = cv2.GaussianBlur(plane, (0, 0), sigma_x, sigmaY=sigma_y)
    if scanner.blur_voxels:
        plane = cv2.GaussianBlur(plane, (0, 0), scanner.blur_voxels)
    if scanner.ringing:
        plane = plane + scanner.ringing * (plane - cv2.GaussianBlur(plane, (0, 0), 1.3))
    if scanner.noise:
        plane = plane + _noise(plane.shape, scanner, random)
        if scanner.rician:
            plane = np.sqrt(plane**2 + _noise(plane.shape, scanner, random) ** 2)
    return plane if scanner.gamma == 1 else abs(plane) ** scanner.gamma


def _noise(shape: tuple[int, ...], scanner: Scanner, random: RandomDraws) -> np.ndarray:
    noise: np.ndarray = random.generator.standard_normal(shape, np.float32)
    if scanner.noise_grain:
        noise = cv2.GaussianBlur(noise, (0, 0), scanner.noise_grain)
        noise = noise * (0.7 / float(noise.std()))
    return noise * scanner.noise
