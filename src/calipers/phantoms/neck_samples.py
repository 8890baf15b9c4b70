"""Training samples from the neck simulator. Each comes from a neck and a scanner of its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from calipers.phantoms.neck_anatomy import SIDES, Neck, draw_neck
from calipers.phantoms.neck_arteries import Artery
from calipers.phantoms.neck_real import RealNeck, draw_into, read_real_necks
from calipers.phantoms.neck_scanner import Scanner, artery_coverage, as_stack, draw_scanner, scan, vary_scanner
from calipers.phantoms.neck_shapes import Grid
from calipers.phantoms.random_draws import RandomDraws
from calipers.transforms.cross_sections import AxialVolume, View, locator_target

# Of the samples: those in a real neck, if there are any; of the rest, those of any contrast; of both, 2D stacks.
_SECTION_SHARES = {"real": 0.25, "varied": 0.45, "stack": 0.25}
_LOCATOR_SHARES = {"real": 0.4, "varied": 0.55, "stack": 0.35}
_STACK_SPACING_MM = (3, 8)

_real_necks = cache(read_real_necks)


def section_sample(random: RandomDraws, view: View, real: Sequence[RealNeck] = ()) -> tuple[np.ndarray, np.ndarray]:
    """A close view, and the (2, rows, columns) coverage of lumen and outer wall for every artery in it."""
    z = _draw_height(random)
    neck = _draw_neck(random, z, tuple(SIDES) if random.of(0.85) else (), real, _SECTION_SHARES)
    centre = _draw_focus(random, neck, z)
    if random.of(0.03):  # The vessels of a geometric phantom may stop short of the scan's end.
        end = z + random.between(-2.5, 2.5)
        neck = replace(neck, carotids={side: artery.between(-np.inf, end) for side, artery in neck.carotids.items()})
    scanner = _draw_scanner(random, neck, _SECTION_SHARES["stack"])
    scanner = _with_slices(scanner, max(scanner.voxel_mm[0], view.slab_mm))
    half = view.size * view.pixel_mm / 2 + 1
    reach = [random.between(4, half) if random.of(0.06) else half for _ in range(4)]
    image = _look(neck, scanner, view, _slices_in_view(scanner, view, z), centre, reach, random)
    return image, _coverage_in_view(neck.arteries, view, z, centre, image)


def locator_sample(random: RandomDraws, view: View, real: Sequence[RealNeck] = ()) -> tuple[np.ndarray, np.ndarray]:
    """A wide view, and the (1, rows / 2, columns / 2) coverage of the carotids' lumens."""
    z = _draw_height(random)
    sides = tuple(SIDES) if random.of(0.66) else () if random.of(0.82) else (("left",), ("right",))[random.count(0, 1)]
    neck = _draw_neck(random, z, sides, real, _LOCATOR_SHARES)
    scanner = _draw_scanner(random, neck, _LOCATOR_SHARES["stack"])
    # Voxels finer than the view's pixels would be averaged anyway.
    coarser = [max(view.pixel_mm * random.between(0.85, 1), size) for size in scanner.voxel_mm[1:]]
    noise = scanner.noise * scanner.voxel_mm[2] / coarser[1]
    scanner = replace(scanner, voxel_mm=(scanner.voxel_mm[0], coarser[0], coarser[1]), noise=noise)
    if scanner.spacing_mm[0] > _STACK_SPACING_MM[0]:
        step_mm = max(scanner.spacing_mm[0], view.plane_step_mm)
    else:
        scanner, step_mm = _with_slices(scanner, view.slab_mm), view.plane_step_mm
    heights = z + step_mm * (np.arange(view.planes) - view.planes // 2)
    if random.of(0.15):  # At either end of a scan, the last slice repeats.
        heights = (np.minimum if random.of(0.5) else np.maximum)(heights, z)
    half = view.size * view.pixel_mm / 2
    centre = complex(random.between(-14, 14), random.between(-20, 25))
    depth = (random.between(10, 30), random.between(10, 30)) if random.of(0.5) else (half, half)
    left, right = (random.between(25, 60) if random.of(0.4) else 70 for _ in range(2))
    if random.of(0.08):  # A view of one side.
        centre = complex(random.between(20, 35) * (1 if random.of(0.5) else -1), centre.imag)
        left, right = centre.real + random.between(14, 25), random.between(14, 25) - centre.real
    elif neck.varied and random.of(0.2):  # A sagittal slab for the spine, which the carotids are often outside.
        left, right = random.between(16, 34), random.between(16, 34)
    if neck.picture or (neck.varied and random.of(0.3)):  # A whole slice reaches far behind the carotids.
        centre += 1j * random.between(0, 20)
        depth = (half, half + centre.imag) if random.of(0.8) else depth
    reach = [depth[0] + centre.imag, depth[1] - centre.imag, right + centre.real, left - centre.real]
    image = _look(neck, scanner, view, heights, centre, list(np.minimum(reach, half)), random)
    lumen = _coverage_in_view(list(neck.carotids.values()), view, z, centre, image)[0]
    return image, locator_target(lumen)


def simulate_samples(
    seed: int, count: int, view: View, *, locator: bool, surroundings: Path | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A stack of half-precision inputs and a stack of their targets. `surroundings` is a folder of real necks."""
    random, real = RandomDraws(seed), _real_necks(surroundings) if surroundings else []
    sample = locator_sample if locator else section_sample
    images, targets = zip(*(sample(random, view, real) for _ in range(count)), strict=True)
    return np.array(images, np.float16), np.array(targets, np.float16)


def use_one_thread() -> None:
    """For a process that simulates beside many others."""
    cv2.setNumThreads(1)


def _draw_height(random: RandomDraws) -> float:
    return random.between(-15, 25) if random.of(0.7) else random.between(-60, 60)


def _draw_neck(
    random: RandomDraws, z: float, sides: tuple[str, ...], real: Sequence[RealNeck], shares: dict[str, float]
) -> Neck:
    if real and random.of(shares["real"]):
        usable = [neck for neck in real if neck.centres or not sides]
        return draw_into(random, usable[random.count(0, len(usable) - 1)], (z - 11, z + 11), sides)
    varied = random.of(shares["varied"])
    reach_mm = 11 if varied else 7
    return draw_neck(random, (z - reach_mm, z + reach_mm), sides, alike=random.of(0.75), varied=varied)


def _slices_in_view(scanner: Scanner, view: View, z: float) -> np.ndarray:
    each_way = int(np.ceil(view.plane_step_mm * (view.planes // 2) / scanner.spacing_mm[0]))
    return z + scanner.spacing_mm[0] * np.arange(-each_way, each_way + 1)


def _draw_scanner(random: RandomDraws, neck: Neck, stack_share: float) -> Scanner:
    """Now and then with tissue so mottled that it has dark holes with bright rims, which are no arteries."""
    scanner = draw_scanner(random, neck.plain)
    if neck.picture:  # It has noise and fall-off of its own.
        scanner = replace(scanner, noise=scanner.noise * 0.6, fall_off=scanner.fall_off / 2)
    if neck.varied or random.of(0.3):
        scanner = vary_scanner(random, scanner, neck)
    if neck.varied and random.of(stack_share):
        scanner = as_stack(random, scanner, random.between(*_STACK_SPACING_MM))
    return replace(scanner, texture=random.between(0.3, 0.6)) if random.of(0.04 if neck.carotids else 0.08) else scanner


def _draw_focus(random: RandomDraws, neck: Neck, z: float) -> complex:
    """Mostly a carotid, as when one is being followed; sometimes whatever a wrong seed could land on."""
    tubes = [lumen for artery in neck.carotids.values() for lumen in artery.lumens]
    if not tubes or random.of(0.04):
        tubes = neck.decoys + [artery.lumens[0] for artery in neck.small_arteries]
        if not tubes or random.of(0.2):
            return random.offset(50) + (20j if neck.picture else 0)
    return tubes[random.count(0, len(tubes) - 1)].at(z)[0] + random.offset(2.5 if random.of(0.6) else 7)


def _with_slices(scanner: Scanner, thickness_mm: float) -> Scanner:
    """The scanner as a view sees it: thinner slices come averaged, with less noise and smoother edges."""
    averaged = max(thickness_mm / scanner.voxel_mm[0], 1)
    return replace(scanner, voxel_mm=(thickness_mm, *scanner.voxel_mm[1:]), noise=scanner.noise / averaged**0.35)


def _coverage_in_view(arteries: list[Artery], view: View, z: float, centre: complex, image: np.ndarray) -> np.ndarray:
    grid = Grid(np.array([z]), view.axis(centre.imag), view.axis(centre.real))
    return artery_coverage(arteries, grid, view.pixel_mm)[:, 0] * image.any(axis=0)  # Zero beyond the field of view.


def _look(
    neck: Neck,
    scanner: Scanner,
    view: View,
    heights: np.ndarray,
    centre: complex,
    reach: list[float],
    random: RandomDraws,
) -> np.ndarray:
    """Scan as far as `reach` to the front, back, right and left of `centre`, and cut the view out of that scan."""
    _, step_y, step_x = scanner.voxel_mm
    y = np.arange(centre.imag - reach[0] - random.between(0, step_y), centre.imag + reach[1] + step_y, step_y)
    x = np.arange(centre.real - reach[2] - random.between(0, step_x), centre.real + reach[3] + step_x, step_x)
    distinct, repeats = np.unique(heights, return_inverse=True)
    step_z = np.diff(distinct).max() if len(distinct) > 1 else view.plane_step_mm
    volume = AxialVolume(scan(neck, scanner, Grid(distinct, y, x), random)[repeats], (step_z, step_y, step_x))
    return view.cut(volume, volume.extent_mm[0] / 2, centre - complex(x[0], y[0]))
