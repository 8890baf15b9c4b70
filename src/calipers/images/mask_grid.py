"""Laying a mask on its image's grid. Nothing is resampled: their voxels must coincide."""

from __future__ import annotations

import numpy as np

from calipers.errors import CalipersError
from calipers.images.image import LPS_TO_RAS, Image

_GRID_TOLERANCE_PX = 0.25


def on_grid_of(image: Image, values: np.ndarray, affine: np.ndarray | None, cropped: bool = False) -> np.ndarray:
    """Flip and permute `values` to the axes of `image`. If they may be `cropped`, fill the rest with zeros.

    Without an `affine`, only the size is compared.
    """
    whole = values.size == image.pixels.size
    if image.turned and affine is None and values.shape == image.pixels.swapaxes(1, 2).shape != image.pixels.shape:
        affine = LPS_TO_RAS  # it was drawn on the pixels as they are stored
    placed = image.oriented or image.turned
    # A script that labels a plain picture does not know its grid, and writes an identity or the pixel size.
    if affine is not None and whole and not placed and np.allclose(affine[:2] * (1 - np.eye(2, 4)), 0):
        affine = None
    if affine is not None and (whole or cropped):
        return _reoriented(values, affine, image, cropped)
    if values.shape != image.pixels.shape:
        raise CalipersError(f"its size is {_size(values)}, but the image's is {_size(image.pixels)}")
    return values


def _reoriented(values: np.ndarray, affine: np.ndarray, image: Image, cropped: bool) -> np.ndarray:
    to_image = np.linalg.solve(image.affine, affine)[:3]
    last = np.array(values.shape[::-1]) - 1
    if len(values) == len(image.pixels) == 1:  # a still has no meaningful thickness
        to_image[2], to_image[:, 2] = 0, (0, 0, 1)
    steps, origin = np.round(to_image[:, :3]), np.round(to_image[:, 3])
    error_px = np.abs(to_image[:, :3] - steps) @ last + np.abs(to_image[:, 3] - origin)
    before = origin + np.minimum(steps, 0) @ last
    after = np.array(image.pixels.shape[::-1]) - 1 - before - np.abs(steps) @ last
    coincide = np.array_equal(steps @ steps.T, np.eye(3)) and error_px.max() <= _GRID_TOLERANCE_PX
    misfit = CalipersError(
        f"it is on another grid ({_size(values)}): its spacing, origin or orientation differs from the image's"
    )
    if not coincide:
        raise misfit
    columns_first = np.flip(values.T, tuple(np.flatnonzero(steps.sum(axis=0) < 0)))
    columns_first = columns_first.transpose(np.abs(steps).argmax(axis=1))
    margins = np.stack([before, after], axis=1).astype(int)
    if margins.min() < 0:  # Slicer may save an oblique volume's segments with an empty slice beyond it
        beyond = np.maximum(-margins, 0)
        within = columns_first[tuple(map(slice, beyond[:, 0], np.maximum(columns_first.shape - beyond[:, 1], 0)))]
        if not cropped or not within.any() or np.count_nonzero(within) < np.count_nonzero(values):
            raise misfit
        columns_first = within
    return np.ascontiguousarray(np.pad(columns_first, np.maximum(margins, 0)).T)


def _size(frames: np.ndarray) -> str:
    return " x ".join(map(str, frames.shape[::-1]))
