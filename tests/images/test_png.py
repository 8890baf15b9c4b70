"""Our inflating and deflating, against OpenCV's and Pillow's."""

import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import pytest

from calipers.errors import CalipersError
from calipers.images import Image, read_image, write_mask

LEVELS = np.random.default_rng(0).integers(256, size=(300, 310, 4), dtype=np.uint8)
LINES = np.pad(LEVELS[..., 0], ((0, 0), (1, 0))).tobytes()
STREAM = zlib.compress(LINES)


def chunk(kind, content):
    return struct.pack(">I4s", len(content), kind) + content + struct.pack(">I", zlib.crc32(kind + content))


def png(*chunks):
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIB4x", 310, 300, 8))
        + b"".join(chunks)
        + chunk(b"IEND", b"")
    )


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_every_kind_reads_as_opencv_reads_it(tmp_path, mode):
    PIL.Image.fromarray(LEVELS).convert(mode).save(path := tmp_path / "a.png")
    np.testing.assert_array_equal(read_image(path).pixels[0], cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))


@pytest.mark.parametrize(
    "content",
    [
        png(flipped(chunk(b"IDAT", STREAM), 8 + len(STREAM))),
        png(chunk(b"IDAT", flipped(STREAM, 5000))),
        png(chunk(b"IDAT", STREAM[:-500])),
        png(chunk(b"IDAT", zlib.compress(LINES[:-500]))),
    ],
    ids=["the chunk's checksum", "the stream's checksum", "a cut stream", "too few rows"],
)
def test_damage_is_refused(tmp_path, content):
    (path := tmp_path / "a.png").write_bytes(content)
    with pytest.raises(CalipersError, match="damaged or truncated"):
        read_image(path)


@pytest.mark.parametrize("stream", [STREAM, STREAM + bytes(9), zlib.compress(LINES + bytes(900))], ids=range(3))
def test_split_or_padded_data_is_read(tmp_path, stream):
    (path := tmp_path / "a.png").write_bytes(png(chunk(b"IDAT", stream[:1]), chunk(b"IDAT", stream[1:])))
    np.testing.assert_array_equal(read_image(path).pixels[0], LEVELS[..., 0])


def test_pillow_reads_our_mask(tmp_path):
    labels = LEVELS[..., 0].T % 4
    with PIL.Image.open(write_mask(labels, Image.from_array(labels), tmp_path / "a")) as mask:
        assert mask.mode == "L"
        np.testing.assert_array_equal(mask, labels)
