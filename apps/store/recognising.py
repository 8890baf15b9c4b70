"""Telling which case an image is, when a client has opened it by itself and sends its own copy."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from calipers.apps.store.studies import ServedCase, Studies
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.images.content import pixel_checksum, stamp
from calipers.images.dicom_tags import open_dicom
from calipers.images.formats import is_dicom
from calipers.images.mask_grid import on_grid_of

_SEARCH_SECONDS = 15.0
# Two programs decode a colour JPEG slightly differently. These are shares of the image's range.
_WORST_DIFFERENCE, _MEAN_DIFFERENCE = 0.06, 0.004
_GRID_TOLERANCE = 1e-4


def cases_with_pixels_of(studies: Studies, sent: Image, name: str, under_any_name: bool) -> Iterator[ServedCase]:
    """The likeliest first. The search of a large folder is given up after a while."""
    studies.rescan(now=True)
    deadline = time.monotonic() + _SEARCH_SECONDS
    for case in _candidates(studies, sent, name, under_any_name):
        if time.monotonic() > deadline:
            return
        if _has_pixels_of(studies, case, sent):
            yield case


def as_sent(studies: Studies, case: ServedCase, sent: Image) -> ServedCase | None:
    """The case on the grid that Slicer shows. None if that is not the grid of `sent`, as after typing a pixel size."""
    shown = studies.for_viewer(case)
    image = studies.image(shown)
    axes = [0, 1, 3] if len(image.pixels) == 1 else [0, 1, 2, 3]  # a still has no meaningful thickness
    is_same = np.allclose(image.affine[:, axes], sent.affine[:, axes], rtol=_GRID_TOLERANCE, atol=_GRID_TOLERANCE)
    return shown if is_same and image.pixels.shape == sent.pixels.shape else None


def _candidates(studies: Studies, sent: Image, name: str, under_any_name: bool) -> Iterator[ServedCase]:
    """Slicer names a volume after its file, unless that is DICOM."""
    cases = studies.cases()
    yield from (case for case in cases if case.id == name)
    if not under_any_name:
        return
    yield from (case for case in cases if case.id != name and case.path.name.startswith(f"{name}."))
    checksum = pixel_checksum(sent)
    yield from (case for case in cases if checksum in studies.contents.clues(case.path))
    yield from (case for case in cases if case.path.is_dir() and len([*case.path.iterdir()]) == len(sent.pixels))
    yield from (case for case in cases if _dicom_shape(case.path, stamp(case.path)) == sent.pixels.shape)


@lru_cache(maxsize=2**16)
def _dicom_shape(path: Path, version: str) -> tuple[int, ...]:
    with suppress(Exception):  # whoever reads the pixels reports what is wrong with the file
        if path.is_file() and is_dicom(path):
            header = open_dicom(path, leave_pixels=True)
            return int(header.get("NumberOfFrames") or 1), header.Rows, header.Columns
    return ()


def _has_pixels_of(studies: Studies, case: ServedCase, sent: Image) -> bool:
    try:
        image = studies.read(case)
        pixels = on_grid_of(image, sent.pixels, sent.affine if sent.oriented else None)
    except CalipersError:
        return False
    scale = 1 / 256 if (pixels.dtype, image.pixels.dtype) == (np.uint16, np.uint8) else 1  # a palette of 16 bits
    span = float(image.pixels.max()) - float(image.pixels.min())
    pairs = zip(pixels, image.pixels, strict=True)
    differences = (np.abs(theirs.astype(np.float32) * scale - ours) for theirs, ours in pairs)
    return all(
        each.max() <= _WORST_DIFFERENCE * span and each.mean() <= _MEAN_DIFFERENCE * span for each in differences
    )
