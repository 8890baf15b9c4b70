"""Labelled pictures of any size, on canvases of one size that the training device holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from calipers.images import Image, to_uint8
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.preparing_monai import SquarePixelsd
from calipers.transforms.raster import Raster

FIRST_PHANTOM_SEED = 1_000_000  # the samples and the tests use small seeds
_CANVAS = (540, 800)

Labelled = tuple[np.ndarray, Ellipse | None]


class Pictures(NamedTuple):
    """uint8 pictures at the top left of a canvas, at full and half size, with their (x, y) sizes and ellipses.

    The columns of each of the `matrices` are an ellipse's semi-major and semi-minor axis.
    """

    full: Tensor
    half: Tensor
    sizes: Tensor
    centers: Tensor
    matrices: Tensor

    def to(self, device: torch.device) -> Pictures:
        return Pictures(*(part.to(device) for part in self))

    def take(self, indices: Tensor) -> Pictures:
        return Pictures(*(part.index_select(0, indices) for part in self))


def fitted(image: Image) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A still in square pixels that fits the canvas, and the (x, y) scale and offset that take its points there."""
    picture = to_uint8(SquarePixelsd("image").apply(Raster.of(image), {}).grey[0])
    shrink = min(1.0, *np.divide(_CANVAS, picture.shape))
    size = np.maximum(np.rint(np.array(picture.shape[::-1]) * shrink), 2).astype(int)
    scale = size / image.pixels.shape[:0:-1]
    return cv2.resize(picture, tuple(size.tolist()), interpolation=cv2.INTER_AREA), scale, scale / 2 - 0.5


def fitted_with_ellipse(image: Image, ellipse: Ellipse | None) -> Labelled:
    picture, scale, offset = fitted(image)
    return picture, ellipse and ellipse.scaled(scale, offset)


def stack(labelled: Sequence[Labelled], keep_full: bool, blur_px: float = 0.0) -> Pictures:
    """`blur_px` smooths the half-size pictures, so that they can be shrunk further without aliasing."""
    full = np.zeros((len(labelled), 1, *(_CANVAS if keep_full else (0, 0))), np.uint8)
    half = np.zeros((len(labelled), 1, _CANVAS[0] // 2, _CANVAS[1] // 2), np.uint8)
    for index, (picture, _) in enumerate(labelled):
        halved = cv2.GaussianBlur(cv2.pyrDown(picture), (0, 0), blur_px) if blur_px else cv2.pyrDown(picture)
        half[index, 0, : halved.shape[0], : halved.shape[1]] = halved
        if keep_full:
            full[index, 0, : picture.shape[0], : picture.shape[1]] = picture
    ellipses = [ellipse or Ellipse(0, 0, 1, 1, 0) for _, ellipse in labelled]
    geometry = (
        [picture.shape[::-1] for picture, _ in labelled],
        [ellipse.center for ellipse in ellipses],
        [ellipse.axes.T for ellipse in ellipses],
    )
    return Pictures(*map(torch.from_numpy, (full, half, *(np.array(part, np.float32) for part in geometry))))
