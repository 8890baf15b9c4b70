"""How long a video's container says that its file is. FFmpeg plays one that was cut short without a word."""

import struct
from typing import BinaryIO

from calipers.images.formats import ASF_START
from calipers.images.limits import MAX_FRAMES

_HEADER_BYTES = 65_536
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MATROSKA_SEGMENT = bytes.fromhex("1853806701")  # and the start of an eight-byte size
_UNKNOWN_SIZES = (2**32 - 1, 2**56 - 1)  # a recording that was streamed


def declared_bytes(file: BinaryIO) -> int:
    """The length that an MP4, MOV, AVI, WMV or Matroska file claims; 0 for any other."""
    file.seek(0)
    head = file.read(_HEADER_BYTES)
    if head[4:8] == b"ftyp":
        return _end_of_media_boxes(file)
    if head.startswith(b"RIFF"):
        size = int.from_bytes(head[4:8], "little")
    elif head.startswith(ASF_START):
        size = int.from_bytes(head.partition(_ASF_FILE_PROPERTIES)[2][24:32], "little")
    else:
        size = int.from_bytes(head[:128].partition(_MATROSKA_SEGMENT)[2][:7], "big")
    return 0 if size in _UNKNOWN_SIZES else size


def _end_of_media_boxes(file: BinaryIO) -> int:
    """Where the last of an MP4 or MOV file's boxes of frames ends."""
    start = end = 0
    for _ in range(4 * MAX_FRAMES):
        file.seek(start)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        size = long_size if size == 1 else size
        if size < 8:
            break
        start += size
        if kind in (b"mdat", b"moof", b"moov"):
            end = start
    return end
