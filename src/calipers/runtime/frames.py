"""Measuring a still, or the clearest frame of a clip, with networks that see one picture at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calipers.core.result import Result
from calipers.images import Image

MAX_FRAMES_TRIED = 32
_MIN_SIDE_PX = 16


class Attempt(NamedTuple):
    """One frame's unchecked result, what is wrong with it, and its likely error in any unit."""

    result: Result
    doubts: list[str]
    error: float


def still_of(image: Image, frame: int) -> Image:
    return image if len(image.pixels) == 1 else replace(image, pixels=image.pixels[frame : frame + 1])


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
