"""Decode JPEG data, or refuse it if it is damaged.

JPEG has no checksum. After damage a decoder carries on, and draws the rest of the picture out of place. The one sign
is that the data and the picture no longer end together.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator

import numpy as np
import simplejpeg

from calipers.errors import CalipersError
from calipers.images.grey import decode_grey
from calipers.images.limits import check_size

_FRAME_MARKERS = frozenset([*range(0xC0, 0xD0), 0xF7]) - {0xC4, 0xC8, 0xCC}  # F7 is JPEG-LS
_START_OF_SCAN = 0xDA
_APP1 = 0xE1
_END = b"\xff\xd9"
_PADDING = bytes([0x00, 0xFF, *range(0xD0, 0xD8)])  # with the restart markers
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_DAMAGE = re.compile(r"premature end|bad \w+ code|found marker|before marker 0xd[0-7]", re.IGNORECASE)


def decode_jpeg(data: bytes, *, still: bool = True) -> np.ndarray:
    """An 8-bit JPEG's luma, (rows, columns). A still is checked to the byte, which costs half as much again."""
    end = _checked_end(data)
    try:
        luma = simplejpeg.decode_jpeg(data, "gray")
    except ValueError as warning:
        _refuse_damage(warning, data, end)
        return decode_grey(data, "JPEG")  # padding, or a quirk of the header
    if still and not _needs_last_byte(data, end):
        raise CalipersError("the JPEG data is damaged: the picture ends before its data does")
    return luma[..., 0]


def check_jpeg(data: bytes, *, colour: bool) -> None:
    """Check data that a more lenient decoder will read. Damage is found only in 8-bit JPEG, lossy or lossless."""
    end = _checked_end(data)
    try:
        simplejpeg.decode_jpeg(data, "rgb" if colour else "gray")
    except ValueError as warning:
        _refuse_damage(warning, data, end)


def exif_of(data: bytes) -> bytes:
    """A JPEG's EXIF segment; empty if it has none."""
    for marker, start, end in _segments(data):
        if marker == _APP1 and data.startswith(b"Exif\0", start + 4):
            return data[start + 4 : end]
    return b""


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment before the picture's data."""
    start = 2
    while start + 9 <= len(data) and (marker := data[start + 1]) != _START_OF_SCAN:
        if data[start] != 0xFF or marker == 0xFF:  # padding
            start += 1
            continue
        end = start + 2 + struct.unpack_from(">H", data, start + 2)[0]
        yield marker, start, end
        start = end


def _checked_end(data: bytes) -> int:
    """Where JPEG or JPEG-LS data ends. Data that has no end, or claims too many pixels, is refused."""
    header_end = 2
    for marker, start, segment_end in _segments(data):
        header_end = segment_end
        if marker in _FRAME_MARKERS:
            check_size(1, *struct.unpack_from(">HH", data, start + 5))
    if (end := data.find(_END, header_end)) < 0:
        raise CalipersError("the JPEG data is truncated")
    return end


def _refuse_damage(warning: ValueError, data: bytes, end: int) -> None:
    left_over = _LEFT_OVER.search(str(warning))
    if _DAMAGE.search(str(warning)) or (left_over and data[end - int(left_over[1]) : end].strip(_PADDING)):
        raise CalipersError(f"the JPEG data is damaged: {warning}") from warning


def _needs_last_byte(data: bytes, end: int) -> bool:
    """The decoder reads ahead, so it does not itself report a few bytes that are left over."""
    try:
        simplejpeg.decode_jpeg(data[:end].rstrip(_PADDING)[:-1] + _END, "gray", min_height=1, min_width=1)
    except ValueError:
        return True
    return False
