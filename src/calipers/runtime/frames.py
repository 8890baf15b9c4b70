"""Measuring a still, or the clearest frame of a clip, with networks that see one picture at a time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from calipers.core.result import Result
from calipers.images import Image, to_uint8

MAX_FRAMES_TRIED = 32
_MIN_SIDE_PX = 16
_CROP_SHARES = (1.0, 0.5)


class Attempt(NamedTuple):
    """One frame's unchecked result, what is wrong with it, and its likely error in any unit."""

    result: Result
    doubts: list[str]
    error: float


def still_of(image: Image, frame: int) -> Image:
    return image if len(image.pixels) == 1 else replace(image, pixels=image.pixels[frame : frame + 1])


def crops_around(image: Image, frame: int, centre: np.ndarray) -> Iterator[tuple[Image, np.ndarray]]:
    """Ever smaller square stills around an (x, y) that a person pointed at, each with the place of its first pixel."""
    for share in _CROP_SHARES:
        side = max(round(min(image.pixels.shape[1:]) * share), _MIN_SIDE_PX)
        crop = cv2.getRectSubPix(to_uint8(image.pixels[frame]), (side, side), tuple(centre.tolist()))
        yield replace(image, pixels=crop[None]), centre - (side - 1) / 2


def clearest(image: Image, attempt: Callable[[int], Attempt | None]) -> Result | None:
    """The best frame's result, with its doubts. Of a clip, a person must confirm that it shows the right plane."""
    attempts = {frame: found for frame in frames_to_try(image) if (found := attempt(frame))}
    if not attempts:
        return None
    frame = min(attempts, key=lambda frame: (len(attempts[frame].doubts), attempts[frame].error))
    best = attempts[frame].result.doubted(*attempts[frame].doubts)
    if len(image.pixels) == 1:
        return best
    return best.doubted(f"frame {frame} of this clip is the clearest; check that it shows the standard plane")


def frames_to_try(image: Image) -> list[int]:
    count, *sides_px = image.pixels.shape
    if min(sides_px) < _MIN_SIDE_PX:
        return []
    if count <= MAX_FRAMES_TRIED:
        return list(range(count))
    return np.linspace(0, count - 1, MAX_FRAMES_TRIED).round().astype(int).tolist()
