"""JPEG and the less usual pictures, upright. Their resolution fields are for printing, and are never a calibration."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from calipers.errors import CalipersError
from calipers.images.grey import rgb_to_grey
from calipers.images.image import Image, stack_frames
from calipers.images.jpeg import decode_jpeg, exif_of
from calipers.images.limits import MAX_FRAMES, check_size, whole_file
from calipers.images.orientation import exif_turn, upright

_PILLOW_FORMATS = ("BMP", "GIF", "PNG", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF", "TGA")


def read_jpeg(path: Path) -> Image:
    data = whole_file(path)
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
