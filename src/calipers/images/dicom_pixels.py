"""Decode DICOM pixel data to grey, one frame at a time, so that a colour clip is never whole in memory."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import generate_frames
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder

from calipers.errors import CalipersError
from calipers.images import dicom_tags as tags
from calipers.images.grey import rgb_to_grey
from calipers.images.image import stack_frames
from calipers.images.jpeg import check_jpeg, decode_jpeg
from calipers.images.limits import check_size

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_FRAMES_AT_ONCE = 16
_UNDEFINED_LENGTH = 0xFFFFFFFF
_JPEG_2000_SIZE = b"\xff\x4f\xff\x51"


def frame_shape(dataset: Dataset) -> tuple[int, int]:
    return int(tags.number(dataset, "Rows")), int(tags.number(dataset, "Columns"))


def is_non_image_object(dataset: Dataset) -> bool:
    """Whether a file declares itself a report, a directory, a segmentation or the like."""
    name = _storage_class(dataset)
    return "Storage" in name and "Image" not in name and "Volume" not in name


def read_grey_frames(dataset: Dataset, path: Path) -> np.ndarray:
    """All of a file's frames as grey (frames, rows, columns), bright where it is shown bright."""
    if is_non_image_object(dataset):
        raise CalipersError(
            f"the DICOM file is not an image: it is a {_storage_class(dataset).removesuffix(' Storage')}"
        )
    count, shape = tags.frame_count(dataset), frame_shape(dataset)
    if any(shape):
        check_size(count, *shape)
    keyword = next((name for name in _PIXEL_KEYWORDS if name in dataset), None)
    if keyword is None:
        raise CalipersError("the DICOM file is truncated, or holds no pixel data")

    with _pixel_source(dataset, keyword, path) as source:
        pixels = stack_frames(_grey_frames(dataset, keyword, source), count)
    if len(pixels) < count:
        raise CalipersError(f"the DICOM file is truncated: it holds {len(pixels)} of its {count} frames")
    if pixels.shape[1:] != shape:
        raise CalipersError(f"the DICOM file is damaged: a frame is {pixels.shape[1:]}, but its header says {shape}")
    return _as_displayed(dataset, pixels)


def _storage_class(dataset: Dataset) -> str:
    return uid.UID(tags.text(dataset, "SOPClassUID") or tags.text(dataset.file_meta, "MediaStorageSOPClassUID")).name


def _transfer_syntax(dataset: Dataset) -> uid.UID:
    if declared := tags.text(dataset.file_meta, "TransferSyntaxUID"):
        return uid.UID(declared)
    implicit, little_endian = dataset.original_encoding
    if implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian


@contextmanager
def _pixel_source(dataset: Dataset, keyword: str, path: Path) -> Iterator[bytes | BinaryIO]:
    """The pixel data as bytes or, if it is large, as the file positioned at its start."""
    element = dataset.get_item(keyword, keep_deferred=True)
    if not isinstance(element, RawDataElement):
        yield element.value
        return
    on_disk = element.value is None and _transfer_syntax(dataset) != uid.DeflatedExplicitVRLittleEndian
    present = path.stat().st_size - element.value_tell if on_disk else len(dataset[keyword].value or b"")
    if element.length != _UNDEFINED_LENGTH and present < element.length:
        raise CalipersError("the DICOM file is truncated: its pixel data ends early")
    if on_disk:
        with path.open("rb") as file:
            file.seek(element.value_tell)
            yield file
    else:
        yield dataset[keyword].value


def _grey_frames(dataset: Dataset, keyword: str, source: bytes | BinaryIO) -> Iterator[np.ndarray]:
    syntax, count = _transfer_syntax(dataset), tags.frame_count(dataset)
    colour = tags.text(dataset, "PhotometricInterpretation")
    if syntax == uid.JPEGBaseline8Bit and colour != "RGB":  # the usual clip: only its luma need be decoded
        frames = generate_frames(source, number_of_frames=count)
        if count == 1:
            yield from map(decode_jpeg, frames)
            return
        with ThreadPoolExecutor(2) as pool:
            while some := list(islice(frames, _FRAMES_AT_ONCE)):
                yield from pool.map(partial(decode_jpeg, still=False), some)
        return
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        raise CalipersError(
            f"the DICOM compression '{syntax.name}' is not supported; export the file uncompressed or as JPEG"
        ) from error
    if syntax.is_compressed and syntax != uid.RLELossless:
        _check_frames(source, count, colour=tags.number(dataset, "SamplesPerPixel") > 1)
    header = dataset.group_dataset(0x0028)
    header.NumberOfFrames = count
    options = as_pixel_options(header, pixel_keyword=keyword, pixel_vr=dataset.get_item(keyword, keep_deferred=True).VR)
    plugin = "pyjpegls" if syntax in uid.JPEGLSTransferSyntaxes else ""  # the other one passes over damage
    for frame, decoded_as in decoder.iter_array(source, raw=True, decoding_plugin=plugin, **options):
        if frame.ndim == 2:
            yield frame
        else:
            yield (
                frame[..., 0] if str(decoded_as["photometric_interpretation"]).startswith("YBR") else rgb_to_grey(frame)
            )


def _check_frames(source: bytes | BinaryIO, count: int, colour: bool) -> None:
    """A compressed frame states its own size, which its decoder believes over the file's header."""
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    position = file.tell()
    for data in generate_frames(file, number_of_frames=count):
        if data.startswith(b"\xff\xd8"):
            check_jpeg(data, colour=colour)
        elif (start := data.find(_JPEG_2000_SIZE, 0, 4096)) >= 0:
            columns, rows, *_, channels = struct.unpack_from(">8IH", data, start + 8)
            check_size(channels, rows, columns)
    file.seek(position)


def _as_displayed(dataset: Dataset, pixels: np.ndarray) -> np.ndarray:
    colour = tags.text(dataset, "PhotometricInterpretation")
    if colour == "PALETTE COLOR":
        table = _grey_palette(dataset, pixels.dtype)
        result = pixels if pixels.dtype == np.uint8 else np.empty(pixels.shape, np.uint8)
        for index, frame in enumerate(pixels):
            result[index] = table.take(frame)
        return result
    if colour == "MONOCHROME1":
        bits = int(tags.number(dataset, "BitsStored", 8))
        np.subtract(2**bits - 1 if pixels.dtype.kind == "u" else -1, pixels, out=pixels, casting="unsafe")
    if tags.text(dataset, "Modality") == "US":
        return pixels
    # Some MR scanners scale each slice differently.
    groups = [tags.frame_group(dataset, "PixelValueTransformationSequence", index) for index in range(len(pixels))]
    slopes = np.array([tags.number(group, "RescaleSlope", 1) or 1 for group in groups], np.float32)
    intercepts = np.array([tags.number(group, "RescaleIntercept") for group in groups], np.float32)
    if (slopes == 1).all() and not intercepts.any():
        return pixels
    return pixels * slopes[:, None, None] + intercepts[:, None, None]


def _grey_palette(dataset: Dataset, index_type: np.dtype) -> np.ndarray:
    """The 8-bit grey level of every palette index."""
    colours = apply_color_lut(np.arange(np.iinfo(index_type).max + 1, dtype=index_type), dataset)
    if colours.dtype.itemsize == 2 and colours.max() > 255:
        if _transfer_syntax(dataset) == uid.ExplicitVRBigEndian and "RedPaletteColorLookupTableData" in dataset:
            colours = colours.byteswap()  # pydicom reads a plain palette as little endian
        colours = colours >> 8
    return rgb_to_grey(colours.astype(np.uint8))
