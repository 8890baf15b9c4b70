"""Telling whether content has changed. Times and inodes play no part, so a copy has its original's fingerprint."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from isal.isal_zlib import crc32  # every input is summed, and SHA-256 would add several per cent to a still

from calipers.errors import CalipersError
from calipers.images import Image, read_image, source_files

_BLOCK_BYTES = 1 << 16


def file_fingerprint(path: str | Path) -> str:
    """A file's size and checksum; empty if it cannot be read."""
    size = checksum = 0
    if not os.path.isfile(path):  # noqa: PTH113  # a pipe would never end
        return ""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123  # a resume does this for every mask
            while block := file.read(_BLOCK_BYTES):
                size, checksum = size + len(block), crc32(block, checksum)
    except OSError:
        return ""
    return f"{size}-{checksum:08x}"


class LabelsFingerprint:
    """Of a mask's values, however a file stores them. It is taken a frame at a time, and is the object's `str`."""

    def __init__(self) -> None:
        self._size = self._checksum = 0

    def add(self, labels: np.ndarray) -> np.ndarray:
        """Take in the next frames, and pass them on."""
        self._size += labels.size
        self._checksum = crc32(np.ascontiguousarray(labels, np.uint8).data, self._checksum)
        return labels

    def __str__(self) -> str:
        return f"{self._size}-{self._checksum:08x}" if self._size else ""


def labels_fingerprint(mask: np.ndarray | None) -> str:
    """A whole mask's `LabelsFingerprint`."""
    fingerprint = LabelsFingerprint()
    if mask is not None:
        fingerprint.add(mask)
    return str(fingerprint)


def input_fingerprint(path: Path, image: Image | None = None) -> str:
    """Of the files that an input's pixels come from, whatever their names; empty if they cannot be read."""
    if image is None and path.is_dir():  # only reading tells its slices from its strays
        with suppress(CalipersError):
            image = read_image(path)
    return _of_files(image.slice_files) if image and image.slice_files else files_fingerprint(path)


def files_fingerprint(path: Path) -> str:
    """`input_fingerprint` of an input that it may not be safe to read."""
    try:
        return _of_files(source_files(path))
    except OSError:
        return ""


def mask_file_fingerprint(path: str) -> str:
    """Of a mask's file, and of its data if that is only a header."""
    return file_fingerprint(path) if path.endswith((".png", ".gz")) else files_fingerprint(Path(path))


def _of_files(paths: Iterable[Path]) -> str:
    each = sorted(map(file_fingerprint, paths))
    if len(each) == 1:
        return each[0]
    return f"{len(each)}-files-{crc32(' '.join(each).encode()):08x}" if each and all(each) else ""
