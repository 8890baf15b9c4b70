"""The ways to look through an image. In a view, a point is (x, y) on one of its slices, or a clip's frames."""

from typing import NamedTuple

import numpy as np
from nibabel.orientations import aff2axcodes

from calipers.errors import CalipersError
from calipers.images import Image, to_uint8

# Where the slices, the rows and the columns run, as a radiologist hangs them.
_PLANES = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}
_OPPOSITE = dict(zip("RLAPSI", "LRPAIS", strict=True))
_WHITE_PERCENTILE = 99.5


class View(NamedTuple):
    """The image's own voxels, turned and mirrored but never resampled. Its slices keep the file's numbers.

    Attributes:
        axes: The axis of `Image.pixels` that its slices, its rows and its columns run along.
        flips: Those of its own axes that run backwards.
        shape: Its slices, rows and columns.
        pixel_shape: A pixel's (width, height), in millimetres if the image is calibrated.
        letters: The patient's directions at the left, right, top and bottom; empty if they are not known.
    """

    axes: tuple[int, ...]
    flips: tuple[int, ...]
    shape: tuple[int, ...]
    pixel_shape: tuple[float, float]
    letters: str = ""

    def of(self, array: np.ndarray) -> np.ndarray:
        """Writing to it writes to the array."""
        return np.flip(array.transpose(self.axes), self.flips)

    def plane(self, array: np.ndarray, index: int) -> np.ndarray:
        if not 0 <= index < self.shape[0]:
            raise CalipersError(f"there is no frame or slice {index}")
        return self.of(array)[index]

    def to_grid(self, points_xy: np.ndarray, index: int) -> np.ndarray:
        """As (column, row, slice) of the image."""
        own = self._flipped(np.insert(points_xy[:, ::-1], 0, index, axis=1))
        return own[:, np.argsort(self.axes)[::-1]]

    def from_grid(self, points: np.ndarray) -> np.ndarray:
        """The image's (column, row, slice) as (x, y, index)."""
        return self._flipped(points[:, ::-1][:, self.axes])[:, ::-1]

    def _flipped(self, points: np.ndarray) -> np.ndarray:
        return np.where(np.isin(range(3), self.flips), np.subtract(self.shape, 1) - points, points)


def views_of(image: Image, is_volume: bool) -> dict[str, View]:
    """By name, the usual one first."""
    if not is_volume:
        return {"frames": View((0, 1, 2), (), image.pixels.shape, image.pixel_shape)}
    runs = aff2axcodes(image.affine)[::-1]
    width, height = image.pixel_shape
    steps, views = (image.slice_spacing_mm or width, height, width), {}
    for name, wanted in _PLANES.items():
        axes = tuple(next(axis for axis in range(3) if runs[axis] in (way, _OPPOSITE[way])) for way in wanted)
        flips = tuple(own for own in (1, 2) if runs[axes[own]] != wanted[own])
        down, across = wanted[1], wanted[2]
        letters = _OPPOSITE[across] + across + _OPPOSITE[down] + down if image.oriented else ""
        shape = tuple(image.pixels.shape[axis] for axis in axes)
        views[name] = View(axes, flips, shape, (steps[axes[2]], steps[axes[1]]), letters)
    return views


def grey_levels(image: Image, is_volume: bool) -> np.ndarray:
    """What the screen shows, as uint8. In MRI a few bright voxels would leave the rest dark."""
    if not is_volume:
        return to_uint8(image.pixels)
    black, white = np.percentile(image.pixels[::2, ::4, ::4], [0, _WHITE_PERCENTILE])
    gain = np.float32(255 / (white - black) if white > black else 1)
    return np.stack([((plane - np.float32(black)) * gain).clip(0, 255).astype(np.uint8) for plane in image.pixels])
