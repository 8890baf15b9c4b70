"""Files as scanners, phones and converters write them give the samples' own figures."""

import csv

import cv2
import numpy as np
import PIL.Image
import pydicom
import pytest
import SimpleITK
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydicom import uid
from videos import CODECS, trim, write_dicom_video, write_video

import calipers
from calipers.cli import main
from calipers.images import Image, read_image
from calipers.images.dicom_writing import write_mr_series, write_ultrasound
from calipers.samples import sample_folder

seeded = settings(derandomize=True, deadline=None, max_examples=5, suppress_health_check=list(HealthCheck))
HC_MM, CEPHALIC_INDEX = pytest.approx(171.9, abs=0.4), pytest.approx(79.6, abs=0.4)
EF_PERCENT, EDV_ML = pytest.approx(60, abs=1.5), pytest.approx(114, abs=2.5)


@pytest.fixture(scope="module")
def head():
    """At 0.2 mm."""
    return read_image(sample_folder("fetal-head") / "synthetic_head_20_weeks.dcm").pixels[0]


@pytest.fixture(scope="module")
def heart():
    """At 0.7 mm and 30 frames a second."""
    return read_image(sample_folder("left-ventricle") / "synthetic_heart_4ch.dcm").pixels


@pytest.fixture(scope="module")
def neck():
    return read_image(sample_folder("carotid-wall") / "neck.nii.gz")


def edit(path, *removed, **changes):
    dataset = pydicom.dcmread(path)
    for keyword in removed:
        delattr(dataset, keyword)
    dataset.update(changes)
    dataset.save_as(path)
    return path


def rows_of(task, out, *arguments):
    main(["measure", task, *map(str, arguments), "--out", str(out), "--save", "none"])
    return list(csv.DictReader((out / "results.csv").read_text("utf-8-sig").splitlines()))


@seeded
@given(st.sampled_from([("mm", 1), ("cm", 10), ("m", 1000), ("microns", 0.001)]), st.integers(1, 8))
def test_units_and_orientation_change_no_head(tmp_path, head, unit, orientation):
    header = f'NRRD0005\ntype: uchar\ndimension: 2\nsizes: 560 400\nencoding: raw\nunits: "{unit[0]}" "{unit[0]}"\n'
    (tmp_path / "a.nrrd").write_bytes(
        f"{header}spacings: {0.2 / unit[1]} {0.2 / unit[1]}\n\n".encode() + head.tobytes()
    )
    assert calipers.measure("fetal-head", tmp_path / "a.nrrd").hc_mm == HC_MM

    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    undone = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_90"}
    undone |= {7: "TRANSVERSE", 8: "ROTATE_270"}
    stored = PIL.Image.fromarray(head)
    if orientation in undone:
        stored = stored.transpose(PIL.Image.Transpose[undone[orientation]])
    stored.save(tmp_path / "a.png", exif=exif)
    turned, plain = (calipers.measure("fetal-head", each, spacing_mm=0.2) for each in (tmp_path / "a.png", head))
    assert (turned.hc_mm, turned.center_x_px, turned.center_y_px) == (HC_MM, plain.center_x_px, plain.center_y_px)


def test_a_head_keeps_its_shape_in_pixels_that_are_not_square(tmp_path, head):
    path = write_ultrasound(tmp_path / "a.dcm", cv2.resize(head, (448, 400), interpolation=cv2.INTER_AREA), 1)
    edit(path, "SequenceOfUltrasoundRegions", PixelAspectRatio=[4, 5])
    result = calipers.measure("fetal-head", path)
    assert (result.status, result.hc_mm, result.cephalic_index) == ("ok", None, CEPHALIC_INDEX)
    result = calipers.measure("fetal-head", path, spacing_mm=(0.25, 0.2))
    assert (result.status, result.hc_mm) == ("ok", HC_MM)
    (tmp_path / "sizes.csv").write_text("file,pixel_size_mm\na.dcm,0.2\n")
    (row,) = rows_of("fetal-head", tmp_path / "out", path, "--spacing-csv", tmp_path / "sizes.csv")
    assert (row["status"], float(row["hc_mm"])) == ("review", HC_MM)
    assert "not square" in row["reason"]


def test_a_spacing_that_the_pixels_shape_contradicts_is_for_review(tmp_path, head):
    path = write_ultrasound(tmp_path / "a.dcm", cv2.resize(head, (448, 400), interpolation=cv2.INTER_AREA), 1)
    edit(path, "SequenceOfUltrasoundRegions", PixelAspectRatio=[4, 5], PixelSpacing=[0.2, 0.25])
    result = calipers.measure("fetal-head", path)
    assert (result.status, result.hc_mm) == ("ok", HC_MM)
    result = calipers.measure("fetal-head", edit(path, PixelSpacing=[0.2, 0.2]))
    assert result.status == "review"
    assert "disagree" in result.reason


def test_one_size_for_narrow_pixels_is_their_height(tmp_path, heart):
    stretched = np.stack([cv2.resize(frame, (512, 304)) for frame in heart])
    result = calipers.measure("left-ventricle", write_video(tmp_path / "a.mp4", stretched, aspect=0.75), spacing_mm=0.7)
    assert (result.status, result.edv_ml) == ("review", EDV_ML)


def test_a_deep_head_with_white_text_is_measured(head):
    text = cv2.putText(np.zeros_like(head), "GA 20w0d", (5, 25), 0, 0.7, 255, 2, cv2.LINE_AA)
    deep = np.maximum(head.astype(np.uint16) * 16, text.astype(np.uint16) * 257)
    assert calipers.measure("fetal-head", deep, spacing_mm=0.2).hc_mm == HC_MM


@pytest.mark.parametrize("region", [(0, 0, 559, 399), (10, 5, 549, 394)])
def test_a_head_enlarged_after_calibration_is_for_review(tmp_path, head, region):
    result = calipers.measure("fetal-head", write_ultrasound(tmp_path / "a.dcm", head, 0.2, region=region))
    assert (result.status, result.hc_mm) == ("ok", HC_MM)
    enlarged = cv2.resize(head, None, fx=1.25, fy=1.25)
    result = calipers.measure("fetal-head", write_ultrasound(tmp_path / "a.dcm", enlarged, 0.2, region=region))
    assert (result.status, result.hc_mm) == ("review", None)
    assert "enlarged" in result.reason


@seeded
@given(st.sampled_from([suffix for suffix in CODECS if suffix.count(".") == 1]))
def test_container_and_codec_change_no_heart(tmp_path, heart, suffix):
    result = calipers.measure("left-ventricle", write_video(tmp_path / f"a{suffix}", heart), spacing_mm=0.7)
    assert (result.status, result.ef_percent, result.edv_ml) == ("ok", EF_PERCENT, EDV_ML)


def test_a_turned_squeezed_and_trimmed_heart_is_the_same(tmp_path, heart):
    squeezed = np.stack([cv2.resize(frame, (288, 304), interpolation=cv2.INTER_AREA) for frame in heart])
    stored = np.rot90(np.concatenate([squeezed[:9] // 2, squeezed]), -1, axes=(1, 2))
    whole = write_video(tmp_path / "a.mp4", stored, aspect=0.75, turn=(90, False))
    result = calipers.measure("left-ventricle", trim(whole, tmp_path / "b.mp4", 9), spacing_mm=0.7)
    assert (result.status, result.ef_percent, result.edv_ml) == ("review", EF_PERCENT, EDV_ML)
    assert "not square" in result.reason


def test_a_heart_in_h264_with_only_a_playback_rate_has_no_heart_rate(tmp_path, heart):
    path = write_dicom_video(tmp_path / "a.dcm", heart, 0.7, ".mp4", uid.MPEG4HP41)
    edit(path, FrameTime=33.33)
    result = calipers.measure("left-ventricle", path)
    assert (result.ef_percent, result.edv_ml, result.heart_rate_bpm) == (EF_PERCENT, EDV_ML, pytest.approx(72, abs=4))
    result = calipers.measure("left-ventricle", edit(path, "FrameTime", RecommendedDisplayFrameRate=12))
    assert (result.ef_percent, result.heart_rate_bpm) == (EF_PERCENT, None)


@pytest.mark.parametrize("spacing_mm", [None, 0.06, 2.5])
def test_a_neck_that_is_declined_for_its_spacing_says_so(neck, spacing_mm):
    pixels = neck.pixels[::4, ::4, ::4] if spacing_mm is None else neck.pixels
    image = Image.from_array(pixels, spacing_mm and [spacing_mm] * 3)
    result = calipers.measure("carotid-wall", image)
    assert result.status == "declined"
    assert "spacing" in result.reason


@pytest.mark.parametrize("dpi", [150, 133, 326])
def test_a_print_resolution_gives_no_millimetres(tmp_path, head, dpi):
    PIL.Image.fromarray(head).save(tmp_path / "a.jpg", dpi=(dpi, dpi), quality=95)
    SimpleITK.WriteImage(SimpleITK.ReadImage(tmp_path / "a.jpg"), tmp_path / "a.nii.gz")
    result = calipers.measure("fetal-head", tmp_path / "a.nii.gz")
    assert (result.hc_mm, result.cephalic_index) == (None, CEPHALIC_INDEX)
    assert "print resolution" in result.spacing_source


def test_a_folder_of_series_gives_a_row_each_and_resumes(tmp_path, neck, capsys):
    export = tmp_path / "export"
    export.mkdir()
    for name, voxels in {"neck": neck.pixels, "noise": neck.pixels[:4] % 7, "scout": neck.pixels[:1]}.items():
        for path in write_mr_series(tmp_path / name, voxels, neck.affine):
            edit(path, SeriesNumber=len(name)).rename(export / f"{name}{path.stem}")
    (export / "raw.dat").write_text("the vendor's own")
    first, second = rows_of("carotid-wall", tmp_path / "out", export)
    expected = calipers.measure("carotid-wall", neck).left_wall_volume_mm3
    assert (float(first["left_wall_volume_mm3"]), second["status"]) == (pytest.approx(expected, rel=1e-3), "declined")
    assert "Passed over: .dat files (1), DICOM localisers and single views (1)" in capsys.readouterr().out

    (export / "noiseI4").unlink()
    assert rows_of("carotid-wall", tmp_path / "out", export)[0] == first
    assert "1 were already done" in capsys.readouterr().out
