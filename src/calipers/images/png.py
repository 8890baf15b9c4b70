"""PNG, with ISA-L's inflating and deflating in place of OpenCV's, which is slower."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
from isal import isal_zlib

from calipers.errors import CalipersError
from calipers.images.grey import decode_grey
from calipers.images.image import Image
from calipers.images.limits import check_size, whole_file
from calipers.images.orientation import exif_turn, upright

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_ZLIB_HEADER = b"\x78\x01"
_MOST_INFLATED_BYTES = 20_000_000
_COMMENTS = (b"zTXt", b"iTXt")  # OpenCV would inflate and keep every one, which can come to gigabytes


def read_png(path: Path) -> Image:
    data = whole_file(path)
    if len(data) >= 24:
        columns, rows = struct.unpack_from(">II", data, 16)
        check_size(1, rows, columns)
    if data.rfind(b"IEND") < 0:
        raise CalipersError("the PNG file is truncated")
    if data.find(b"acTL", 0, data.find(b"IDAT")) >= 0:  # animated
        from calipers.images.pictures import read_pages

        return read_pages(path)
    parts, exif, has_pixels = [data[:8]], b"", False
    for kind, group in groupby(_chunks(data), key=lambda chunk: chunk[4:8]):
        chunks = list(group)
        if kind == b"eXIf":
            exif = exif or chunks[0][8:-4]
        if kind == b"IDAT" and not has_pixels:
            chunks, has_pixels = _inflated(chunks), True
        if kind not in _COMMENTS:
            parts += chunks
    return upright(Image(decode_grey(b"".join(parts), "PNG")[None]), exif_turn(exif))


def encode_png(levels: np.ndarray) -> bytes:
    """A uint8 (rows, columns) as a grey picture, whose rows are not filtered, which suits a mask; or RGB."""
    rows, columns = levels.shape[:2]
    if levels.ndim == 2:
        lines = cv2.copyMakeBorder(levels, 0, 0, 1, 0, cv2.BORDER_CONSTANT)  # each starts with its filter's number
    else:  # the first filter takes each pixel from the one before
        flat, lines = levels.reshape(rows, -1), np.ones((rows, 1 + 3 * columns), np.uint8)
        lines[:, 1:4] = flat[:, :3]
        np.subtract(flat[:, 3:], flat[:, :-3], out=lines[:, 4:])
    header = _chunk(b"IHDR", struct.pack(">IIBB3x", columns, rows, 8, 0 if levels.ndim == 2 else 2))
    return _SIGNATURE + header + _chunk(b"IDAT", isal_zlib.compress(lines.data, 1)) + _chunk(b"IEND")


def _inflated(chunks: list[bytes]) -> list[bytes]:
    """The chunks of pixels as one that is not compressed. Any that are damaged or large are left to OpenCV to judge."""
    if any(isal_zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:], "big") for chunk in chunks):
        return chunks
    stream, inflater = b"".join(chunk[8:-4] for chunk in chunks), isal_zlib.decompressobj()
    try:
        lines = inflater.decompress(stream, _MOST_INFLATED_BYTES)
    except isal_zlib.error:  # type: ignore[misc]
        return chunks
    if not inflater.eof or inflater.unused_data:
        return chunks
    storer, checksum = zlib.compressobj(0, wbits=-zlib.MAX_WBITS), stream[-4:]
    return [_chunk(b"IDAT", _ZLIB_HEADER, storer.compress(lines), storer.flush(), checksum)]


def _chunks(png: bytes) -> Iterator[bytes]:
    """Each is its length, its kind, its content and a checksum."""
    start, kind = 8, b""
    while start + 8 <= len(png) and kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, start)
        yield png[start : start + length + 12]
        start += length + 12


def _chunk(kind: bytes, *content: bytes) -> bytes:
    checksum = 0
    for part in (kind, *content):
        checksum = isal_zlib.crc32(part, checksum)
    return b"".join([struct.pack(">I4s", sum(map(len, content)), kind), *content, struct.pack(">I", checksum)])
