"""PNG, JPEG and other pictures, upright. Their resolution fields are for printing, and are never a calibration."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from calipers.errors import CalipersError
from calipers.images.grey import decode_grey, rgb_to_grey
from calipers.images.image import Image, stack_frames
from calipers.images.jpeg import decode_jpeg, exif_of
from calipers.images.limits import MAX_FRAMES, MAX_WHOLE_FILE_BYTES, check_bytes, check_size
from calipers.images.orientation import exif_turn, upright

_PILLOW_FORMATS = ("BMP", "GIF", "PNG", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF", "TGA")


def read_png(path: Path) -> Image:
    data = _read_bytes(path)
    if len(data) >= 24:
        columns, rows = struct.unpack_from(">II", data, 16)
        check_size(1, rows, columns)
    if data.rfind(b"IEND") < 0:
        raise CalipersError("the PNG file is truncated")
    if data.find(b"acTL", 0, data.find(b"IDAT")) >= 0:  # animated
        return read_pages(path)
    chunks = list(_chunks(data))
    # OpenCV would inflate and keep every compressed comment, which can come to gigabytes.
    plain = data[:8] + b"".join(chunk for kind, chunk in chunks if kind not in (b"zTXt", b"iTXt"))
    exif = next((chunk[8:-4] for kind, chunk in chunks if kind == b"eXIf"), b"")
    return upright(Image(decode_grey(plain, "PNG")[None]), exif_turn(exif))


def read_jpeg(path: Path) -> Image:
    data = _read_bytes(path)
    return upright(Image(decode_jpeg(data)[None]), exif_turn(exif_of(data)))


def read_pages(path: Path) -> Image:
    """The less usual formats, and those that may hold several frames. Pillow turns a TIFF upright itself."""
    import PIL.Image
    import PIL.ImageSequence

    try:
        picture = PIL.Image.open(path, formats=_PILLOW_FORMATS)
    except PIL.Image.DecompressionBombError as error:
        raise CalipersError(f"the image is too large: {error}") from error
    except PIL.UnidentifiedImageError as error:
        raise CalipersError("the picture is damaged or truncated: its header cannot be read") from error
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
        exif = picture.info.get("exif", b"")
    timed = len(pixels) > 1 and all(durations_ms[:-1])
    times_ms = np.cumsum([0.0, *durations_ms[:-1]]) if timed else None
    return upright(Image(pixels, frame_times_ms=times_ms), exif_turn(exif))


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's kind, and all its bytes."""
    start, kind = 8, b""
    while start + 8 <= len(png) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, start)
        yield kind, png[start : start + length + 12]
        start += length + 12


def _read_bytes(path: Path) -> bytes:
    check_bytes("the file", path.stat().st_size, MAX_WHOLE_FILE_BYTES)
    return path.read_bytes()
