"""From a folder or a real Orthanc, through the viewer in a real browser, and back."""

import os
import shutil
from pathlib import Path

import cv2
import dicom_readers
import numpy as np
import orthanc
import pydicom
import pytest
from dicom_readers import report_groups, stacked, validator_errors
from label_server import Server

import calipers
from calipers.images import read_image
from calipers.images.dicom_writing import write_mr_series, write_ultrasound
from calipers.phantoms.fetal_head import random_head
from calipers.samples import sample_folder
from calipers.tasks import get_task
from calipers.transforms.ellipse import Ellipse

HC = r"HC ([\d.]+) mm"
GREEN = [get_task("fetal-head").segments[0].colour]
REAL_DICOM = Path(os.environ.get("CALIPERS_DATA", "../shared/data"), "dicom")


@pytest.fixture
def archive(tmp_path):
    if missing := orthanc.MISSING or dicom_readers.MISSING:
        pytest.skip(missing)
    with orthanc.Orthanc(tmp_path / "orthanc") as started:
        yield started


def on_archive(task, archive, workspace):
    return Server(task, archive.url, "--workspace", str(workspace), env=orthanc.CREDENTIALS)


def test_the_stills_of_one_series_each_keep_their_own_picture_and_label(archive, viewing, tmp_path):
    head = read_image(sample_folder("fetal-head") / "synthetic_head_20_weeks.dcm").pixels[0]
    pictures, expected, uids = [np.roll(head, -60, axis=1), np.roll(head, 60, axis=1), head[::-1]], {}, []
    for index, pixels in enumerate(pictures):
        source = pydicom.dcmread(path := write_ultrasound(tmp_path / f"{index}.dcm", pixels, 0.2 + 0.05 * index))
        source.PatientID, source.StudyInstanceUID = f"P{index // 2}", f"1.2.{3 + index // 2}"
        source.SeriesInstanceUID, source.InstanceNumber = f"{source.StudyInstanceUID}.1", index + 1
        source.save_as(path)
        archive.add(path)
        uids.append(source.SOPInstanceUID)
        expected[source.SOPInstanceUID] = pixels, calipers.measure("fetal-head", path)
    server, viewer = viewing(on_archive("fetal-head", archive, tmp_path / "workspace"))

    def shown():
        """The case that the address names, once the screen is seen to have its picture and its own figure."""
        pixels, result = expected[uid := viewer.page.url.rpartition("case=")[2]]
        assert viewer.shows_picture(pixels) and viewer.shows_mask(result.mask[0], GREEN)
        assert viewer.number(HC) == pytest.approx(result.hc_mm, abs=0.2)
        return uid

    viewer.open(f"/ohif/calipers?StudyInstanceUIDs=1.2.3&initialSOPInstanceUID={uids[1]}")
    assert (shown(), len(viewer.listed())) == (uids[1], 2)  # and not the other patient's
    ellipse = expected[uids[1]][1].ellipse
    viewer.stroke(ellipse.center + ellipse.axes[1], ellipse.center + 1.2 * ellipse.axes[1])
    for _ in range(2):
        assert viewer.press("Submit").text("saved").endswith("and in the archive")
    (seg,), (report,) = archive.find(Modality="SEG"), archive.find(Modality="SR")
    label, (group,) = server.label(uids[1]), report_groups(report)
    assert validator_errors(seg) == validator_errors(report) == []
    np.testing.assert_array_equal(stacked(seg, [(uids[1], None)]), label)
    assert viewer.shows_mask(label[0], GREEN) and label.sum() > 1.05 * expected[uids[1]][1].mask.sum()
    assert group["11984-2"] == (pytest.approx(submitted_mm := viewer.number(HC), abs=0.051), "mm")
    assert (group["Algorithm Name"], seg.SegmentSequence[0].SegmentAlgorithmType) == ("fetal_head", "SEMIAUTOMATIC")

    viewer.stroke(ellipse.center, ellipse.center + 30).press("Next case")
    offered = [shown()]
    viewer.press("Next case")
    assert sorted([*offered, shown()]) == sorted([uids[0], uids[2]])
    viewer.open(f"/viewer/?case={uids[2]}")
    archive.stop()
    assert "not in the archive yet" in viewer.press("Submit").text("saved") and viewer.text("notice")
    archive.start()
    assert viewer.press("Submit").text("saved").endswith("and in the archive")
    assert viewer.open(f"/viewer/?case={uids[1]}").text("saved") == "Unsaved edits"

    # Opening what is stored shows that, and not the edits since.
    for stored in (seg, report):
        if stored is seg:
            viewer.page.goto(f"{server.url}/ohif/viewer?StudyInstanceUIDs=1.2.3")
            viewer.page.wait_for_selector("canvas.cornerstone-canvas")
            viewer.page.locator("[data-cy=study-browser-thumbnail-no-image]", has_text="SEG").first.dblclick()
        else:
            viewer.open(f"/ohif/calipers?StudyInstanceUIDs=1.2.3&initialSeriesInstanceUID={stored.SeriesInstanceUID}")
        viewer.page.get_by_text("The archive's result").wait_for()
        assert viewer.settle().shows_picture(pictures[1]) and viewer.shows_mask(label[0], GREEN)
        assert str(int(submitted_mm)) in viewer.text("summary")
    assert not viewer.press("Back to editing").shows_mask(label[0], GREEN)
    assert viewer.key("Control+z").shows_mask(label[0], GREEN) and viewer.text("saved").startswith("Submitted")


def test_an_mr_series_works_in_our_viewer_and_in_ohifs_stock_mode(archive, viewing, tmp_path):
    neck = read_image(sample_folder("carotid-wall") / "neck.nii.gz")
    archive.add(*write_mr_series(tmp_path / "neck", neck.pixels[::-1], neck.affine @ np.diag([1, 1, -1, 1])))
    slices = [pydicom.dcmread(path) for path in read_image(tmp_path / "neck").slice_files]
    expected, study = calipers.measure("carotid-wall", tmp_path / "neck").mask, slices[0].StudyInstanceUID
    server, viewer = viewing(on_archive("carotid-wall", archive, tmp_path / "workspace"))

    page = viewer.page
    page.goto(f"{server.url}/ohif/monai-label?StudyInstanceUIDs={study}")
    page.wait_for_function("window.cornerstone?.getEnabledElements()[0]?.viewport.viewportStatus === 'rendered'")
    page.click("tr:has(#monailabelServerURL) button")
    page.get_by_text("Auto-Segmentation").click()
    page.get_by_role("button", name="Run").first.click()
    page.get_by_text("Running Segmentation - Successful").wait_for()
    count_by_instance = """() => {
        const [{ representationData: { Labelmap: map } }] = services.segmentationService.getSegmentations();
        return (map.imageIds ?? cornerstone.cache.getVolume(map.volumeId).imageIds).map(id => {
            const image = cornerstone.cache.getImage(id);
            return [image.referencedImageId.split('/').at(-3), image.getPixelData().filter(Boolean).length];
        });
    }"""
    counts = {each.SOPInstanceUID: np.count_nonzero(mask) for each, mask in zip(slices, expected, strict=True)}
    assert dict(page.evaluate(count_by_instance)) == counts

    viewer.open(f"/ohif/calipers?StudyInstanceUIDs={study}")
    affine = read_image(tmp_path / "neck").affine  # the series is coronal, and is shown in axial slices
    axial = np.s_[:: -int(np.sign(affine[1, 2])), viewer.slice, :: -int(np.sign(affine[0, 0]))]
    assert viewer.shows_picture(np.stack([each.pixel_array for each in slices])[axial])
    assert viewer.text("status") == "review"
    row, column = np.argwhere(expected[axial])[0]
    viewer.key("e").stroke((column, row)).press("Submit")
    (seg,), label = archive.find(Modality="SEG"), server.label(slices[0].SeriesInstanceUID)
    np.testing.assert_array_equal(stacked(seg, [(each.SOPInstanceUID, None) for each in slices]), label)
    assert np.flatnonzero((label != expected).any(axis=(0, 2))).tolist() == [viewer.slice]
    assert viewer.shows_mask(label[axial], [each.colour for each in get_task("carotid-wall").segments])


def test_the_demo_leads_from_ohifs_list_to_a_clip_whose_beats_are_stored(viewing, tmp_path):
    archive = tmp_path / "my demo/left-ventricle/archive"
    server, viewer = viewing(Server("left-ventricle", None, "--out", str(tmp_path / "my demo")))
    viewer.page.goto(f"{server.url}/ohif/")
    viewer.page.locator("[data-cy^=studyRow]").first.click()
    viewer.page.get_by_text("Calipers: left ventricle").click()
    viewer.page.wait_for_selector("#curve circle")
    uid = viewer.settle().page.url.rpartition("case=")[2]
    (path,) = (path for path in archive.rglob("*.dcm") if pydicom.dcmread(path).SOPInstanceUID == uid)
    assert viewer.shows_picture(read_image(path).pixels[viewer.slice])
    found_percent = viewer.number(r"EF (\d+)%")
    shown_percent = viewer.key("Shift+ArrowRight", *["ArrowLeft"] * 4).press("ES here").number(r"EF (\d+)%")
    assert viewer.press("Submit").text("saved").endswith("and in the archive")
    assert round(float(server.table()[uid]["ef_percent"])) == shown_percent < found_percent
    viewer.page.reload()
    assert viewer.settle().number(r"EF (\d+)%") == shown_percent
    viewer.page.go_back()
    viewer.page.locator("[data-cy^=studyRow]").first.wait_for()


@pytest.mark.skipif(not REAL_DICOM.is_dir(), reason="needs the DICOM files of CALIPERS_DATA")
def test_every_transfer_syntax_is_drawn_with_an_outline_on_it(viewing, tmp_path):
    expected = {}
    (tmp_path / "archive").mkdir()
    for number, path in enumerate(sorted(REAL_DICOM.rglob("*.dcm"))):
        dataset = pydicom.dcmread(path)
        frame = pydicom.pixels.pixel_array(dataset, index=0)
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            frame = pydicom.pixels.apply_color_lut(frame, dataset)
        dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = f"1.2.3.{number + 1}"  # some share one
        dataset.save_as(tmp_path / "archive" / path.name)
        expected[dataset.SOPInstanceUID] = frame @ [0.299, 0.587, 0.114] if frame.ndim == 3 else frame
    options = "--workspace", str(tmp_path / "workspace")
    _, viewer = viewing(Server("fetal-head", (tmp_path / "archive").as_uri(), *options))
    for uid, frame in expected.items():
        viewer.open(f"/viewer/?case={uid}").key("w")
        if viewer.page.is_visible("#slice"):
            viewer.show_slice(0)
        rows, columns = frame.shape
        viewer.stroke((0.3 * columns, rows / 2), (0.6 * columns, rows / 2))
        (width, height), radius = np.diff(viewer.on_page([(0, 0), (1, 1)]), axis=0)[0], 0.15 * columns
        outline = Ellipse(0.45 * columns, rows / 2, radius, 0.8 * radius * width / height, 0).mask(rows, columns)
        assert viewer.shows_picture(frame) and viewer.shows_mask(outline, GREEN), uid
    assert len(expected) == 11


def test_a_plain_folder_is_labelled_and_trained_on(viewing, tmp_path):
    (studies := tmp_path / "studies").mkdir()
    pictures = {f"patient{number}": random_head(number, 240, 320)[0] for number in range(4)}
    for name, picture in pictures.items():
        cv2.imwrite(str(studies / f"{name}.png"), picture)
    server, viewer = viewing(Server("fetal-head", studies, "--spacing", "0.4"))
    assert "3 patients" in viewer.open("/ohif/").press("Train").page.locator("#message:not(:empty)").inner_text()
    for _ in range(3):
        name = viewer.text("name")
        assert viewer.shows_picture(pictures[name]) and viewer.text("saved") == "Not submitted"
        shown_mm = viewer.key("a").number(HC)
        assert float(server.table()[name]["hc_mm"]) == pytest.approx(shown_mm, abs=0.051)
        assert viewer.shows_mask(server.label(name)[0], GREEN)
        viewer.key("n")

    last = viewer.text("name")
    shutil.copy(sample_folder("fetal-head") / "synthetic_trunk.png", studies / f"{last}.png")
    assert viewer.key("a").page.get_attribute("#message", "data-status") == "error"
    assert server.table()[last]["status"] == "unlabelled"
    assert viewer.shows_picture(read_image(studies / f"{last}.png").pixels[0])

    viewer.press("Train").page.wait_for_selector("#progress")
    viewer.page.reload()
    viewer.page.wait_for_selector("#progress")
    viewer.settle().press("Stop").page.get_by_text("The model is unchanged").wait_for()
    viewer.page.reload()
    viewer.page.get_by_text("The model is unchanged").wait_for()
    assert viewer.page.is_disabled("#roll-back") and "fetal_head" in viewer.text("served")

    versions = studies / ".calipers/fetal-head/models/fetal_head"
    shutil.copytree(get_task("fetal-head").bundle().folder, versions / "fetal_head_v1")
    (versions / "adopted.json").write_text('["fetal_head_v1"]')
    viewer.page.reload()
    viewer.page.get_by_text("In use: fetal_head_v1").wait_for()
    viewer.settle().press("Roll back").page.get_by_text("In use: fetal_head,").wait_for()
    assert viewer.page.is_disabled("#roll-back") and "olled back" in viewer.text("verdict")
