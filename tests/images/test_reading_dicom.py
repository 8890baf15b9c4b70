import tracemalloc

import cv2
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_color_lut
from pydicom.tag import Tag

from calipers.errors import CalipersError
from calipers.images import find_inputs, read_image
from calipers.images.dicom_writing import tissue_region, write_ultrasound

LEFT, RIGHT = [(5, 5), (30, 40)], [(45, 5), (70, 40)]


@pytest.fixture
def dataset(tmp_path, picture):
    return pydicom.dcmread(write_ultrasound(tmp_path / "source.dcm", picture, (0.2, 0.3)))


@pytest.fixture
def reread(tmp_path):
    def save_and_read(dataset):
        dataset.save_as(tmp_path / "1.2.840.7")
        return read_image(tmp_path / "1.2.840.7")

    return save_and_read


def store_colour(dataset, name, pixels):
    dataset.PhotometricInterpretation, dataset.SamplesPerPixel, dataset.PlanarConfiguration = name, 3, 0
    dataset.PixelData = pixels.tobytes()


def store_as(dataset, picture, encoding):
    neutral = np.full_like(picture, 128)
    if encoding == "MONOCHROME1":
        dataset.PhotometricInterpretation, dataset.PixelData = encoding, (255 - picture).tobytes()
    elif encoding == "RGB":
        store_colour(dataset, encoding, np.dstack([picture] * 3))
    elif encoding == "YBR_FULL":
        store_colour(dataset, encoding, np.stack([picture, neutral, neutral]))
        dataset.PlanarConfiguration = 1
    elif encoding == "YBR_FULL_422":
        store_colour(dataset, encoding, np.hstack([picture.reshape(-1, 2), neutral.reshape(-1, 2)]))
    elif encoding.startswith("JPEG"):
        store_colour(dataset, encoding.split()[1], picture)
        dataset.PixelData = encapsulate([cv2.imencode(".jpg", np.dstack([picture] * 3))[1].tobytes()])
        dataset["PixelData"].is_undefined_length = True
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    elif encoding == "PALETTE COLOR":
        dataset.PhotometricInterpretation, dataset.PixelData = encoding, (picture ^ 0x55).tobytes()
        for colour in ("Red", "Green", "Blue"):
            dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
            dataset.add_new(
                f"{colour}PaletteColorLookupTableData", "OW", ((np.arange(256) ^ 0x55) << 8).astype("<u2").tobytes()
            )
    elif encoding.is_compressed:
        dataset.compress(encoding)
    else:
        dataset.file_meta.TransferSyntaxUID = encoding


@pytest.mark.parametrize(
    "encoding",
    [
        *("MONOCHROME1", "RGB", "YBR_FULL", "YBR_FULL_422", "PALETTE COLOR", "JPEG YBR_FULL_422", "JPEG RGB"),
        *(uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian),
        *(uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    ],
)
def test_every_encoding_gives_the_same_grey_and_scale(dataset, reread, picture, encoding):
    store_as(dataset, picture, encoding)
    image = reread(dataset)
    np.testing.assert_allclose(image.pixels[0], picture, atol=3 if encoding.startswith("JPEG") else 0)
    assert image.calibration.spacing_mm == pytest.approx((0.2, 0.3))
    np.testing.assert_array_equal(image.affine, np.diag([-1, -1, 1, 1]))


def test_a_file_without_preamble_or_suffix_is_found_and_read(tmp_path, dataset, picture):
    dataset.preamble, dataset.file_meta = None, pydicom.FileMetaDataset()
    dataset.save_as(tmp_path / "IM0001", implicit_vr=True, little_endian=True)
    assert tmp_path / "IM0001" in find_inputs(tmp_path)
    np.testing.assert_array_equal(read_image(tmp_path / "IM0001").pixels[0], picture)


def test_negative_deltas_give_positive_sizes(dataset, reread):
    dataset.SequenceOfUltrasoundRegions[0].PhysicalDeltaY = -0.03
    assert reread(dataset).calibration.spacing_mm == pytest.approx((0.2, 0.3))


def test_a_split_screen_is_calibrated_where_the_anatomy_is(dataset, reread):
    dataset.SequenceOfUltrasoundRegions = [tissue_region((0, 0, 39, 47), 0.1), tissue_region((40, 0, 80, 48), 0.4)]
    image = reread(dataset)
    assert image.calibration.spacing_mm is None
    assert image.calibration_at(LEFT).spacing_mm == pytest.approx((0.1, 0.1))
    assert image.calibration_at(RIGHT).spacing_mm == pytest.approx((0.4, 0.4))
    assert image.calibration_at(LEFT + RIGHT).spacing_mm is None
    assert image.with_spacing(0.5, "given").calibration_at(LEFT).spacing_mm == (0.5, 0.5)


def test_overlapping_regions_that_disagree_give_no_scale(dataset, reread):
    dataset.SequenceOfUltrasoundRegions.append(tissue_region((40, 0, 79, 47), 0.4))
    image = reread(dataset)
    assert image.calibration_at(LEFT).spacing_mm == pytest.approx((0.2, 0.3))
    assert "different scales" in image.calibration_at(RIGHT).source


@pytest.mark.parametrize(
    ("keyword", "value"), [("RegionSpatialFormat", 3), ("PhysicalUnitsXDirection", 4), ("PhysicalDeltaX", 0.0)]
)
def test_only_pictures_in_centimetres_calibrate(dataset, reread, keyword, value):
    other = tissue_region((40, 0, 79, 47), 0.9)
    setattr(other, keyword, value)
    dataset.SequenceOfUltrasoundRegions = [other, tissue_region((0, 0, 39, 47), 0.1)]
    image = reread(dataset)
    assert image.calibration.spacing_mm == pytest.approx((0.1, 0.1))
    assert image.calibration_at(RIGHT).spacing_mm is None


def test_a_stale_region_gives_no_scale(dataset, reread):
    dataset.SequenceOfUltrasoundRegions = [tissue_region((10, 10, 150, 90), 0.1)]
    dataset.PixelSpacing = [0.1, 0.1]
    calibration = reread(dataset).calibration_at(LEFT)
    assert calibration.spacing_mm is None
    assert "resized" in calibration.source


@pytest.mark.parametrize("zoom", [1.1, 1.25, 2])
@pytest.mark.parametrize("margin", [0, 30])
def test_a_picture_enlarged_after_calibration_is_in_doubt(tmp_path, zoom, margin):
    screen = np.pad(np.random.default_rng(0).integers(20, 200, (120, 160), np.uint8), margin)
    region = (margin, margin, margin + 159, margin + 119)
    assert not read_image(write_ultrasound(tmp_path / "a.dcm", screen, 0.2, region=region)).calibration.doubt
    enlarged = cv2.resize(screen, None, fx=zoom, fy=zoom)
    calibration = read_image(write_ultrasound(tmp_path / "a.dcm", enlarged, 0.2, region=region)).calibration_at(LEFT)
    assert calibration.spacing_mm is None
    assert "enlarged" in calibration.doubt


def test_pixels_keep_their_shape_without_a_calibration(dataset, reread):
    del dataset.SequenceOfUltrasoundRegions
    dataset.PixelAspectRatio = [4, 3]
    image = reread(dataset)
    assert (image.calibration.spacing_mm, image.pixel_shape) == (None, (0.75, 1))
    one, both = (image.with_spacing(size_mm, "given").calibration for size_mm in (0.3, (0.3, 0.5)))
    assert one.spacing_mm == pytest.approx((0.225, 0.3))
    assert "not square" in one.doubt
    assert (both.spacing_mm, both.doubt) == ((0.3, 0.5), "")


@pytest.mark.parametrize(
    ("stored", "expected"),
    [([0.3, 0.2], (0.2, 0.3)), ([1, 1], None), ([0, 0], None), ([0.264583] * 2, None), ([0.1693] * 2, None)],
)
def test_pixel_spacing_counts_unless_it_is_a_default(dataset, reread, stored, expected):
    del dataset.SequenceOfUltrasoundRegions
    dataset.PixelSpacing = stored
    assert reread(dataset).calibration.spacing_mm == expected


@pytest.mark.parametrize(
    "keyword",
    [
        "PatientWeight",
        "StudyDate",
        "PixelSpacing",
        "FrameTime",
        "InstanceNumber",
        "WindowCenter",
        "NumberOfFrames",
        "SmallestImagePixelValue",
        "ImagePositionPatient",
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_malformed_tag_does_not_fail_the_file(dataset, reread, picture, keyword):
    tag = Tag(keyword)
    dataset[tag] = RawDataElement(tag, pydicom.datadict.dictionary_VR(tag)[:2], 5, b"n/a,x", 0, False, True)
    image = reread(dataset)
    np.testing.assert_array_equal(image.pixels[0], picture)
    assert image.calibration.spacing_mm == pytest.approx((0.2, 0.3))


@pytest.mark.parametrize("quality", [None, 95])
def test_a_clip_keeps_its_axes_and_times(tmp_path, clip, quality):
    image = read_image(write_ultrasound(tmp_path / "a.dcm", clip, 0.3, frame_time_ms=20, jpeg_quality=quality))
    np.testing.assert_allclose(image.pixels, clip, atol=3 if quality else 0)
    np.testing.assert_allclose(image.frame_times_ms, [0, 20, 40, 60, 80])


@pytest.mark.parametrize("listed", [None, 0, 1])
@pytest.mark.parametrize("syntax", [None, uid.JPEGBaseline8Bit, uid.RLELossless, uid.JPEG2000Lossless])
def test_a_clip_without_its_frame_count_is_whole(tmp_path, clip, reread, syntax, listed):
    quality = 95 if syntax == uid.JPEGBaseline8Bit else None
    dataset = pydicom.dcmread(write_ultrasound(tmp_path / "a.dcm", clip, 0.3, jpeg_quality=quality))
    if syntax and not quality:
        dataset.compress(syntax)
    del dataset.NumberOfFrames
    dataset.update({} if listed is None else {"NumberOfFrames": listed})
    np.testing.assert_allclose(reread(dataset).pixels, clip, atol=3 if quality else 0)


@pytest.mark.parametrize("padding", [b"\0", b"\xff"])
@pytest.mark.parametrize("syntax", [uid.JPEGBaseline8Bit, uid.JPEGLSLossless, uid.JPEG2000Lossless])
def test_frames_in_padded_fragments_are_told_apart(tmp_path, clip, reread, syntax, padding):
    quality = 95 if syntax == uid.JPEGBaseline8Bit else None
    dataset = pydicom.dcmread(write_ultrasound(tmp_path / "a.dcm", clip, 0.3, jpeg_quality=quality))
    if not quality:
        dataset.compress(syntax)
    frames = [frame + 40 * padding for frame in generate_frames(dataset.PixelData, number_of_frames=len(clip))]
    dataset.PixelData = encapsulate(frames, fragments_per_frame=3, has_bot=False)
    np.testing.assert_allclose(reread(dataset).pixels, clip, atol=3 if quality else 0)


@pytest.mark.parametrize("compressed", [False, True])
def test_ycbcr_that_is_labelled_rgb_keeps_its_grey(dataset, reread, picture, compressed):
    picture[:, :30] = 0
    colours = cv2.cvtColor(np.dstack([picture] * 3), cv2.COLOR_RGB2YCrCb)
    store_colour(dataset, "RGB", colours)
    if compressed:
        data = cv2.imencode(".jpg", np.dstack([picture] * 3), (cv2.IMWRITE_JPEG_QUALITY, 99))[1].tobytes()
        dataset.PixelData = encapsulate([data[:2] + data[data.index(b"\xff\xdb") :]])  # without its JFIF segment
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    np.testing.assert_allclose(reread(dataset).pixels[0], picture, atol=3)


@pytest.mark.parametrize(("keyword", "timed"), [("CineRate", True), ("RecommendedDisplayFrameRate", False)])
def test_a_playback_rate_gives_no_times(tmp_path, clip, reread, keyword, timed):
    dataset = pydicom.dcmread(write_ultrasound(tmp_path / "a.dcm", clip, 0.3))
    del dataset.FrameTime
    dataset.update({keyword: 25})
    image = reread(dataset)
    assert (image.kind, image.frame_times_ms is not None) == ("clip", timed)


@pytest.mark.parametrize("vector", [[0, 10, 20, 30, 40], [10, 20, 30, 40]])
def test_frame_time_vector(tmp_path, clip, reread, vector):
    dataset = pydicom.dcmread(write_ultrasound(tmp_path / "a.dcm", clip, 0.3))
    dataset.FrameTimeVector = vector
    np.testing.assert_allclose(reread(dataset).frame_times_ms, [0, 10, 30, 60, 100])


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless])
def test_a_long_colour_clip_is_never_whole_in_memory(tmp_path, syntax):
    frames = np.random.default_rng(0).integers(0, 256, (100, 150, 200), np.uint8)
    dataset = pydicom.dcmread(write_ultrasound(tmp_path / "a.dcm", frames, 0.3))
    store_colour(dataset, "RGB", np.stack([frames] * 3, axis=-1))
    if syntax.is_compressed:
        dataset.compress(syntax)
    dataset.save_as(tmp_path / "a.dcm")
    tracemalloc.start()
    pixels = read_image(tmp_path / "a.dcm").pixels
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(pixels, frames)
    assert peak_bytes < 1.6 * frames.nbytes


@pytest.mark.parametrize("quality", [None, 95])
@pytest.mark.parametrize("share", [0.03, 0.1, 0.6, 0.98])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_an_error(tmp_path, clip, quality, share):
    path = write_ultrasound(tmp_path / "a.dcm", clip, 0.3, jpeg_quality=quality)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(CalipersError, match="truncated"):
        read_image(path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Rows": 60000, "Columns": 60000}, "too large"),
        ({"NumberOfFrames": 1_000_000}, "too large"),
        ({"NumberOfFrames": 2}, "truncated"),
        ({"SOPClassUID": uid.ComprehensiveSRStorage}, "not an image: it is a Comprehensive SR"),
    ],
)
def test_a_bad_header_names_its_cause(dataset, reread, changes, cause):
    dataset.update(changes)
    with pytest.raises(CalipersError, match=cause):
        reread(dataset)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.RLELossless, uid.JPEGLSLossless])
def test_random_damage_gives_an_image_or_a_message(tmp_path, dataset, picture, syntax):
    store_as(dataset, picture, syntax)
    dataset.save_as(tmp_path / "a.dcm")
    whole, rng, refused = np.fromfile(tmp_path / "a.dcm", np.uint8), np.random.default_rng(1), 0
    for _ in range(150):
        damaged = whole.copy()
        damaged[rng.integers(132, min(len(whole), 1500), 4)] = rng.integers(0, 256, 4)
        damaged.tofile(tmp_path / "a.dcm")
        try:
            assert read_image(tmp_path / "a.dcm").pixels.ndim == 3
        except CalipersError:
            refused += 1
    assert 0 < refused < 150


def test_scanner_files_match_pydicom(real_data):
    paths = find_inputs(real_data / "dicom")
    assert len(paths) == 11
    for path in paths:
        # pydicom reads a big-endian palette wrongly, so that file is compared with its RLE twin.
        dataset = pydicom.dcmread(str(path).replace("_expb", "_rle"))
        expected = dataset.pixel_array
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            expected = apply_color_lut(expected, dataset)
            expected = expected / 256 if expected.max() > 255 else expected
        if dataset.PhotometricInterpretation != "MONOCHROME2":
            expected = expected @ [0.299, 0.587, 0.114]
        assert np.abs(read_image(path).pixels.squeeze() - expected.astype(float)).mean() < 1, path.name


def test_scanner_calibrations(real_data):
    tissue = read_image(real_data / "dicom/pydicom-data/OBXXXX1A_rle.dcm")
    assert tissue.calibration.spacing_mm == pytest.approx((0.262288, 0.262288), abs=1e-6)
    assert read_image(real_data / "dicom/pydicom/examples_ybr_color.dcm").calibration.spacing_mm is None
