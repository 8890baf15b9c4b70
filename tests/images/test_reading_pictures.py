import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from calipers.errors import CalipersError
from calipers.images import Image, find_inputs, read_image, read_mask, to_uint8, write_mask
from calipers.images.volumes import write_nifti


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif", ".jpg"])
@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_every_still_format_gives_the_same_grey(tmp_path, picture, suffix, mode):
    path = tmp_path / f"größe 1{suffix}"
    source = PIL.Image.fromarray(picture).convert("CMYK" if (suffix, mode) == (".jpg", "P") else mode)
    source.save(path, dpi=(300, 300), **({"quality": 98} if suffix == ".jpg" else {}))
    image = read_image(path)
    np.testing.assert_allclose(image.pixels[0], picture, atol=3 if suffix == ".jpg" else 1)
    assert image.calibration.spacing_mm is None
    assert image.kind == "still"


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
def test_colour_becomes_luma(tmp_path, suffix):
    PIL.Image.fromarray(np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255]]], np.uint8)).save(tmp_path / f"a{suffix}")
    np.testing.assert_allclose(read_image(tmp_path / f"a{suffix}").pixels.ravel(), [76, 150, 29], atol=1)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bits_are_kept(tmp_path, picture, suffix):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), picture.astype(np.uint16) * 200)
    np.testing.assert_array_equal(read_image(tmp_path / f"a{suffix}").pixels[0], picture.astype(np.uint16) * 200)


def test_content_wins_over_the_suffix(tmp_path, picture):
    PIL.Image.fromarray(picture).save(tmp_path / "a.jpg", format="PNG")
    np.testing.assert_array_equal(read_image(tmp_path / "a.jpg").pixels[0], picture)


def save_turned(path, stored, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(stored).save(path, exif=exif, quality=98)
    with PIL.Image.open(path) as saved:
        return np.asarray(PIL.ImageOps.exif_transpose(saved).convert("L"))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".avif"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_picture_is_read_as_a_viewer_shows_it(tmp_path, picture, suffix, orientation):
    shown = save_turned(tmp_path / f"a{suffix}", picture, orientation)
    assert (shown.shape == picture.shape) == (orientation not in (5, 6, 7, 8))
    np.testing.assert_allclose(read_image(tmp_path / f"a{suffix}").pixels[0], shown, atol=1)


@pytest.mark.parametrize("columns", [48, 80], ids=["square", "wide"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_masks_lie_on_a_turned_picture(tmp_path, picture, orientation, columns):
    stored = np.ascontiguousarray(picture[:, :columns])
    shown = save_turned(tmp_path / "a.png", stored, orientation)
    image = read_image(tmp_path / "a.png")
    # 3D Slicer ignores EXIF, and so did the first release's label store.
    write_nifti((stored > 50).astype(np.uint8)[None], Image.from_array(stored), tmp_path / "stored.nii.gz")
    write_nifti((image.pixels > 50).astype(np.uint8), image, tmp_path / "new.nii.gz")
    save_turned(tmp_path / "tagged.png", (stored > 50).astype(np.uint8), orientation)
    written = write_mask(shown > 50, image, tmp_path / "upright")
    assert written.name == "upright.png"
    with PIL.Image.open(tmp_path / "tagged.png") as tagged:
        tagged.putpalette([0, 0, 0, 200, 30, 30])
        tagged.save(tmp_path / "palette.png", exif=tagged.getexif())
    for name in ("stored.nii.gz", "new.nii.gz", "tagged.png", "palette.png", "upright.png"):
        np.testing.assert_array_equal(read_mask(tmp_path / name, image)[0], shown > 50, name)


def test_a_mask_with_the_stored_size_of_a_sideways_picture_is_turned_with_it(tmp_path, picture):
    shown = save_turned(tmp_path / "a.png", picture, 6)
    path = write_mask(picture > 50, Image.from_array(picture), tmp_path / "mask")
    np.testing.assert_array_equal(read_mask(path, read_image(tmp_path / "a.png"))[0], shown > 50)


@pytest.mark.parametrize("suffix", [".webp", ".avif", ".jp2", ".j2k", ".pgm", ".tga", ".jfif"])
def test_less_usual_pictures_are_found_and_read(tmp_path, picture, suffix):
    PIL.Image.fromarray(picture).save(tmp_path / f"a{suffix}", quality=98)
    (path,) = find_inputs(tmp_path)
    np.testing.assert_allclose(read_image(path).pixels[0], picture, atol=3)


@pytest.mark.parametrize(("name", "start"), [("a.heic", b"\0\0\0\x18ftypheic"), ("a.jxl", b"\xff\x0a")])
def test_a_picture_that_cannot_be_read_is_found_and_says_so(tmp_path, name, start):
    (tmp_path / name).write_bytes(start + bytes(100))
    (path,) = find_inputs(tmp_path)
    with pytest.raises(CalipersError, match="not supported; export it as PNG"):
        read_image(path)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(("gain", "white"), [(1, 65535), (16, 65535), (4, 32767), (1, 4095)])
def test_bright_text_does_not_darken_a_deep_picture(picture, gain, white, soft):
    text = cv2.putText(np.zeros_like(picture), "GA", (2, 45), 0, 0.6, 255, 2, cv2.LINE_AA if soft else cv2.LINE_8)
    deep = picture.astype(np.uint16) * gain
    lettered = np.maximum(deep, (text / 255 * white).astype(np.uint16))
    np.testing.assert_allclose(to_uint8(lettered)[text == 0], to_uint8(deep)[text == 0], atol=2)


def test_a_deep_picture_that_reaches_white_keeps_its_range(picture):
    bright = np.clip(picture * 1.5 - 30, 0, 255).astype(np.uint8)
    np.testing.assert_array_equal(to_uint8(bright.astype(np.uint16) * 257), bright)


@pytest.mark.parametrize("suffix", [".gif", ".png", ".tif"])
def test_animations_keep_their_frames_in_order(tmp_path, clip, suffix):
    first, *rest = map(PIL.Image.fromarray, clip)
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=rest, duration=40)
    image = read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(image.pixels, clip)
    if suffix != ".tif":
        np.testing.assert_allclose(image.frame_times_ms, [0, 40, 80, 120, 160])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".gif"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.95])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncated_picture_is_an_error(tmp_path, picture, suffix, share):
    path = tmp_path / f"a{suffix}"
    PIL.Image.fromarray(picture).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(CalipersError, match="truncated"):
        read_image(path)


def test_a_whole_thumbnail_does_not_hide_a_truncated_jpeg(tmp_path, picture):
    data = cv2.imencode(".jpg", picture)[1].tobytes()
    thumbnail = b"\xff\xe1" + struct.pack(">H", len(data) + 2) + data
    (tmp_path / "a.jpg").write_bytes(data[:2] + thumbnail + data[2:-100])
    with pytest.raises(CalipersError, match="truncated"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.png", b"", "empty"),
        ("a.nii.gz", b"", "empty"),
        ("a.png", b"<html>Sign in</html>", "not an image"),
        ("a.dcm", b"hello" * 100, "not an image"),
        ("a.txt", b"hello", "not an image"),
        ("a.nii", b"hello" * 100, "damaged"),
        ("a.mha", b"hello" * 100, "damaged"),
        ("a.png", None, "no such file"),
    ],
)
def test_bad_files_name_their_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(CalipersError, match=cause):
        read_image(tmp_path / name)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp"])
def test_an_absurd_size_is_refused_from_the_header(tmp_path, picture, suffix):
    data = bytearray(cv2.imencode(suffix, picture)[1].tobytes())
    if suffix == ".png":
        struct.pack_into(">II", data, 16, 60000, 60000)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif suffix == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 60000, 60000)
    else:
        struct.pack_into("<II", data, 18, 60000, 60000)
    (tmp_path / f"a{suffix}").write_bytes(data)
    with pytest.raises(CalipersError, match="too large"):
        read_image(tmp_path / f"a{suffix}")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((6, 8), (1, 6, 8)),
        ((6, 8, 1), (1, 6, 8)),
        ((6, 8, 4), (1, 6, 8)),
        ((5, 6, 8), (5, 6, 8)),
        ((5, 6, 8, 3), (5, 6, 8)),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_arrays_become_grey_frames(shape, expected, dtype):
    np.testing.assert_allclose(Image.from_array(np.full(shape, 7, dtype)).pixels, np.full(expected, 7), rtol=1e-5)


@pytest.mark.parametrize("spacing", [0, -0.1, float("nan"), "wide", (1, 2, 3, 4)])
def test_an_impossible_spacing_is_refused(picture, spacing):
    with pytest.raises(CalipersError, match="pixel size"):
        Image.from_array(picture, spacing)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [([10, 200], [10, 200]), ([0, 0.25, 1], [0, 64, 255]), ([-100, 4000], [0, 255]), ([900], [0])],
)
def test_to_uint8(levels, expected):
    np.testing.assert_array_equal(to_uint8(np.array([levels], np.float32)), [expected])


def test_reading_a_png_loads_no_slow_library(tmp_path, picture):
    cv2.imwrite(str(tmp_path / "a.png"), picture)
    code = "import sys, calipers.images as i; i.read_image(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.png"], text=True).split()
    assert not {"av", "pydicom", "nibabel", "SimpleITK", "PIL", "scipy", "torch"} & set(loaded)
