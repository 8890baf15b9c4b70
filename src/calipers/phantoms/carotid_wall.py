"""Whole simulated neck scans with known answers."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from calipers.images import Image, to_uint8, write_mask
from calipers.images.volumes import write_nifti
from calipers.phantoms.neck_anatomy import SIDES, Neck, draw_neck
from calipers.phantoms.neck_scanner import Scanner, as_stack, draw_scanner, scan, true_mask, vary_scanner
from calipers.phantoms.neck_shapes import Grid
from calipers.phantoms.random_draws import RandomDraws
from calipers.tables.writing import write_table
from calipers.tasks.carotid_wall import TASK, CarotidResult, measure_mask

MARGIN_MM = 4.0
TRUTH_PIXEL_MM = 0.2
SAMPLE_SEED = 56
SAMPLE_SCANNER = Scanner((0.6, 0.55, 0.55), blur_mm=0.25, noise=0.06, fall_off=0.15, texture=0.08)


@dataclass(frozen=True, eq=False)
class NeckPhantom:
    """A scan stored as coronal slices from front to back, with its carotids' true lumen (1) and wall (2)."""

    image: Image
    mask: np.ndarray
    neck: Neck
    scanner: Scanner
    grid: Grid

    def answers(self) -> CarotidResult:
        """The measurements of the true geometry, on the scan's slices but with far finer pixels."""
        axes = zip((self.grid.y, self.grid.x), self.scanner.voxel_mm[1:], strict=True)
        fine = Grid(self.grid.z, *(np.arange(axis[0], axis[-1] + step, TRUTH_PIXEL_MM) for axis, step in axes))
        mask = _coronal(true_mask(list(self.neck.carotids.values()), fine))
        affine = _coronal_affine(fine, (self.scanner.spacing_mm[0], TRUTH_PIXEL_MM, TRUTH_PIXEL_MM))
        return measure_mask(Image.from_array(mask, affine=affine), mask)


def neck_phantom(
    seed: int,
    *,
    length_mm: float = 60.0,
    scanner: Scanner | None = None,
    shape_zyx: tuple[int, int, int] | None = None,
    sides: tuple[str, ...] = tuple(SIDES),
    varied: bool = False,
    stack_mm: float | None = None,
) -> NeckPhantom:
    """A random neck. Unless `shape_zyx` is given, the field of view is random too, but holds both carotids.

    Args:
        varied: Whether tissues may have any contrast, with grey blood, tight stenoses and saturation bands.
        stack_mm: The spacing of thick axial slices, in place of the scanner's own.
    """
    random = RandomDraws(seed)
    if shape_zyx and scanner:
        length_mm = shape_zyx[0] * scanner.spacing_mm[0]
    neck = draw_neck(random, (-length_mm / 2, length_mm / 2), varied=varied)
    scanner = scanner or draw_scanner(random, neck.plain)
    scanner = vary_scanner(random, scanner, neck) if varied else scanner
    scanner = as_stack(random, scanner, stack_mm) if stack_mm else scanner
    outers = [outer for artery in neck.carotids.values() for outer in artery.outers]
    centres, reach = np.concatenate([outer.centre for outer in outers]), max(outer.radius.max() for outer in outers)
    bounds = np.array([(axis.min(), axis.max()) for axis in (centres.imag, centres.real)])
    if shape_zyx is None:
        bounds += (reach + MARGIN_MM + random.generator.uniform(0, 25, (2, 2))) * (-1, 1)
        sizes = np.array([length_mm, *np.ptp(bounds, axis=1)])
        shape_zyx = tuple((sizes / scanner.spacing_mm).astype(int))
    grid = Grid.around((0, *bounds.mean(axis=1)), shape_zyx, scanner.spacing_mm)
    neck = replace(neck, carotids={side: neck.carotids[side] for side in sides})
    signal = np.clip(scan(neck, scanner, grid, random) * 400 + (0 if scanner.rician else 500), 0, 4095)
    image = Image.from_array(_coronal(signal.astype(np.int16)), affine=_coronal_affine(grid, scanner.spacing_mm))
    return NeckPhantom(image, _coronal(true_mask(list(neck.carotids.values()), grid)), neck, scanner, grid)


def _coronal(axial: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(axial[::-1].transpose(1, 0, 2))


def _coronal_affine(grid: Grid, voxel_mm: tuple[float, float, float]) -> np.ndarray:
    z, y, x = voxel_mm
    return np.array([[-x, 0, 0, -grid.x[0]], [0, 0, -y, -grid.y[0]], [0, -z, 0, grid.z[-1]], [0, 0, 0, 1]])


def write_samples(folder: Path) -> None:
    """One crowded neck with plaque and both bifurcations, its true mask and its true measurements."""
    phantom = neck_phantom(SAMPLE_SEED, scanner=SAMPLE_SCANNER, shape_zyx=(80, 72, 180))
    folder.mkdir(parents=True, exist_ok=True)
    write_nifti(to_uint8(phantom.image.pixels), phantom.image, folder / "neck.nii.gz")
    write_mask(phantom.mask, phantom.image, folder / "neck_gt")
    write_table(folder / "answers.csv", [{"file": "neck.nii.gz", **phantom.answers().values(TASK.columns)}])
