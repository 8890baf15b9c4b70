"""`measure --save seg,sr,markups`, read back by other programs."""

import csv
import json

import dicom_readers
import highdicom
import numpy as np
import pydicom
import pytest
from dicom_readers import labels_by_source, report_context, report_groups, stacked, validator_errors
from pydicom import Dataset, uid

from calipers.cli import main
from calipers.core.result import Result
from calipers.images import read_image, read_mask
from calipers.images.dicom_writing import write_mr_series, write_ultrasound
from calipers.outputs.dicom_common import Author
from calipers.outputs.dicom_encoding import dataset_of
from calipers.outputs.dicom_seg import segmentation
from calipers.outputs.dicom_sr import measurement_report
from calipers.tasks import get_task

pytestmark = pytest.mark.skipif(bool(dicom_readers.MISSING), reason=str(dicom_readers.MISSING))

HEAD = "sample_data/fetal-head/synthetic_head_20_weeks.dcm"


def exported(task, path, out, *options):
    """The table's row, the mask, the segmentation and the report."""
    assert main(["measure", task, str(path), "--out", str(out), "--save", "mask,seg,sr", *options]) == 0
    (row,) = csv.DictReader((out / "results.csv").read_text().splitlines())
    (seg,), (report,) = (map(pydicom.dcmread, (out / kind).iterdir()) for kind in ("seg", "sr"))
    assert validator_errors(seg) == validator_errors(report) == []
    return row, read_mask(out / row["mask"], read_image(path)), seg, report


def segment_codes(seg):
    return [(each.SegmentLabel, each.SegmentedPropertyTypeCodeSequence[0].CodeValue) for each in seg.SegmentSequence]


def tracking(seg, number):
    return seg.SegmentSequence[number - 1].TrackingID, seg.SegmentSequence[number - 1].TrackingUID


def drawn_on(report):
    """The source frame and the points of each shape in the report."""
    items = [item for element in report.iterall() if element.keyword == "ContentSequence" for item in element.value]
    shapes = [(item.ContentSequence[0].ReferencedSOPSequence[0], item) for item in items if item.ValueType == "SCOORD"]
    return [(source.get("ReferencedFrameNumber"), np.reshape(item.GraphicData, (-1, 2))) for source, item in shapes]


def test_a_still_comes_back_with_its_mask_numbers_and_model(root, tmp_path):
    source = pydicom.dcmread(root / HEAD)
    row, mask, seg, report = exported("fetal-head", root / HEAD, tmp_path, "--age", "20")
    np.testing.assert_array_equal(stacked(seg, [(source.SOPInstanceUID, None)]), mask)
    assert segment_codes(seg) == [("head", "69536005")]
    assert (seg.SegmentSequence[0].SegmentAlgorithmType, seg.SegmentSequence[0].SegmentAlgorithmName) == (
        "AUTOMATIC",
        "fetal_head",
    )
    for result in (seg, report):
        assert (result.PatientID, result.StudyInstanceUID) == (source.PatientID, source.StudyInstanceUID)
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    (group,) = report_groups(report)
    columns = {
        "11984-2": "hc_mm",
        "11820-8": "bpd_mm",
        "11851-3": "ofd_mm",
        "18185-9": "ga_days",
        "125012": "hc_centile",
    }
    for (code, column), unit in zip(columns.items(), ("mm", "mm", "mm", "d", "%"), strict=True):
        assert group[code] == (float(row[column]), unit)
    assert (group["Tracking Identifier"], group["Tracking Unique Identifier"]) == tracking(seg, 1)
    assert group["Referenced Segment"] == (seg.SOPInstanceUID, 1)
    assert report_context(report)["Subject Class"] == "121026"
    assert group["125012"].inferred_from == group["125013"].inferred_from == {"18185-9": (140, "d")}
    assert (group["Algorithm Name"], group["Algorithm Version"]) == (row["model"], row["weights"])
    outline = max((points for _, points in drawn_on(report)), key=len)
    centre = [float(row[f"center_{axis}_px"]) + 0.5 for axis in "xy"]
    np.testing.assert_allclose(outline[:-1].mean(axis=0), centre, atol=0.01)


def test_a_clip_keeps_each_mask_on_its_own_frame(root, tmp_path):
    path = root / "sample_data/left-ventricle/synthetic_heart_4ch.dcm"
    instance = pydicom.dcmread(path).SOPInstanceUID
    row, mask, seg, report = exported("left-ventricle", path, tmp_path)
    np.testing.assert_array_equal(stacked(seg, [(instance, number + 1) for number in range(len(mask))]), mask)
    assert segment_codes(seg) == [("cavity", "87878005"), ("myocardium", "49848007"), ("atrium", "82471001")]
    groups = report_groups(report)
    for group in groups:
        number = 1 + [code for _, code in segment_codes(seg)].index(group["Finding Site"])
        assert (group["Tracking Identifier"], group["Tracking Unique Identifier"]) == tracking(seg, number)
        assert group["Referenced Segment"] == (seg.SOPInstanceUID, number)
    group = groups[0]
    assert [group[code].modifiers["Cardiac Cycle Point"] for code in ("18026-5", "18148-7")] == [
        "416190007",
        "416430001",
    ]
    assert group["18043-0"].modifiers.get("Image View") == {"4CH": "399214001", "": None}[row["view"]]
    assert group["18043-0"] == (float(row["ef_percent"]), "%")
    assert (group["18026-5"], group["18148-7"]) == ((float(row["edv_ml"]), "ml"), (float(row["esv_ml"]), "ml"))
    assert [frame - 1 for frame, _ in drawn_on(report)] == [int(row["ed_frame"]), int(row["es_frame"])]


def test_an_mr_series_keeps_its_geometry_sides_and_warning(root, tmp_path):
    neck = read_image(root / "sample_data/carotid-wall/neck.nii.gz")
    files = write_mr_series(tmp_path / "neck", neck.pixels[::-1], neck.affine @ np.diag([1, 1, -1, 1]))
    row, mask, seg, report = exported("carotid-wall", tmp_path / "neck", tmp_path / "out")
    slices = {each.SOPInstanceUID: each for each in map(pydicom.dcmread, read_image(tmp_path / "neck").slice_files)}
    assert len(slices) == len(files)
    np.testing.assert_array_equal(stacked(seg, [(instance, None) for instance in slices]), mask)
    for group in seg.PerFrameFunctionalGroupsSequence:
        source = slices[group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID]
        position = group.PlanePositionSequence[0].ImagePositionPatient
        np.testing.assert_allclose(position, source.ImagePositionPatient, atol=1e-4)
    shared = seg.SharedFunctionalGroupsSequence[0]
    assert shared.PixelMeasuresSequence[0].PixelSpacing == pytest.approx(list(source.PixelSpacing))
    assert shared.PlaneOrientationSequence[0].ImageOrientationPatient == list(source.ImageOrientationPatient)
    assert seg.FrameOfReferenceUID == source.FrameOfReferenceUID
    assert segment_codes(seg) == [("lumen", "91747007"), ("wall", "ARTERY-WALL")]
    volume = highdicom.seg.Segmentation.from_dataset(seg).get_volume(combine_segments=True)
    assert np.bincount(volume.array.ravel())[1:].tolist() == np.bincount(mask.ravel())[1:].tolist()

    groups = {group["Laterality"]: group for group in report_groups(report)}
    for side, group in (("left", groups["7771000"]), ("right", groups["24028007"])):
        assert group["122446"] == (float(row[f"{side}_wall_volume_mm3"]), "mm3")
        assert group["122445/56851009"] == (float(row[f"{side}_max_thickness_mm"]), "mm")
        assert group["NWI/373098007"] == (float(row[f"{side}_mean_nwi"]), "1")
        assert (group["Tracking Identifier"], group["Tracking Unique Identifier"]) == tracking(seg, 2)
        assert group["Referenced Segment"] == (seg.SOPInstanceUID, 2)
        assert f"review. {row['reason']}" in group["Comment"]


@pytest.mark.parametrize("seed", range(5))
def test_any_mask_on_any_clip_round_trips(tmp_path, seed):
    """Frames whose pixels do not fill whole bytes, and segments that skip frames."""
    chance = np.random.default_rng(seed)
    shape = chance.integers(2, 14), *(2 * chance.integers(3, 20, 2) + 1)
    image = read_image(write_ultrasound(tmp_path / "clip.dcm", chance.integers(0, 255, shape, np.uint8), (0.2, 0.3)))
    mask = chance.integers(0, 4, shape, np.uint8) * (chance.random((shape[0], 1, 1)) < 0.6)
    mask[-1, 0, 0] = 3
    seg = dataset_of(segmentation(get_task("left-ventricle"), image, Result(status="ok"), mask, Author(by_person=True)))
    instance, numbers = pydicom.dcmread(image.path).SOPInstanceUID, range(1, shape[0] + 1)
    assert validator_errors(seg) == []
    np.testing.assert_array_equal(stacked(seg, [(instance, number) for number in numbers]), mask)
    assert seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing == [0.3, 0.2]
    assert seg.SegmentSequence[0].SegmentAlgorithmType == "MANUAL"
    seg.save_as(tmp_path / "seg.dcm")
    by_highdicom = highdicom.seg.segread(tmp_path / "seg.dcm").get_pixels_by_source_frame(
        instance, list(numbers), combine_segments=True, assert_missing_frames_are_empty=True
    )
    np.testing.assert_array_equal(by_highdicom, mask)


def test_an_enhanced_volume_with_shuffled_frames_refers_to_the_right_ones(tmp_path):
    voxels = np.arange(1, 5, dtype=np.uint16)[:, None, None] * np.ones((4, 6, 8), np.uint16)
    slices = [pydicom.dcmread(path) for path in write_mr_series(tmp_path / "slices", voxels, np.diag([-1, -1, 2, 1]))]
    order, volume = [2, 0, 3, 1], slices[0]
    volume.PerFrameFunctionalGroupsSequence = [Dataset() for _ in order]
    for group, index in zip(volume.PerFrameFunctionalGroupsSequence, order, strict=True):
        group.PlanePositionSequence = [Dataset()]
        group.PlanePositionSequence[0].ImagePositionPatient = slices[index].ImagePositionPatient
    volume.SOPClassUID, volume.NumberOfFrames, volume.PixelData = uid.EnhancedMRImageStorage, 4, voxels[order].tobytes()
    volume.save_as(tmp_path / "volume.dcm")
    image = read_image(tmp_path / "volume.dcm")
    seg = dataset_of(
        segmentation(get_task("carotid-wall"), image, Result(status="ok"), np.uint8(image.pixels == 4), Author())
    )
    assert list(labels_by_source(seg)) == [(volume.SOPInstanceUID, order.index(3) + 1)]


def test_without_a_calibration_the_report_has_no_millimetres(root, tmp_path):
    source = pydicom.dcmread(root / HEAD)
    del source.SequenceOfUltrasoundRegions
    source.save_as(tmp_path / "head.dcm")
    row, _, seg, report = exported("fetal-head", tmp_path / "head.dcm", tmp_path / "out")
    (group,) = report_groups(report)
    numbers = {code: value for code, value in group.items() if isinstance(value, dicom_readers.Number)}
    assert numbers == {"131191004": (float(row["hc_px"]), "{pixels}"), "11823-2": (float(row["cephalic_index"]), "%")}
    assert "PixelMeasuresSequence" not in seg.SharedFunctionalGroupsSequence[0]


def test_a_careless_header_still_gives_valid_results_for_the_same_patient(root, tmp_path, recwarn):
    source = pydicom.dcmread(root / HEAD)
    del source.AccessionNumber, source.PatientBirthDate
    source.SpecificCharacterSet, source.PatientName, source.PatientSex = "ISO_IR 100", "Prüfung", "U"
    with pydicom.config.disable_value_validation():
        source.StudyDate, source.StudyTime, source.StudyID = "2020.01.31", "10:20:30", "longer than sixteen letters"
    source.save_as(tmp_path / "head.dcm")
    for result in exported("fetal-head", tmp_path / "head.dcm", tmp_path / "out")[2:]:
        assert (result.PatientName, result.StudyDate, result.StudyTime) == ("Prüfung", "20200131", "102030")
    assert not [warning for warning in recwarn if "Prüfung" in str(warning.message)]


def test_a_picture_that_is_not_dicom_keeps_its_mask_and_numbers(root, tmp_path):
    picture = root / "sample_data/fetal-head/synthetic_head_16_weeks.png"
    assert main(["measure", "fetal-head", str(picture), "--out", str(tmp_path), "--save", "seg,sr,markups"]) == 1
    (row,) = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    assert "must refer to a DICOM image" in row["reason"]
    assert read_mask(tmp_path / row["mask"]).any()
    (curve, *_) = json.loads((tmp_path / "markups" / f"{picture.stem}.mrk.json").read_text())["markups"]
    centre = np.mean([point["position"][:2] for point in curve["controlPoints"]], axis=0)
    np.testing.assert_allclose(centre, [float(row["center_x_px"]), float(row["center_y_px"])], atol=0.01)


def test_real_scanners_files_give_valid_results(real_data):
    task, paths = get_task("fetal-head"), sorted((real_data / "dicom").rglob("*.dcm"))
    assert paths
    for path in paths:
        image = read_image(path)
        down, across = np.ogrid[: image.pixels.shape[1], : image.pixels.shape[2]]
        mask = np.zeros(image.pixels.shape, np.uint8)
        mask[-1] = np.hypot(across - across.mean(), 1.3 * (down - down.mean())) < len(down) / 4
        result = task.measure_mask(image, mask)
        seg = dataset_of(segmentation(task, image, result, mask, Author(by_person=True)))
        report = dataset_of(measurement_report(task, image, result, Author(by_person=True)))
        errors = [*validator_errors(seg), *validator_errors(report)]
        assert [error for error in errors if "999.999" not in error] == [], path.name  # one file's own UIDs are illegal
        ((_, frame), labels), *others = labels_by_source(seg).items()
        assert (frame or 1, others) == (len(mask), [])
        np.testing.assert_array_equal(labels, mask[-1])
