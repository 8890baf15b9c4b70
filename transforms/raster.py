"""Pixels on a grid, as the steps of a bundle see them, and their way from and to MONAI's tensors.

Arrays and tensors follow MONAI: (channels, x, y) or (channels, x, y, z), where x counts a picture's columns, y its
rows, and z its frames or slices. That is the order in which all of MONAI's readers load a file.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from calipers.errors import CalipersError
from calipers.images import Image, Spacing, to_uint8, voxel_sizes
from calipers.images.calibration import calibration_of_grid
from calipers.images.grey import rgb_to_grey
from calipers.images.image import plain_pixels
from calipers.transforms.windows import Pyramid, Window
from calipers.upstream import pydicom_reader_axes, pydicom_reader_scaling

_OWN_AXES = "zcyx"
_MAX_CHANNELS = 32


@dataclass(frozen=True, eq=False)
class Raster:
    """An image or a prediction. Our steps pass these to each other, so that measuring needs no torch.

    Attributes:
        values: (frames or slices, channels, rows, columns), as the networks take and give them.
        affine: (column, row, frame) to RAS, in millimetres if `meta["calibrated"]`.
        meta: As a `MetaTensor`'s. `input_affine` and `input_shape` are the grid of the image that it came from.
    """

    values: np.ndarray
    affine: np.ndarray
    meta: Mapping[str, Any]

    @classmethod
    def of(cls, source: Any) -> Raster:
        """From an `Image`, an array, a tensor or a `MetaTensor`, with a channel axis or just as it was loaded."""
        if isinstance(source, Raster):
            return source
        if isinstance(source, Image):
            return cls._of_image(source)
        array, meta = as_array(source), dict(getattr(source, "meta", {}))
        axes = _axes_of(array, meta)
        missing = [axis for axis in _OWN_AXES if axis not in axes]
        values = np.einsum(f"{axes}{''.join(missing)}->{_OWN_AXES}", array.reshape(*array.shape, *[1] * len(missing)))
        affine = _in_three_dimensions(meta.pop("affine", np.eye(4)))
        if "calibrated" not in meta:
            scaling = pydicom_reader_scaling(meta)
            # After a resampling, only the file's own affine tells a default from a size. Pillow's reader gives none.
            resampled = bool(getattr(source, "applied_operations", ()))
            original = _in_three_dimensions(meta.get("original_affine", np.eye(4) if resampled else affine))
            meta["calibrated"] = calibration_of_grid(original @ scaling, len(values)).spacing_mm is not None
            affine = affine @ scaling
        meta.setdefault("input_affine", affine)
        meta.setdefault("input_shape", np.array(values[:, 0].shape[::-1]))
        return cls(values, affine, meta)

    @classmethod
    def _of_image(cls, image: Image) -> Raster:
        sizes = voxel_sizes(image.affine)
        affine = image.affine * [*np.divide([*image.pixel_shape, image.slice_spacing_mm or sizes[2]], sizes), 1]
        shape = np.array(image.pixels.shape[::-1])
        grids = {"input_affine": affine, "input_shape": shape, "original_affine": image.affine, "spatial_shape": shape}
        return cls(image.pixels[:, None], affine, {"calibrated": image.calibration.spacing_mm is not None, **grids})

    def like(self, source: Any, *, keep_z: bool = False) -> Any:
        """This raster as the kind of thing that `source` is, with its axes. `keep_z` gives a still a z axis."""
        if isinstance(source, Raster):
            return self
        axes = "cxyz" if keep_z else _axes_of(as_array(source), getattr(source, "meta", {}))
        if isinstance(source, np.ndarray):
            return self._arranged(axes)
        tensor = self._tensor(axes).to(source.device)
        if not hasattr(source, "meta"):
            return tensor.as_tensor()
        tensor.applied_operations = list(source.applied_operations)
        return tensor

    @cached_property
    def tensor(self) -> Any:
        """A float `MetaTensor` with its channels first, and with a z axis only if there are several frames."""
        return self._tensor("cxy")

    def _tensor(self, axes: str) -> Any:
        import torch
        from monai.data import MetaTensor

        values = torch.from_numpy(np.array(self._arranged(axes), np.float32, order="C"))
        meta = {"original_channel_dim": 0, **self.meta} if axes[0] == "c" else dict(self.meta)
        return MetaTensor(values, meta={**meta, "affine": torch.tensor(self.affine)})

    def _arranged(self, axes: str) -> np.ndarray:
        """The values on `axes`, and on the channel or z axis too where one is needed."""
        frames, channels = self.values.shape[:2]
        if channels > 1 and "c" not in axes:
            axes = "c" + axes
        if frames > 1 and "z" not in axes:
            axes += "z"
        single = "".join(axis for axis in _OWN_AXES if axis not in axes)
        arranged = np.einsum(f"{_OWN_AXES}->{axes}{single}", self.values)
        return arranged.reshape(arranged.shape[: len(axes)])

    def with_values(self, values: np.ndarray, window: Window | None = None, **meta: Any) -> Raster:
        """Other values on this grid or, with `window`, on that window of it."""
        affine = self.affine if window is None else self.affine @ window.in_three_dimensions
        return Raster(values, affine, {**self.meta, **meta} if meta else self.meta)

    @property
    def input_affine(self) -> np.ndarray:
        """Of the image that this came from."""
        return as_array(self.meta["input_affine"])

    def empty_mask(self, on_input_grid: bool) -> Raster:
        """One channel of zeros, on this grid or on that of the image that this came from."""
        if not on_input_grid:
            return self.with_values(np.zeros(self.values[:, :1].shape, np.uint8))
        columns, rows, frames = as_array(self.meta["input_shape"]).tolist()
        return Raster(np.zeros((frames, 1, rows, columns), np.uint8), self.input_affine, self.meta)

    def resampled_to_input(self) -> Raster:
        """A label map on the grid of the image that it came from. Each voxel there takes its nearest label."""
        mask = self.empty_mask(on_input_grid=True)
        matrix = mask.matrix_to(self.affine)
        if mask.values.shape == self.values.shape and np.allclose(matrix, np.eye(4), atol=1e-4):
            return self
        from scipy import ndimage

        labels, resampled = self.values[:, 0].T, mask.values[:, 0].T
        ndimage.affine_transform(labels, matrix[:3], output=resampled, order=0, mode="grid-constant")
        return mask

    def matrix_to(self, affine: np.ndarray) -> np.ndarray:
        """(4, 4): from this raster's voxels to those of the grid that `affine` places."""
        # NumPy's own inverse wakes BLAS threads, which then spin on the cores that the network needs.
        return cv2.invert(affine)[1] @ self.affine

    def window_on(self, affine: np.ndarray) -> Window:
        """This raster's frames as a window on those of the grid that `affine` places."""
        return Window(self.matrix_to(affine)[:2, (0, 1, 3)], self.values.shape[2:])

    @property
    def pixel_size(self) -> Spacing:
        """(x, y), in millimetres if it is calibrated."""
        x, y, _ = voxel_sizes(self.affine).tolist()
        return x, y

    @cached_property
    def grey(self) -> np.ndarray:
        """An image's (frames, rows, columns). Three or four channels are colour, and any more are a clip's frames."""
        frames, channels = self.values.shape[:2]
        if channels == 1:
            return plain_pixels(self.values[:, 0])
        if channels in (3, 4):
            return plain_pixels(rgb_to_grey(np.moveaxis(self.values, 1, -1)))
        if frames > 1:
            raise CalipersError(f"an image has one channel, or three or four for colour, and this has {channels}")
        return plain_pixels(self.values[0])

    @cached_property
    def pyramids(self) -> list[Pyramid]:
        """One for each frame of an image, shared by all the networks that look at it."""
        return [Pyramid(frame) for frame in to_uint8(self.grey)]

    def image(self) -> Image:
        """As Calipers' own type, with a calibration only if the affine is one."""
        if self.meta["calibrated"]:
            return Image.from_array(self.grey[..., None], affine=self.affine)
        return Image(self.grey)


def as_array(source: Any) -> np.ndarray:
    """An array or a tensor on any device, as an array."""
    if not hasattr(source, "detach"):
        return np.asarray(source)
    tensor = source.detach().cpu()
    return np.asarray(tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor)


def _axes_of(array: np.ndarray, meta: Mapping[str, Any]) -> str:
    """What each axis is. A file that has just been loaded has its channels last, if it has any."""
    if axes := pydicom_reader_axes(array.shape, meta):
        return axes
    loaded = tuple(as_array(meta.get("spatial_shape", ())).tolist())
    if len(loaded) in (2, 3) and array.shape[: len(loaded)] == loaded and array.ndim <= len(loaded) + 1:
        return ("xyz"[: len(loaded)] + "c")[: array.ndim]
    if array.ndim == 2:
        return "xy"
    if array.ndim not in (3, 4) or len(array) > _MAX_CHANNELS:
        raise CalipersError(
            f"expected (channels, x, y) or (channels, x, y, z), but got {array.shape}; "
            "decollate a batch, and add a missing channel axis with EnsureChannelFirstd"
        )
    return "cxyz"[: array.ndim]


def _in_three_dimensions(affine: Any) -> np.ndarray:
    """ITK gives a 2D picture a 3 x 3 affine."""
    matrix = np.array(as_array(affine), dtype=float)
    if len(matrix) == 4:
        return matrix
    widened = np.eye(4)
    widened[np.ix_((0, 1, 3), (0, 1, 3))] = matrix
    return widened
