"""Decode DICOM pixel data to grey, one frame at a time, so that a colour clip is never whole in memory."""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_fragments, parse_basic_offsets, parse_fragments
from pydicom.pixels import apply_color_lut, as_pixel_options, get_decoder

from calipers.errors import CalipersError
from calipers.images import dicom_tags as tags
from calipers.images.grey import rgb_to_grey
from calipers.images.image import Image, stack_frames
from calipers.images.jpeg import check_jpeg, decode_jpeg
from calipers.images.limits import MAX_WHOLE_FILE_BYTES, check_bytes, check_size
from calipers.parallel import across_cores, in_slices

_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_FRAMES_READ_AT_ONCE, _FRAMES_A_THREAD = 128, 8
_UNDEFINED_LENGTH = 0xFFFFFFFF
_JPEG_2000_SIZE = b"\xff\x4f\xff\x51"
_FRAME_STARTS = (b"\xff\xd8\xff", _JPEG_2000_SIZE, b"\0\0\0\x0cjP  ")
_ITEM_HEADER_BYTES = 8
_NEUTRAL_CHROMA, _FAINT_CHROMA = 128, 24


def frame_shape(dataset: Dataset) -> tuple[int, int]:
    return int(tags.number(dataset, "Rows")), int(tags.number(dataset, "Columns"))


def is_non_image_object(dataset: Dataset) -> bool:
    """Whether a file declares itself a report, a directory, a segmentation, a vendor's own object or the like."""
    name = storage_class(dataset)
    if name[:1].isdigit():  # a private class, which has no name
        return "Rows" not in dataset and "SeriesInstanceUID" in dataset
    return "Storage" in name and "Image" not in name and "Volume" not in name


def read_grey_frames(dataset: Dataset, path: Path) -> Image:
    """All of a file's frames as grey, bright where it is shown bright, and with nothing from its header."""
    if is_non_image_object(dataset):
        name = storage_class(dataset)
        kind = "vendor's own object" if name[:1].isdigit() else name.removesuffix(" Storage")
        raise CalipersError(f"the DICOM file is not an image: it is a {kind}")
    count, shape = tags.frame_count(dataset), frame_shape(dataset)
    if any(shape):
        check_size(count, *shape)
    keyword = next((name for name in _PIXEL_KEYWORDS if name in dataset), None)
    if keyword is None:
        raise CalipersError("the DICOM file is truncated, or holds no pixel data")

    is_video = transfer_syntax(dataset) in uid.MPEGTransferSyntaxes
    with _pixel_source(dataset, keyword, path) as source:
        image = _video(source, count) if is_video else Image(_frames(dataset, keyword, source))
    _check_frame(image.pixels[0], shape)
    return image if is_video else Image(_as_displayed(dataset, image.pixels))


def _check_frame(frame: np.ndarray, shape: tuple[int, ...]) -> None:
    if frame.shape != shape:
        raise CalipersError(f"the DICOM file is damaged: a frame is {frame.shape}, but its header says {shape}")


def storage_class(dataset: Dataset) -> str:
    meta = getattr(dataset, "file_meta", dataset)
    return uid.UID(tags.text(dataset, "SOPClassUID") or tags.text(meta, "MediaStorageSOPClassUID")).name


def transfer_syntax(dataset: Dataset) -> uid.UID:
    if declared := tags.text(dataset.file_meta, "TransferSyntaxUID"):
        return uid.UID(declared)
    implicit, little_endian = dataset.original_encoding
    if implicit:
        return uid.ImplicitVRLittleEndian
    return uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian


@contextmanager
def _pixel_source(dataset: Dataset, keyword: str, path: Path) -> Iterator[BinaryIO]:
    """The pixel data, at its start: in memory or, if it is large, in the file."""
    element = dataset.get_item(keyword, keep_deferred=True)
    if not isinstance(element, RawDataElement):
        yield io.BytesIO(element.value)
        return
    on_disk = element.value is None and transfer_syntax(dataset) != uid.DeflatedExplicitVRLittleEndian
    present = path.stat().st_size - element.value_tell if on_disk else len(dataset[keyword].value or b"")
    if element.length != _UNDEFINED_LENGTH and present < element.length:
        raise CalipersError("the DICOM file is truncated: its pixel data ends early")
    if on_disk:
        with path.open("rb") as file:
            file.seek(element.value_tell)
            yield file
    else:
        yield io.BytesIO(dataset[keyword].value)


def _video(source: BinaryIO, count: int) -> Image:
    """MPEG-2, H.264 or HEVC, whose fragments are one stream. It is not turned, since regions describe it as stored."""
    from calipers.images.video import decode_video

    parse_basic_offsets(source)
    stream = io.BytesIO()
    for fragment in generate_fragments(source):
        stream.write(fragment)
        check_bytes("the video", stream.tell(), MAX_WHOLE_FILE_BYTES)
    return decode_video(stream, listed=count)[0]


def _frames(dataset: Dataset, keyword: str, source: BinaryIO) -> np.ndarray:
    """Every frame that the data holds, since anonymisers drop or reset NumberOfFrames."""
    syntax, listed = transfer_syntax(dataset), tags.frame_count(dataset)
    if syntax == uid.RLELossless:
        count = max(listed, parse_fragments(source)[0] - 1)  # a table of offsets, and then a fragment a frame
        frames = _grey_frames(dataset, keyword, [source], count)
    elif syntax.is_transfer_syntax and not syntax.is_compressed:
        count = max(listed, _count_uncompressed(dataset, keyword))
        frames = _grey_frames(dataset, keyword, [source], count)
    else:
        spans = _frame_spans(source)
        count = max(listed, len(spans))
        compressed = (_joined(source, *span) for span in spans)
        if syntax == uid.JPEGBaseline8Bit and tags.text(dataset, "PhotometricInterpretation") != "RGB":
            check_size(count, *frame_shape(dataset))
            return _whole(_jpeg_luma(compressed, len(spans), frame_shape(dataset)), count)
        is_colour = tags.number(dataset, "SamplesPerPixel") > 1
        frames = _grey_frames(dataset, keyword, (encapsulate([_checked(frame, is_colour)]) for frame in compressed), 1)
    check_size(count, *frame_shape(dataset))
    return _whole(stack_frames(frames, count), count)


def _whole(pixels: np.ndarray, count: int) -> np.ndarray:
    if len(pixels) < count:
        raise CalipersError(f"the DICOM file is truncated: it holds {len(pixels)} of its {count} frames")
    return pixels


def _count_uncompressed(dataset: Dataset, keyword: str) -> int:
    """How many frames the data is, if that is a whole number."""
    element = dataset.get_item(keyword, keep_deferred=True)
    length = element.length if isinstance(element, RawDataElement) else len(element.value)
    samples = tags.number(dataset, "SamplesPerPixel", 1)
    if tags.text(dataset, "PhotometricInterpretation") == "YBR_FULL_422":
        samples = 2
    frame_bytes = int(math.prod(frame_shape(dataset)) * samples * tags.number(dataset, "BitsAllocated")) // 8
    return length // frame_bytes if frame_bytes > 1 and length % frame_bytes <= 1 else 0


def _frame_spans(source: BinaryIO) -> list[tuple[int, int]]:
    """Each frame's position, and its number of fragments. Frames are told by their starts: their ends may be padded."""
    parse_basic_offsets(source)
    positions = parse_fragments(source)[1]
    firsts = []
    for index, position in enumerate(positions):
        source.seek(position + _ITEM_HEADER_BYTES)
        if index == 0 or source.read(8).startswith(_FRAME_STARTS):
            firsts.append(index)
    return [(positions[first], following - first) for first, following in pairwise([*firsts, len(positions)])]


def _joined(source: BinaryIO, position: int, fragment_count: int) -> bytes:
    source.seek(position)
    return b"".join(islice(generate_fragments(source), fragment_count))


def _jpeg_luma(frames: Iterator[bytes], count: int, shape: tuple[int, int]) -> np.ndarray:
    """The usual kind of compression, whose colour need not be decoded."""
    pixels, numbered = np.empty((count, *shape), np.uint8), enumerate(frames)

    def decode(some: list[tuple[int, bytes]]) -> None:
        for index, data in some:
            _check_frame(frame := decode_jpeg(data, still=count == 1), shape)
            pixels[index] = frame

    while read := list(islice(numbered, _FRAMES_READ_AT_ONCE)):
        list(across_cores(decode, [read[part] for part in in_slices(len(read), _FRAMES_A_THREAD)]))
    return pixels


def _checked(frame: bytes, colour: bool) -> bytes:
    """A compressed frame states its own size, which its decoder believes over the file's header."""
    if frame.startswith(b"\xff\xd8"):
        check_jpeg(frame, colour=colour)
    elif (start := frame.find(_JPEG_2000_SIZE, 0, 4096)) >= 0:
        columns, rows, *_, channels = struct.unpack_from(">8IH", frame, start + 8)
        check_size(channels, rows, columns)
    return frame


def _grey_frames(
    dataset: Dataset, keyword: str, sources: Iterable[bytes | BinaryIO], frames_each: int
) -> Iterator[np.ndarray]:
    syntax = transfer_syntax(dataset)
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError as error:
        raise CalipersError(
            f"the DICOM compression '{syntax.name}' is not supported; export the file uncompressed or as JPEG"
        ) from error
    header = dataset.group_dataset(0x0028)
    header.NumberOfFrames = frames_each
    options = as_pixel_options(header, pixel_keyword=keyword, pixel_vr=dataset.get_item(keyword, keep_deferred=True).VR)
    plugin = "pyjpegls" if syntax in uid.JPEGLSTransferSyntaxes else ""  # the other one passes over damage
    is_ybr = None
    for source in sources:
        for frame, decoded_as in decoder.iter_array(source, raw=True, decoding_plugin=plugin, **options):
            if frame.ndim == 2:
                yield frame
                continue
            if is_ybr is None:
                is_ybr = str(decoded_as["photometric_interpretation"]).startswith("YBR") or _looks_like_ybr(frame)
            yield frame[..., 0] if is_ybr else rgb_to_grey(frame)


def _looks_like_ybr(frame: np.ndarray) -> bool:
    """Converters label YCbCr as RGB. A scan is mostly black and grey, which as RGB would be teal and pink."""
    sample = frame[:: 1 + frame.shape[0] // 24, :: 1 + frame.shape[1] // 24].astype(np.float32)
    chroma = np.median(np.abs(sample[..., 1:] - _NEUTRAL_CHROMA).max(axis=-1))
    return bool(chroma < _FAINT_CHROMA and chroma < np.median(np.ptp(sample, axis=-1)) / 2)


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
        if transfer_syntax(dataset) == uid.ExplicitVRBigEndian and "RedPaletteColorLookupTableData" in dataset:
            colours = colours.byteswap()  # pydicom reads a plain palette as little endian
        colours = colours >> 8
    return rgb_to_grey(colours.astype(np.uint8))
