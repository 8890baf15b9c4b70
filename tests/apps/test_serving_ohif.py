"""From a real Orthanc, through the real OHIF in a browser, and back. All images are synthetic."""

import os
import re

import dicom_readers
import numpy as np
import ohif_page
import orthanc
import pydicom
import pytest
from dicom_readers import labels_by_source, report_groups, stacked, validator_errors
from label_server import Server, running
from ohif_page import Viewer

import calipers
from calipers.images import read_image
from calipers.images.dicom_writing import write_mr_series, write_ultrasound

MISSING = ohif_page.MISSING or orthanc.MISSING or dicom_readers.MISSING
pytestmark = pytest.mark.skipif(bool(MISSING), reason=str(MISSING))


@pytest.fixture(scope="module")
def browser():
    with ohif_page.chromium() as launched:
        yield launched


@pytest.fixture
def archive(tmp_path):
    with orthanc.Orthanc(tmp_path / "orthanc") as started:
        yield started


@pytest.fixture
def viewing(browser, archive, tmp_path, request):
    """Serves a task from the archive, and gives the server and a page. Screenshots go to CALIPERS_SCREENSHOTS."""
    opened = []

    def start(task):
        server = Server(task, archive.url, "--workspace", str(tmp_path / "workspace"), env=orthanc.CREDENTIALS).start()
        opened.extend([server, Viewer(browser, server.url)])
        return opened

    yield start
    server, viewer = opened
    if folder := os.environ.get("CALIPERS_SCREENSHOTS"):
        viewer.page.screenshot(path=f"{folder}/{request.node.name}.png")
    viewer.page.close()
    server.close()
    assert (viewer.elsewhere, viewer.errors) == ([], [])


def number(pattern, text):
    return float(re.search(pattern, text)[1])


def stored_results(archive):
    (seg,), (report,) = archive.find(Modality="SEG"), archive.find(Modality="SR")
    assert validator_errors(seg) == validator_errors(report) == []
    return seg, report_groups(report)


def counts_of(labels):
    return np.bincount(labels.ravel(), minlength=4)[1:].tolist()


def in_training_list(server):
    return [case["label"] for case in server.request("GET", "/datastore/?output=train").json()]


def test_a_still_is_segmented_corrected_three_ways_and_submitted(root, archive, viewing):
    first, second = (root / f"sample_data/fetal-head/synthetic_head_{weeks}_weeks.dcm" for weeks in (20, 30))
    source, expected = pydicom.dcmread(first), calipers.measure("fetal-head", first)
    archive.add(first, second)
    server, viewer = viewing("fetal-head")
    assert viewer.open(source.StudyInstanceUID).shows_picture(source.pixel_array)
    assert viewer.page.locator("[data-cy=study-browser-thumbnail]").count() == 1
    assert viewer.page.get_by_text("US", exact=True).count() == 2  # one study and its series; not the other patient's

    def hc_after(change):
        return number(r"HC ([\d.]+) mm", viewer.figures_after(change))

    def at(radii_x, radii_y):
        x, y = expected.center_x_px, expected.center_y_px
        return viewer.pixel_on_page(x + radii_x * expected.semi_major_px, y + radii_y * expected.semi_minor_px)

    segmented = hc_after(lambda: viewer.press("CalipersSegment"))
    assert segmented == round(expected.hc_mm, 1)
    assert viewer.label_counts() == {(source.SOPInstanceUID, 1): counts_of(expected.mask)}
    assert viewer.shows_outline_at(expected.ellipse.points(8))

    viewer.press("CalipersClick")
    clicked = hc_after(lambda: viewer.page.mouse.click(*at(1.08, 0)))
    handles = viewer.press("CalipersDrag").handles()
    top = handles[handles[:, 1].argmin()]
    dragged = hc_after(lambda: viewer.stroke(top, top - (0, 30)))
    viewer.press("Eraser")
    brushed = hc_after(lambda: viewer.stroke(at(-0.6, 0.8), at(0.6, 0.95)))
    assert segmented < clicked < dragged > brushed
    assert "the archive has its SEG and SR" in viewer.press("CalipersSubmit").text("message")

    seg, (group,) = stored_results(archive)
    label = server.label(source.SOPInstanceUID)
    np.testing.assert_array_equal(stacked(seg, [(source.SOPInstanceUID, None)]), label)
    assert viewer.label_counts() == {(source.SOPInstanceUID, 1): counts_of(label)}
    assert group["11984-2"] == (pytest.approx(brushed, abs=0.051), "mm")
    assert (group["Algorithm Name"], seg.SegmentSequence[0].SegmentAlgorithmType) == ("fetal_head", "SEMIAUTOMATIC")
    assert [source.SOPInstanceUID in path for path in in_training_list(server)] == [True]
    assert "training needs labelled cases of 3 patients" in viewer.press("CalipersTrain").text("message")

    viewer.page.reload()
    assert number(r"HC ([\d.]+) mm", viewer.wait_for_case().text("figures")) == brushed
    with viewer.page.expect_navigation():
        viewer.page.click("[data-cy=CalipersNext]")
    assert list(viewer.wait_for_case().label_counts()) == [(pydicom.dcmread(second).SOPInstanceUID, 1)]

    viewer.press("CalipersSegment")
    archive.stop()
    assert "The label is saved and will be trained on" in viewer.press("CalipersSubmit").text("message")
    archive.start()
    assert "the archive has its SEG and SR" in viewer.press("CalipersSubmit").text("message")
    assert len(archive.find(Modality="SEG")) == len(in_training_list(server)) == 2


def test_the_images_of_one_study_each_keep_their_own_mask_and_calibration(root, archive, viewing, tmp_path):
    """Two stills of one size in one series, and a clip in another."""
    head = read_image(root / "sample_data/fetal-head/synthetic_head_20_weeks.dcm").pixels[0]
    pictures = [np.roll(head, -60, axis=1), np.roll(head, 60, axis=1), np.stack([head[::-1]] * 3)]
    sources, expected = [], []
    for index, pixels in enumerate(pictures):
        source = pydicom.dcmread(write_ultrasound(tmp_path / f"{index}.dcm", pixels, 0.2 + 0.05 * index))
        source.PatientID, source.StudyInstanceUID, source.SeriesInstanceUID = "ONE", "1.2.3", f"1.2.3.{1 + index // 2}"
        source.InstanceNumber, source.SeriesNumber = index + 1, 1 + index // 2
        source.save_as(tmp_path / f"{index}.dcm")
        archive.add(tmp_path / f"{index}.dcm")
        sources.append(source)
        expected.append(calipers.measure("fetal-head", tmp_path / f"{index}.dcm"))
    server, viewer = viewing("fetal-head")
    viewer.open("1.2.3")

    def shows(index):
        outline = expected[index].ellipse.points(8)
        assert viewer.shows_picture(pictures[index] if index < 2 else pictures[index][0])
        return viewer.shows_outline_at(outline) and f"HC {expected[index].hc_mm:.1f} mm" in viewer.text("figures")

    for index in (0, 1):
        viewer.show_frame(index)
        viewer.press("CalipersSegment")
        assert shows(index)
    viewer.show_series(1, sources[2].SOPInstanceUID)
    viewer.press("CalipersSegment").show_frame(expected[2].frame)
    assert shows(2)
    viewer.show_series(0, sources[0].SOPInstanceUID, sources[1].SOPInstanceUID)
    viewer.show_frame(0)
    assert shows(0)
    viewer.press("Eraser")
    viewer.figures_after(
        lambda: viewer.stroke(*(viewer.pixel_on_page(*xy) for xy in expected[0].ellipse.points(8)[:2]))
    )
    assert viewer.questions == []
    with viewer.page.expect_response("**/viewer/submit?*"):
        viewer.page.click("[data-cy=return-to-work-list]")
    assert (viewer.questions, len(in_training_list(server))) == (["Submit your edits before they are discarded?"], 1)
    assert 0.5 < server.label(sources[0].SOPInstanceUID).sum() / expected[0].mask.sum() < 1


def test_an_edit_of_a_clip_lands_on_its_own_frame(root, archive, viewing):
    path = root / "sample_data/left-ventricle/synthetic_heart_4ch.dcm"
    source, expected = pydicom.dcmread(path), calipers.measure("left-ventricle", path)
    keys, frame = [(source.SOPInstanceUID, index + 1) for index in range(len(expected.mask))], expected.es_frame
    archive.add(path)
    server, viewer = viewing("left-ventricle")
    viewer.open(source.StudyInstanceUID).show_frame(frame)
    assert viewer.shows_picture(read_image(path).pixels[frame])
    assert number(r"EF (\d+)%", viewer.press("CalipersSegment").text("figures")) == round(expected.ef_percent)
    assert viewer.label_counts() == dict(zip(keys, map(counts_of, expected.mask), strict=True))
    assert viewer.shows_outline_at(expected.outlines[frame].contour[::40])

    handles = viewer.press("CalipersDrag").handles()
    side = handles[handles[:, 0].argmax()]
    viewer.stroke(side, side - (25, 0))
    viewer.settle().press("Brush")
    corner = viewer.pixel_on_page(30, 200)
    viewer.stroke(corner, np.add(corner, 10))
    viewer.press("CalipersSubmit")
    seg, (group,) = stored_results(archive)
    stored = stacked(seg, keys)
    np.testing.assert_array_equal(stored, server.label(source.SOPInstanceUID))
    assert np.flatnonzero((stored != expected.mask).any(axis=(1, 2))).tolist() == [frame]
    assert stored[frame, 200, 30] == 1
    assert ((expected.mask[frame] == 1) & (stored[frame] == 2)).sum() > 20  # the wall took what the cavity gave up
    assert round(group["18043-0"][0]) == number(r"EF (\d+)%", viewer.text("figures"))
    assert len(in_training_list(server)) == 1


def test_an_mr_series_works_in_our_mode_and_in_the_stock_one(root, archive, viewing, tmp_path):
    neck = read_image(root / "sample_data/carotid-wall/neck.nii.gz")
    archive.add(*write_mr_series(tmp_path / "neck", neck.pixels[::-1], neck.affine @ np.diag([1, 1, -1, 1])))
    slices = [pydicom.dcmread(path) for path in read_image(tmp_path / "neck").slice_files]
    expected = calipers.measure("carotid-wall", tmp_path / "neck")
    counts = {(each.SOPInstanceUID, 1): counts_of(mask) for each, mask in zip(slices, expected.mask, strict=True)}
    server, viewer = viewing("carotid-wall")

    viewer.open(slices[0].StudyInstanceUID, "monai-label").run_stock_model()
    assert viewer.label_counts() == counts

    viewer.open(slices[0].StudyInstanceUID).press("CalipersSegment")
    assert viewer.label_counts() == counts
    assert "simulated scans" in viewer.text("reason")
    index = int((expected.mask[..., : expected.mask.shape[2] // 2] == 1).sum(axis=(1, 2)).argmax())
    viewer.show_instance(slices[index].SOPInstanceUID)
    assert viewer.shows_picture(slices[index].pixel_array)
    voxels = np.argwhere(expected.mask[index, :, : expected.mask.shape[2] // 2] == 1)
    row, column = voxels[len(voxels) // 2]
    viewer.press("CalipersClick")
    assert "right" not in viewer.figures_after(lambda: viewer.page.mouse.click(*viewer.pixel_on_page(column, row)))
    assert "right" in viewer.figures_after(lambda: viewer.page.mouse.click(*viewer.pixel_on_page(column, row)))

    assert viewer.label_counts() == counts

    handles = viewer.show_axial().press("CalipersDrag").handles()
    before = viewer.label_counts()
    viewer.stroke(handles[0], (handles[0] + handles.mean(axis=0)) / 2)
    dragged = viewer.settle().label_counts()
    viewer.press("Eraser")
    viewer.figures_after(lambda: viewer.stroke(handles[0], handles[1]))
    assert "simulated scans" in viewer.text("reason")
    viewer.press("CalipersSubmit")
    assert before != dragged != viewer.label_counts()
    assert "simulated scans" not in viewer.text("reason")
    seg, groups = stored_results(archive)
    label = server.label(slices[0].SeriesInstanceUID)
    np.testing.assert_array_equal(stacked(seg, [(each.SOPInstanceUID, None) for each in slices]), label)
    assert {key: each for key, each in viewer.label_counts().items() if any(each)} == {
        (instance, 1): counts_of(labels) for (instance, _), labels in labels_by_source(seg).items()
    }
    assert [group["Tracking Identifier"] for group in groups] == ["Left carotid", "Right carotid"]
    assert len(in_training_list(server)) == 1


def test_the_demo_shows_the_samples_with_no_pacs(browser, tmp_path):
    archive = tmp_path / "my demo/left-ventricle/archive"
    with running("left-ventricle", None, "--out", str(tmp_path / "my demo")) as server:
        viewer = Viewer(browser, server.url)
        viewer.page.goto(f"{server.url}/ohif/")
        viewer.page.get_by_text("PHANTOM-").first.click()
        viewer.page.get_by_text("Calipers: left ventricle").click()
        ((instance, _), *_) = viewer.wait_for_case().label_counts()
        (path,) = (path for path in archive.glob("*.dcm") if pydicom.dcmread(path).SOPInstanceUID == instance)
        assert viewer.shows_picture(read_image(path).pixels[0])
        assert viewer.press("CalipersSegment").text("figures").startswith("EF ")
        assert "the archive has its SEG and SR" in viewer.press("CalipersSubmit").text("message")
        if folder := os.environ.get("CALIPERS_SCREENSHOTS"):
            viewer.page.screenshot(path=f"{folder}/demo.png")
        viewer.page.close()
    stored = (archive / "studies").rglob("instances/*")
    assert sorted(pydicom.dcmread(path).Modality for path in stored) == ["SEG", "SR"]
