"""Turn a picture or a video upright, as a viewer shows it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calipers.images.image import Image

_EXIF_ORIENTATION = 0x0112


class Turn(NamedTuple):
    """From stored pixels to those shown: first swap x and y, and then reverse either."""

    transposed: bool = False
    reverses_x: bool = False
    reverses_y: bool = False


_EXIF_TURNS = {
    2: Turn(reverses_x=True),
    3: Turn(reverses_x=True, reverses_y=True),
    4: Turn(reverses_y=True),
    5: Turn(transposed=True),
    6: Turn(transposed=True, reverses_x=True),
    7: Turn(transposed=True, reverses_x=True, reverses_y=True),
    8: Turn(transposed=True, reverses_y=True),
}


def exif_turn(exif: bytes) -> Turn:
    """The turn that EXIF data asks for. Viewers ignore data that is malformed."""
    if not exif:
        return Turn()
    import PIL.Image

    fields = PIL.Image.Exif()
    try:
        fields.load(exif)
        return _EXIF_TURNS.get(fields[_EXIF_ORIENTATION], Turn())
    except Exception:  # Pillow fails in many ways
        return Turn()


def upright(image: Image, turn: Turn) -> Image:
    """An uncalibrated image as it is shown. Its affine still leads to where ITK and 3D Slicer place each pixel."""
    if not any(turn):
        return image
    pixels, affine, aspect = image.pixels, image.affine.copy(), image.pixel_aspect
    if turn.transposed:
        pixels, affine, aspect = pixels.swapaxes(1, 2), affine[:, [1, 0, 2, 3]], 1 / aspect
    for axis, reverses in enumerate((turn.reverses_x, turn.reverses_y)):
        if reverses:
            pixels = np.flip(pixels, 2 - axis)
            affine[:, 3] += affine[:, axis] * (pixels.shape[2 - axis] - 1)
            affine[:, axis] *= -1
    return replace(image, pixels=np.ascontiguousarray(pixels), affine=affine, pixel_aspect=aspect, turned=True)
