"""PNG, JPEG, BMP, TIFF and GIF. Their resolution fields are for printing, and are never a calibration."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from calipers.errors import CalipersError
from calipers.images.grey import rgb_to_grey
from calipers.images.image import Image, stack_frames
from calipers.images.limits import MAX_PICTURE_BYTES, check_size

# EXIF rotation is ignored so that coordinates and masks refer to the stored pixels.
_GREY_AS_STORED = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_START_OF_SCAN = 0xDA
_JPEG_END = b"\xff\xd9"


def read_png(path: Path) -> Image:
    data = _read_bytes(path)
    if len(data) >= 24:
        columns, rows = struct.unpack_from(">II", data, 16)
        check_size(1, rows, columns)
    if data.rfind(b"IEND") < 0:
        raise CalipersError("the PNG file is truncated")
    if data.find(b"acTL", 0, data.find(b"IDAT")) >= 0:  # animated
        return read_pages(path)
    return Image(_decode(data, "PNG")[None])


def read_jpeg(path: Path) -> Image:
    return Image(decode_jpeg(_read_bytes(path))[None])


def decode_jpeg(data: bytes) -> np.ndarray:
    """A JPEG's luma, (rows, columns). The decoder would fill a truncated one with grey, so its end is checked."""
    position = 2
    while position + 9 <= len(data) and data[position + 1] != _JPEG_START_OF_SCAN:
        marker = data[position + 1]
        if data[position] != 0xFF or marker == 0xFF:  # padding
            position += 1
            continue
        if marker in _JPEG_FRAME_MARKERS:
            check_size(1, *struct.unpack_from(">HH", data, position + 5))
        position += 2 + struct.unpack_from(">H", data, position + 2)[0]
    if data.rfind(_JPEG_END, position) < 0:
        raise CalipersError("the JPEG data is truncated")
    return _decode(data, "JPEG")


def read_pages(path: Path) -> Image:
    """BMP, and the formats that may hold several frames: TIFF, GIF and animated PNG."""
    import PIL.Image
    import PIL.ImageSequence

    try:
        picture = PIL.Image.open(path)
    except PIL.Image.DecompressionBombError as error:
        raise CalipersError(f"the image is too large: {error}") from error
    with picture:
        count, size = getattr(picture, "n_frames", 1), picture.size
        check_size(count, size[1], size[0])
        durations_ms = []

        def pages() -> Iterator[np.ndarray]:
            for page in PIL.ImageSequence.Iterator(picture):
                if page.size == size:  # any other is a thumbnail
                    grey = page.mode in ("L", "I", "F") or page.mode.startswith("I;16")
                    frame = np.asarray(page) if grey else rgb_to_grey(np.asarray(page.convert("RGBA")))
                    durations_ms.append(page.info.get("duration") or 0)
                    yield frame

        pixels = stack_frames(pages(), count)
    timed = len(pixels) > 1 and all(durations_ms[:-1])
    return Image(pixels, frame_times_ms=np.cumsum([0.0, *durations_ms[:-1]]) if timed else None)


def _read_bytes(path: Path) -> bytes:
    size = path.stat().st_size
    if size > MAX_PICTURE_BYTES:
        raise CalipersError(f"the file is too large: it has {size:,} bytes, and the limit is {MAX_PICTURE_BYTES:,}")
    return path.read_bytes()


def _decode(data: bytes, format_name: str) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), _GREY_AS_STORED)
    if pixels is None:
        raise CalipersError(f"the {format_name} data is damaged or truncated")
    return pixels
