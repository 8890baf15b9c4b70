"""Animated GIFs, written a frame at a time on one fixed palette, which is quick and does not flicker."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from calipers.files import replacing

_UNTIMED_FRAME_MS, _SHORTEST_FRAME_MS = 50, 20  # browsers slow down anything shorter
_SMOOTH_FRAME_MS = 70  # motion is still smooth at this pace
_FRAMES_WANTED, _MAX_FRAMES = 140, 400
_GREYS, _CUBE = 64, (5, 6, 6)  # the palette's greys, and its levels of blue, green and red


def thinned(frame_count: int, frame_times_ms: np.ndarray | None) -> tuple[range, int]:
    """The frames to show, and for how many milliseconds each. A long or fast clip is thinned, and keeps its speed."""
    frame_ms = _UNTIMED_FRAME_MS if frame_times_ms is None else max(float(np.median(np.diff(frame_times_ms))), 1e-3)
    step = max(
        min(math.ceil(frame_count / _FRAMES_WANTED), int(_SMOOTH_FRAME_MS / frame_ms)),
        math.ceil(frame_count / _MAX_FRAMES),
        math.ceil(min(_SHORTEST_FRAME_MS / frame_ms, 4)),
    )
    return range(0, frame_count, step), int(max(round(step * frame_ms, -1), _SHORTEST_FRAME_MS))


def write_animation(pictures: Iterable[np.ndarray], frame_ms: int, path: Path) -> Path:
    """BGR pictures, on a loop. Each covers the top left of the first, so a caption below is drawn only once."""
    from PIL import GifImagePlugin, Image

    palette, indices = _palette()
    with replacing(path) as partial, partial.open("wb") as file:
        for number, picture in enumerate(pictures):
            packed = cv2.cvtColor(picture, cv2.COLOR_BGR2BGR565).view(np.uint16)[..., 0]
            frame = Image.fromarray(indices.take(packed))
            frame.putpalette(palette)
            if not number:
                file.writelines(GifImagePlugin.getheader(frame, info={"loop": 0, "optimize": False})[0])
            file.writelines(GifImagePlugin.getdata(frame, duration=frame_ms, disposal=1))
        file.write(b";")
    return path


@cache
def _palette() -> tuple[bytes, np.ndarray]:
    """As RGB, and the index in it of each colour that is packed into 16 bits."""
    cube = np.indices(_CUBE).reshape(3, -1).T / np.subtract(_CUBE, 1)
    colours = np.concatenate([np.linspace([0, 0, 0], [1, 1, 1], _GREYS), cube[:, ::-1]])
    red, green, blue = np.ogrid[:32, :64, :32]
    nearest = [
        np.rint(levels / levels.max() * (count - 1)) for levels, count in zip((blue, green, red), _CUBE, strict=True)
    ]
    in_cube = _GREYS + (nearest[0] * _CUBE[1] + nearest[1]) * _CUBE[2] + nearest[2]
    is_grey = (abs(2 * red - green) <= 3) & (abs(2 * blue - green) <= 3)
    return np.rint(255 * colours).astype(np.uint8).tobytes(), np.where(is_grey, green, in_cube).astype(np.uint8).ravel()
