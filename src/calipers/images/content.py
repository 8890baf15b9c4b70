"""What an input holds, whatever its name."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calipers.errors import CalipersError
from calipers.files import version_of
from calipers.images.finding import source_files
from calipers.images.folders import series_folder
from calipers.images.formats import SUFFIXES, image_suffix
from calipers.images.image import Image
from calipers.images.reading import read_image

_BLOCK_BYTES = 1 << 20
_DIGITS = 20


class Content(NamedTuple):
    """Two inputs are one image if either checksum is equal.

    Attributes:
        files: Of the bytes, which stay the same where another decoder gives slightly other pixels.
        pixels: Of the pixels, which stay the same when a header is edited, as anonymising does.
    """

    size_bytes: int
    files: str
    pixels: str


class Contents:
    """The contents of inputs. Each is read again only once its files have changed.

    Attributes:
        kept: By path, its `stamp` and its content. It can be saved as JSON, and given to the constructor.
    """

    def __init__(self, kept: Mapping[str, Sequence[Any]] | None = None) -> None:
        self.kept = dict(kept or {})
        self.changed = False

    def of(self, path: Path, read: Callable[[], Image] | None = None) -> Content:
        """A caller that keeps images at hand may say how to `read` this one.

        Raises:
            CalipersError: The input cannot be read.
        """
        now = stamp(path)
        if known := self._known(path, now):
            return known
        pixels = pixel_checksum(read() if read else read_image(path))
        return self._keep(path, now, Content(_size_bytes(path), files_checksum(path), pixels))

    def holds(self, path: Path, content: Content) -> bool | None:
        """Whether the input is that image; None if it cannot be read."""
        try:
            now = stamp(path)
            found = self._known(path, now)
            if not found and _size_bytes(path) == content.size_bytes and files_checksum(path) == content.files:
                found = self._keep(path, now, content)
            found = found or self.of(path)
        except (CalipersError, OSError):
            return None
        return found.files == content.files or found.pixels == content.pixels

    def clues(self, path: Path) -> tuple[int | str, ...]:
        """Those fields of an input's content that can be had without reading it."""
        try:
            known = self._known(path, stamp(path))
            return (known.files, known.pixels) if known else (_size_bytes(path),)
        except OSError:
            return ()

    def sizes_of(self, pixels: str) -> set[int]:
        """The sizes of the inputs that were seen with those pixels."""
        return {size_bytes for _, size_bytes, _, other in [*self.kept.values()] if other == pixels}

    def _known(self, path: Path, now: str) -> Content | None:
        then, *fields = self.kept.get(str(path), [None])
        return Content(*fields) if then == now else None

    def _keep(self, path: Path, now: str, content: Content) -> Content:
        if earlier := self.kept.get(str(path)):  # that image may turn up under another name
            self.kept[earlier[-1]] = ("gone", *earlier[1:])
        self.kept[str(path)], self.changed = (now, *content), True
        return content


def stamp(path: Path) -> str:
    """Changes when any of an input's files does, even to another of the same size and date. Empty if one is missing."""
    try:
        versions = [version_of(file) for file in _files(path)]
    except OSError:
        return ""
    return _checksum(repr(versions).encode())


def pixel_checksum(image: Image) -> str:
    """Of the grey values and their shape."""
    return _checksum(repr(image.pixels.shape).encode(), np.ascontiguousarray(image.pixels).data)


def files_checksum(path: Path) -> str:
    """Of an input's bytes, whatever its files are named."""
    each = []
    for file in _files(path):
        checksum = hashlib.sha256()
        with file.open("rb") as stream:
            while block := stream.read(_BLOCK_BYTES):
                checksum.update(block)
        each.append(checksum.digest())
    return _checksum(*sorted(each))


def _files(path: Path) -> list[Path]:
    """Only a series and a detached header have other files, and looking for them takes time."""
    suffix = image_suffix(path)
    is_whole = suffix in SUFFIXES and suffix not in (".nhdr", ".mhd") and not series_folder(path)
    return [path] if is_whole else source_files(path)


def _size_bytes(path: Path) -> int:
    return sum(file.stat().st_size for file in _files(path))


def _checksum(*parts: bytes | memoryview) -> str:
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return checksum.hexdigest()[:_DIGITS]
