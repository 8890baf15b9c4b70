"""MP4, MOV and AVI clips. They carry frame times, but no calibration."""

from __future__ import annotations

import os
from pathlib import Path

import cv2
import numpy as np

from calipers.errors import CalipersError
from calipers.images.image import Image
from calipers.images.limits import MAX_FRAMES, MAX_VOXELS, check_size

# A container's frame count can be an estimate, so a whole file may fall a little short of it.
_SHARE_OF_LISTED_FRAMES = 0.95


def read_video(path: Path) -> Image:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: faults are reported as errors
    capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
    try:
        if not capture.isOpened():
            raise CalipersError("the video is damaged or truncated, or its codec is not supported")
        return _read_frames(capture)
    finally:
        capture.release()


def _read_frames(capture: cv2.VideoCapture) -> Image:
    listed = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)
    rows, columns = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
    check_size(listed, rows, columns)
    pixels = np.empty((listed, rows, columns), np.uint8)
    times_ms: list[float] = []
    while capture.grab():
        count = len(times_ms)
        if count == len(pixels):
            check_size(count + 1, rows, columns)
            capacity = min(2 * count, MAX_FRAMES, MAX_VOXELS // (rows * columns))
            pixels.resize((capacity, rows, columns), refcheck=False)
        pixels[count] = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2GRAY)
        times_ms.append(capture.get(cv2.CAP_PROP_POS_MSEC))
    count = len(times_ms)
    if count < max(1, int(_SHARE_OF_LISTED_FRAMES * listed)):
        raise CalipersError(f"the video is damaged or truncated: {count} of its {listed} frames can be read")
    if count == 1:
        return Image(pixels[:1])
    if (np.diff(times_ms) > 0).all():
        return Image(pixels[:count], frame_times_ms=np.array(times_ms) - times_ms[0])
    rate = capture.get(cv2.CAP_PROP_FPS)
    return Image(pixels[:count], frame_times_ms=np.arange(count) * 1000 / rate if rate > 0 else None)
