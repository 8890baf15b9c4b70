"""Viewing a scan of any orientation as axial slices, without copying or resampling it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from calipers.errors import CalipersError
from calipers.images.image import Image, apply_affine, voxel_sizes
from calipers.transforms.cross_sections import AxialVolume
from calipers.transforms.vessel_sections import Section, paint_sections

ASSUMED_VOXEL_MM = 0.5  # Sets the scale of the search in a scan with no calibration. It reaches no result.
LARGEST_FIELD_MM = 700
COARSEST_PIXEL_MM = 3.0
FINEST_VOXEL_MM = 0.05
HEAD_BACK_LEFT = np.array([[0, 0, 1], [0, -1, 0], [-1, 0, 0]])  # In RAS.


@dataclass(frozen=True, eq=False)
class AxialFrame:
    """How an image's (slice, row, column) axes map to (z, y, x): towards the head, the back and the patient's left.

    Attributes:
        axes: The image's axis nearest to each of z, y and x.
        reversed: Whether that axis runs the other way.
    """

    image: Image
    axes: tuple[int, ...]
    reversed: tuple[bool, ...]
    spacing_mm: tuple[float, float, float]

    @classmethod
    def of(cls, image: Image) -> AxialFrame:
        if min(image.pixels.shape) == 1:
            raise CalipersError("this is a 2D image, and the carotid wall is measured in a 3D scan")
        alignment = HEAD_BACK_LEFT @ (image.affine[:3, :3] / voxel_sizes(image.affine))[:, ::-1]
        axes = max(permutations(range(3)), key=lambda order: abs(alignment[range(3), order]).sum())
        column_mm, row_mm = image.calibration.spacing_mm or (ASSUMED_VOXEL_MM, ASSUMED_VOXEL_MM)
        z, y, x = ((image.slice_spacing_mm or column_mm, row_mm, column_mm)[axis] for axis in axes)
        frame = cls(image, axes, tuple(alignment[range(3), axes] < 0), (z, y, x))
        frame._check_scale()
        return frame

    def _check_scale(self) -> None:
        size = " × ".join(f"{step:.3g}" for step in self.spacing_mm[::-1])
        if max(self.spacing_mm[1:]) > COARSEST_PIXEL_MM:
            raise CalipersError(
                f"voxels of {size} mm are too coarse to show a carotid wall: "
                f"across the neck they must be at most {COARSEST_PIXEL_MM:g} mm"
            )
        if min(self.spacing_mm) < FINEST_VOXEL_MM:
            raise CalipersError(f"voxels of {size} mm are too small for a neck MRI: is the spacing in other units?")
        if (field := self.volume.extent_mm.max()) > LARGEST_FIELD_MM:
            raise CalipersError(
                f"the scan spans {field:.0f} mm, and the limit is {LARGEST_FIELD_MM}: crop it to the neck"
            )

    @property
    def calibrated(self) -> bool:
        return self.image.calibration.spacing_mm is not None

    @property
    def volume(self) -> AxialVolume:
        return AxialVolume(self.axial(self.image.pixels), self.spacing_mm)

    def axial(self, array: np.ndarray) -> np.ndarray:
        """A (z, y, x) view of an array on the image's grid. Writing to it writes to the array."""
        return np.flip(array.transpose(self.axes), tuple(np.flatnonzero(self.reversed)))

    def paint(self, sections: list[Section]) -> np.ndarray:
        """A mask of the sections on the image's grid."""
        mask = np.zeros(self.image.pixels.shape, np.uint8)
        paint_sections(self.axial(mask), sections, self.spacing_mm[1:])
        return mask

    def from_voxels(self, column_row_slice: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The axial slices, and the places in them, of the image's voxels, given as (n, 3)."""
        z, y, x = self._reverse(np.asarray(column_row_slice, float)[:, ::-1][:, list(self.axes)]).T
        return z, x * self.spacing_mm[2] + 1j * y * self.spacing_mm[1]

    def to_voxels(self, slice_index: ArrayLike, places: ArrayLike) -> np.ndarray:
        """(..., 3): the image's (column, row, slice) coordinates of places in axial slices."""
        y, x = np.imag(places) / self.spacing_mm[1], np.real(places) / self.spacing_mm[2]
        zyx = self._reverse(np.stack(np.broadcast_arrays(slice_index, y, x), axis=-1))
        return zyx[..., np.argsort(self.axes)[::-1]]

    def to_ras(self, slice_index: ArrayLike, places: ArrayLike) -> np.ndarray:
        return apply_affine(self.image.affine, self.to_voxels(slice_index, places))

    def own_slice(self, slice_index: int) -> int:
        """An axial slice's index along the image's own foot-to-head axis."""
        return int(self._reverse(np.array([slice_index, 0, 0]))[0])

    def _reverse(self, zyx: np.ndarray) -> np.ndarray:
        return np.where(self.reversed, np.array(self.image.pixels.shape)[list(self.axes)] - 1 - zyx, zyx)

    def side_of(self, x_mm: float) -> str:
        """The side of a lone artery: by its place in the scan or, if that is centred on it, in the scanner."""
        volume = self.volume
        sample = volume.voxels[:: max(len(volume.voxels) // 8, 1)].astype(np.float32)
        profile = (sample - sample.min()).sum(axis=(0, 1)) + 1e-6
        midline = float(np.average(np.arange(len(profile)), weights=profile)) * self.spacing_mm[2]
        if abs(x_mm - midline) < 8 and self.image.oriented:
            return "left" if self.to_ras(len(volume.voxels) / 2, complex(x_mm, volume.middle.imag))[0] < 0 else "right"
        return "left" if x_mm > midline else "right"
