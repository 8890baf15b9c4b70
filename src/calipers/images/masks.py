"""Label maps on an image's own grid."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from calipers.errors import CalipersError
from calipers.files import replacing, write_bytes
from calipers.images.image import Image
from calipers.images.reading import read_image

_PNG_MASK_FORMATS = ("png", "jpeg", "tiff", "bmp", "array")
_GRID_TOLERANCE_PX = 0.25


def mask_suffix(image: Image) -> str:
    """ ".png" for one plain picture, and ".nii.gz" for anything with frames or geometry."""
    plain = image.format in _PNG_MASK_FORMATS and len(image.pixels) == 1 and not image.oriented
    return ".png" if plain else ".nii.gz"


def write_mask(mask: np.ndarray, image: Image, stem: str | Path) -> Path:
    """Write label values, shaped like `image.pixels` (or one frame of a still), to `stem` + `mask_suffix`.

    Raises:
        OSError: The mask could not be written whole. No part of it is left.
    """
    labels = np.asarray(mask, dtype=np.uint8)
    labels = labels[None] if labels.ndim == 2 else labels
    if labels.shape != image.pixels.shape:
        raise ValueError(f"the mask is {labels.shape}, but its image is {image.pixels.shape}")
    path = Path(f"{stem}{mask_suffix(image)}")
    if path.suffix == ".png":
        write_bytes(path, cv2.imencode(".png", labels[0])[1].tobytes())
    else:
        from calipers.images.volumes import write_nifti

        with replacing(path) as partial:
            write_nifti(labels, image, partial)
    return path


def read_mask(path: str | Path, image: Image | None = None) -> np.ndarray:
    """Label values as uint8 (frames or slices, rows, columns).

    A palette picture gives its indices, and a black-and-white one gives 0 and 1. With `image`, the
    mask must lie on that image, and comes back in its axis order however the file is oriented.
    """
    path = Path(path)
    try:
        mask = read_image(path)
        labels = label_values(mask)
        return labels if image is None else on_grid_of(image, labels, mask.affine if mask.oriented else None)
    except CalipersError as error:
        raise CalipersError(f"mask {path.name}: {error}") from error


def on_grid_of(image: Image, labels: np.ndarray, affine: np.ndarray | None) -> np.ndarray:
    """Flip and permute `labels` to the axes of `image`. Without geometry on both, only the size is compared."""
    if affine is not None and image.oriented:
        labels = reoriented(labels, affine, image)
    if labels.shape != image.pixels.shape:
        raise CalipersError(f"its size is {_size(labels)}, but the image's is {_size(image.pixels)}")
    return labels


def reoriented(labels: np.ndarray, affine: np.ndarray, image: Image) -> np.ndarray:
    """`labels`, placed by `affine`, in the axis order of `image`. Its voxels must coincide with the image's."""
    to_image = np.linalg.solve(image.affine, affine)[:3]
    shape = np.array(labels.shape[::-1])
    if shape[2] == 1 and len(image.pixels) == 1:  # a still has no meaningful thickness
        to_image[2], to_image[:, 2] = 0, (0, 0, 1)
    steps = np.round(to_image[:, :3])
    origin = (steps < 0) @ (shape - 1)
    error_px = np.abs(to_image[:, :3] - steps) @ (shape - 1) + np.abs(to_image[:, 3] - origin)
    if not np.array_equal(steps @ steps.T, np.eye(3)) or error_px.max() > _GRID_TOLERANCE_PX:
        raise CalipersError(
            f"it is on another grid ({_size(labels)}): its spacing, origin or orientation differs from the image's"
        )
    columns_first = np.flip(labels.T, tuple(np.flatnonzero(steps.sum(axis=0) < 0)))
    return np.ascontiguousarray(columns_first.transpose(np.abs(steps).argmax(axis=1)).T)


def label_values(mask: Image) -> np.ndarray:
    """The labels of a mask that was read as an image."""
    pixels = mask.pixels
    if mask.format in ("png", "bmp", "tiff", "gif") and len(pixels) == 1:
        import PIL.Image

        with PIL.Image.open(str(mask.path)) as picture:
            if picture.mode == "P":
                pixels = np.asarray(picture)[None]
    low, high = pixels.min(), pixels.max()
    if mask.format == "jpeg" and high > 127:  # compression blurs black and white
        return (pixels > 127).astype(np.uint8)
    if high in (255, 65535) and ((pixels == 0) | (pixels == high)).all():
        return (pixels > 0).astype(np.uint8)
    if low < 0 or high > 255 or (pixels.dtype.kind == "f" and np.abs(pixels - np.rint(pixels)).max() > 1e-3):
        raise CalipersError(f"labels must be whole numbers from 0 to 255, but these run from {low:g} to {high:g}")
    return (np.rint(pixels) if pixels.dtype.kind == "f" else pixels).astype(np.uint8)


def _size(frames: np.ndarray) -> str:
    return " x ".join(map(str, frames.shape[::-1]))
