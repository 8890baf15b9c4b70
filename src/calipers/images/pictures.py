"""PNG, JPEG, BMP, TIFF and GIF. Their resolution fields are for printing, and are never a calibration."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from calipers.errors import CalipersError
from calipers.images.grey import decode_grey, rgb_to_grey
from calipers.images.image import Image, stack_frames
from calipers.images.jpeg import decode_jpeg
from calipers.images.limits import MAX_FRAMES, MAX_WHOLE_FILE_BYTES, check_bytes, check_size


def read_png(path: Path) -> Image:
    data = _read_bytes(path)
    if len(data) >= 24:
        columns, rows = struct.unpack_from(">II", data, 16)
        check_size(1, rows, columns)
    if data.rfind(b"IEND") < 0:
        raise CalipersError("the PNG file is truncated")
    if data.find(b"acTL", 0, data.find(b"IDAT")) >= 0:  # animated
        return read_pages(path)
    return Image(decode_grey(_without_text(data), "PNG")[None])


def read_jpeg(path: Path) -> Image:
    return Image(decode_jpeg(_read_bytes(path))[None])


def read_pages(path: Path) -> Image:
    """BMP, and the formats that may hold several frames: TIFF, GIF and animated PNG."""
    import PIL.Image
    import PIL.ImageSequence

    try:
        picture = PIL.Image.open(path)
    except PIL.Image.DecompressionBombError as error:
        raise CalipersError(f"the image is too large: {error}") from error
    with picture:
        size = picture.size
        if picture.format == "TIFF":  # its n_frames takes minutes if there are very many
            count = sum(1 for _ in islice(PIL.ImageSequence.Iterator(picture), MAX_FRAMES + 1))
        else:
            count = getattr(picture, "n_frames", 1)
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


def _without_text(png: bytes) -> bytes:
    """OpenCV would inflate and keep every compressed comment, which can come to gigabytes."""
    kept, start = [png[:8]], 8
    while start + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        if kind not in (b"zTXt", b"iTXt"):
            kept.append(png[start : start + length + 12])
        start = len(png) if kind == b"IEND" else start + length + 12
    return b"".join(kept)


def _read_bytes(path: Path) -> bytes:
    check_bytes("the file", path.stat().st_size, MAX_WHOLE_FILE_BYTES)
    return path.read_bytes()
