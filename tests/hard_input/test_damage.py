"""Damage in the middle of a file is an error, and so is a write that fails."""

import errno
from contextlib import contextmanager
from unittest import mock

import cv2
import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid

from calipers import CalipersError
from calipers.images import Image, read_image, source_files, write_mask
from calipers.images.dicom_writing import write_ultrasound
from calipers.images.volumes import write_nrrd

SPECKLE = cv2.blur(np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8), (3, 3))


def write(path):
    if path.name == "jpeg.dcm":
        write_ultrasound(path, SPECKLE, 0.2, jpeg_quality=90)
    elif path.name == "jpeg-ls.dcm":
        dataset = pydicom.dcmread(write_ultrasound(path, SPECKLE, 0.2))
        dataset.compress(uid.JPEGLSLossless)
        dataset.save_as(path)
    elif path.suffix in (".jpg", ".png"):
        options = {"progressive": [cv2.IMWRITE_JPEG_PROGRESSIVE, 1], "restarts": [cv2.IMWRITE_JPEG_RST_INTERVAL, 7]}
        cv2.imwrite(str(path), SPECKLE, options.get(path.stem, []))
    else:
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(SPECKLE), path, useCompression=True)
    return source_files(path)[-1]


@pytest.mark.parametrize("replacement", [bytes(512), b""], ids=["zeroed", "lost"])
@pytest.mark.parametrize(
    "name",
    [
        *("a.jpg", "progressive.jpg", "restarts.jpg", "a.png", "jpeg.dcm", "jpeg-ls.dcm"),
        *("a.nii.gz", "a.nrrd", "a.nhdr", "a.mha", "a.mhd"),
    ],
)
def test_a_bad_sector_is_an_error(tmp_path, name, replacement):
    data_path = write(tmp_path / name)
    assert np.abs(read_image(tmp_path / name).pixels[0] - SPECKLE.astype(int)).mean() < 5
    data = data_path.read_bytes()
    data_path.write_bytes(data[: len(data) // 2] + replacement + data[len(data) // 2 + 512 :])
    with pytest.raises(CalipersError, match=r"damaged|truncated"):
        read_image(tmp_path / name)


def test_whole_compressed_data_that_is_short_of_its_header_is_an_error(tmp_path):
    data = write(tmp_path / "a.mha").read_bytes()
    (tmp_path / "a.mha").write_bytes(data.replace(b"DimSize = 320 240", b"DimSize = 320 241"))
    with pytest.raises(CalipersError, match="fewer pixels"):
        read_image(tmp_path / "a.mha")


def test_a_jpeg_whose_picture_ends_a_little_early_is_an_error(tmp_path):
    data = write(tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(data[:-2] + b"\x55" + data[-2:])
    with pytest.raises(CalipersError, match="damaged"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    "quirk",
    [
        pytest.param(lambda data: data[:-2] + bytes(1) + data[-2:], id="padded to an even length"),
        pytest.param(lambda data: data[:-2] + bytes(30) + data[-2:], id="padded before its end"),
        pytest.param(lambda data: data[:-2] + b"\xff\xd0" + data[-2:], id="a last restart marker"),
        pytest.param(lambda data: data + data, id="a second picture follows"),
        pytest.param(lambda data: data.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1), id="a gap in the header"),
        pytest.param(lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\2"), id="an unknown version"),
    ],
)
def test_a_jpeg_s_harmless_quirks_are_not_damage(tmp_path, quirk):
    (tmp_path / "b.jpg").write_bytes(quirk(write(tmp_path / "a.jpg").read_bytes()))
    np.testing.assert_array_equal(read_image(tmp_path / "b.jpg").pixels[0], cv2.imread(str(tmp_path / "a.jpg"), 0))


@contextmanager
def disk_that_fills(at_bytes):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (at_bytes, before[1]))
    try:
        with mock.patch("sys.dont_write_bytecode", True):  # the limit would cut a cached module short, for good
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("frames", [1, 2], ids=["PNG", "NIfTI"])
def test_a_full_disk_leaves_the_earlier_mask_and_nothing_else(tmp_path, frames):
    image = Image.from_array(np.stack(frames * [SPECKLE]))
    path = write_mask(image.pixels > 999, image, tmp_path / "mask")
    earlier = path.read_bytes()
    with pytest.raises(OSError) as raised, disk_that_fills(2000):
        write_mask(image.pixels % 3, image, tmp_path / "mask")
    assert (raised.value.errno, raised.value.filename) == (errno.EFBIG, str(path))
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, earlier)]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("bytes_short", [1, 10_000])
def test_a_nrrd_that_does_not_fit_is_an_error(tmp_path, compress, bytes_short):
    write_nrrd(SPECKLE[None], np.eye(4), tmp_path / "a.nrrd", compress)
    with pytest.raises(OSError), disk_that_fills((tmp_path / "a.nrrd").stat().st_size - bytes_short):
        write_nrrd(SPECKLE[None], np.eye(4), tmp_path / "b.nrrd", compress)


def test_a_folder_that_cannot_be_written_is_an_error(tmp_path):
    (tmp_path / "masks").touch()  # permissions would not stop a test that runs as root
    with pytest.raises(OSError, match="masks"):
        write_mask(SPECKLE > 99, Image.from_array(SPECKLE), tmp_path / "masks" / "a")
