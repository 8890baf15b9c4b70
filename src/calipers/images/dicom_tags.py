"""Open a DICOM file, and read its tags so that a malformed one counts as absent."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.filereader import read_dataset, read_preamble

from calipers.images.limits import MAX_WHOLE_FILE_BYTES
from calipers.images.stored_data import inflated_bytes

_READ_AT_ONCE_BYTES = 4_000_000
_HEADER_VALUE_BYTES = 1024
_FILE_META_GROUP = 2
_MOST_INFLATION = 1032  # deflate can do no better


def open_dicom(path: Path, *, leave_pixels: bool = False, keywords: Sequence[str] | None = None) -> Dataset:
    """A file's data set, or only its `keywords`. Pixel data stays on disk if it is large, or with `leave_pixels`."""
    if path.stat().st_size * _MOST_INFLATION > MAX_WHOLE_FILE_BYTES:
        _check_inflated_size(path)
    if keywords:
        return pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=list(keywords))
    return pydicom.dcmread(path, force=True, defer_size=_HEADER_VALUE_BYTES if leave_pixels else _READ_AT_ONCE_BYTES)


def _check_inflated_size(path: Path) -> None:
    """pydicom inflates a deflated file whole, however large that turns out to be."""
    with path.open("rb") as file:
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag >> 16 != _FILE_META_GROUP)
        if value(meta, "TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
            inflated_bytes(file, MAX_WHOLE_FILE_BYTES, -zlib.MAX_WBITS)


def value(dataset: Dataset, keyword: str) -> Any:
    try:
        return dataset.get(keyword)
    except Exception:  # pydicom parses a value on first use, and fails in many ways
        return None


def text(dataset: Dataset, keyword: str) -> str:
    return str(value(dataset, keyword) or "").strip()


def numbers(dataset: Dataset, keyword: str, count: int | None = None) -> np.ndarray | None:
    """A tag's values if they are finite, and `count` in number."""
    try:
        values = np.atleast_1d(np.array(value(dataset, keyword), dtype=float))
    except (TypeError, ValueError):
        return None
    return values if np.isfinite(values).all() and count in (None, len(values)) else None


def number(dataset: Dataset, keyword: str, default: float = 0.0) -> float:
    try:
        found = float(value(dataset, keyword))
    except (TypeError, ValueError):
        return default
    return found if math.isfinite(found) else default


def items(dataset: Dataset, keyword: str) -> list[Dataset]:
    sequence = value(dataset, keyword)
    return list(sequence) if isinstance(sequence, pydicom.Sequence) else []


def frame_count(dataset: Dataset) -> int:
    return max(1, int(number(dataset, "NumberOfFrames", 1)))


def frame_group(dataset: Dataset, keyword: str, frame: int = 0) -> Dataset:
    """Where a frame's tags of one kind are: its own functional group, the shared one, or the top level."""
    groups = items(dataset, "PerFrameFunctionalGroupsSequence")[frame : frame + 1]
    for group in groups + items(dataset, "SharedFunctionalGroupsSequence"):
        if found := items(group, keyword):
            return found[0]
    return dataset
