"""Where a file's pixel data lies, and whether compressed data is whole. The libraries that decode it do not say."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from isal import isal_zlib

from calipers.errors import CalipersError
from calipers.images.limits import MAX_HEADER_BYTES, check_bytes

GZIP_START = b"\x1f\x8b"
_DATA_FILE = re.compile(rb"^(?:data ?file:|ElementDataFile *=) *([^\r\n]*\S)", re.MULTILINE | re.IGNORECASE)
_COMPRESSED = re.compile(rb"^(encoding: *gz|CompressedData *= *T)", re.MULTILINE | re.IGNORECASE)
_ZLIB_START = b"\x78"
_GZIP_OR_ZLIB = 32 + isal_zlib.MAX_WBITS


def text_header(path: Path) -> bytes:
    """A NRRD header, which ends with an empty line, or a MetaImage header, which ends by naming its data."""
    header = bytearray()
    with path.open("rb") as file:
        while len(header) <= MAX_HEADER_BYTES and (line := file.readline(MAX_HEADER_BYTES)):
            header += line
            if line.lstrip().startswith(b"ElementDataFile") or (header.startswith(b"NRRD") and not line.strip()):
                break
    return bytes(header)


def data_file(path: Path, header: bytes) -> Path | None:
    """The file that holds a header's pixels, which may be its own. None if it is missing, or there are several."""
    named = _DATA_FILE.search(header)
    if not named or named[1].upper() == b"LOCAL":
        return path
    data = path.parent / os.fsdecode(named[1])
    return data if data.is_file() else None


def check_data_present(path: Path, header: bytes) -> None:
    """Name the data file that a header needs and lacks. A list or a pattern of files is left to ITK."""
    named = _DATA_FILE.search(header)
    if named and not data_file(path, header) and b"%" not in named[1] and not named[1].startswith(b"LIST"):
        name = PureWindowsPath(os.fsdecode(named[1])).name
        raise CalipersError(f"its pixels are in {name}, which is missing: copy it beside this header")


def inflated_data_bytes(path: Path, header: bytes, most_bytes: int) -> int | None:
    """The size of a header's data if it is compressed. ITK returns whatever damaged or short data inflates to."""
    if _COMPRESSED.search(header) and (data := data_file(path, header)):
        with data.open("rb") as file:
            file.seek(len(header) if data == path else 0)
            if file.peek(2).startswith((GZIP_START, _ZLIB_START)):
                return inflated_bytes(file, most_bytes, _GZIP_OR_ZLIB)
    return None


def inflated_bytes(file: BinaryIO, most_bytes: int, window_bits: int) -> int:
    """Inflate the rest of `file` without keeping it. Raises if it is damaged, cut short or too large."""
    inflater, size = isal_zlib.decompressobj(window_bits), 0
    while not inflater.eof:
        if not (packed := file.read(io.DEFAULT_BUFFER_SIZE)):
            raise CalipersError("the file is truncated: its compressed data ends early")
        size += len(inflater.decompress(packed))
        check_bytes("the data, once inflated,", size, most_bytes)
    return size
