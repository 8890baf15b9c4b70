import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
from label_server import assert_lies_on, assert_trains, dice, running, voxels

import calipers
from calipers.images.dicom_writing import write_ultrasound
from calipers.phantoms.left_ventricle import Heart, Scanner, beating_clip

NAMES = ["cavity", "myocardium", "atrium"]
EF_PERCENT, END_SYSTOLE = 55, 8


@pytest.fixture(scope="module")
def clip():
    return beating_clip(np.arange(14) / 20, EF_PERCENT)


@pytest.fixture(scope="module")
def server(tmp_path_factory, clip):
    studies = tmp_path_factory.mktemp("echo")
    write_ultrasound(studies / "beat.dcm", clip[0], Scanner().spacing_mm)
    write_ultrasound(studies / "still.dcm", clip[0][0], Scanner().spacing_mm)
    with running("left-ventricle", studies) as server:
        yield server


def test_the_loop_on_a_clip(server, clip):
    client = server.client()
    assert client.info()["labels"] == [*NAMES, "background"]
    samples = {sample["id"]: sample for sample in (client.next_sample("uncertainty", {}) for _ in range(2))}
    mask, reply = server.infer("left_ventricle", "beat")
    assert_lies_on(mask, SimpleITK.ReadImage(samples["beat"]["path"]))
    np.testing.assert_array_equal(voxels(mask), calipers.measure("left-ventricle", server.studies / "beat.dcm").mask)
    assert dice(voxels(mask) == 1, clip[1] == 1) > 0.9
    assert server.submit("beat", voxels(mask), NAMES)["ef_percent"] == pytest.approx(reply["ef_percent"], abs=2)


def test_two_corrected_frames_with_reordered_segments_give_the_true_ef(server, clip):
    labels = np.zeros_like(clip[1])
    labels[[0, END_SYSTOLE]] = clip[1][[0, END_SYSTOLE]]
    saved = server.submit("beat", np.array([0, 4, 1, 3])[labels], ["myocardium", "Segment_4", "atrium", "Cavity"])
    np.testing.assert_array_equal(server.label("beat"), labels)
    assert saved["ef_percent"] == pytest.approx(EF_PERCENT, abs=1.5)
    assert saved["edv_ml"] == pytest.approx(Heart().volume_ml, rel=0.03)

    path, _ = server.client().infer("measurements", "beat", {}, server.label_file(labels, server.opened("beat")))
    frames = [node["controlPoints"][0]["position"][2] for node in json.loads(Path(path).read_text())["markups"]]
    assert frames == [0, 0, END_SYSTOLE, END_SYSTOLE]


@pytest.mark.parametrize("frame", [0, 5])
@pytest.mark.parametrize("label", NAMES)
def test_a_click_changes_its_own_frame_and_label(server, frame, label):
    before = voxels(server.infer("left_ventricle", "beat")[0])[frame] == NAMES.index(label) + 1
    row = int(np.nonzero(before)[0].mean())
    left, right = np.flatnonzero(before[row])[[0, -1]].tolist()
    clicks = {"foreground": [[left - 6, row, frame], [5, 5, 9]], "background": [[right - 4, row, frame]]}
    mask = voxels(server.infer("left_ventricle_clicks", "beat", label=label, slice=frame, **clicks)[0])
    assert (mask.max(), mask.sum()) == (1, mask[frame].sum())
    assert mask[frame, row, left - 6 : left].all()
    assert not mask[frame, row, right - 4 : right + 1].any()
    assert dice(mask[frame] > 0, before) > 0.7


def test_without_a_slice_the_other_frames_keep_the_models_outline(server):
    before = voxels(server.infer("left_ventricle", "beat")[0]) == 1
    row, column = np.argwhere(before[5])[0].tolist()
    mask = voxels(server.infer("left_ventricle_clicks", "beat", label="cavity", foreground=[[column, row - 5, 5]])[0])
    assert np.flatnonzero((mask != before).any(axis=(1, 2))).tolist() == [5]


def edge_points(plane, offset_px):
    """Beside the cavity's left edge, at three heights. A positive offset is outside it."""
    rows = np.percentile(np.nonzero(plane == 1)[0], (35, 55, 75)).astype(int)
    return [(np.flatnonzero(plane[row] == 1)[0] - offset_px, row) for row in rows]


def test_in_slicer_clicks_that_grow_or_shrink_the_cavity_are_stored(server, slicer):
    slicer.open(str(server.studies / "beat.dcm"), "beat")
    slicer.press("onClickSegmentation")
    start = slicer.shown(NAMES)
    for x, y in edge_points(start[3], 5):
        slicer.click("cavity", (x, y, 3))
    grown = slicer.shown(NAMES)
    assert all(grown[3, y, x] == 1 for x, y in edge_points(start[3], 5))
    assert (grown[3] == 1).sum() > 1.05 * (start[3] == 1).sum()
    (x, y), *_ = edge_points(start[6], -4)
    slicer.click("background", (x, y, 6))
    assert slicer.shown(NAMES)[6, y, x] != 1
    slicer.delete_last_point()
    np.testing.assert_array_equal(slicer.shown(NAMES), grown)
    slicer.click("myocardium", (x, y, 6))
    shown = slicer.shown(NAMES)
    assert (shown[6, y, x], np.flatnonzero((shown != start).any(axis=(1, 2))).tolist()) == (2, [3, 6])
    details = slicer.submit(NAMES)
    assert (details["image"], details["calibrated"]) == ("beat", True)


@pytest.mark.parametrize("way", ["Update first", "clicks that add"])
def test_in_slicer_a_click_keeps_brushwork(server, slicer, way):
    slicer.open(str(server.studies / "beat.dcm"), "beat")
    slicer.press("onClickSegmentation")
    start = slicer.shown(NAMES)
    x, y = edge_points(start[2], 0)[0]
    slicer.brush("cavity", (x - 6, y - 3, 2), (x + 2, y + 3, 2))
    brushed = slicer.shown(NAMES)
    if way == "Update first":
        slicer.press("onUpdateScribbles")
    else:
        slicer.choose_model("left_ventricle_clicks_that_add")
    x, y = edge_points(start[5], 5)[1]
    slicer.click("cavity", (x, y, 5))
    shown = slicer.shown(NAMES)
    assert (shown[5, y, x], np.flatnonzero((shown != brushed).any(axis=(1, 2))).tolist()) == (1, [5])
    slicer.submit(NAMES)


def test_the_papers_bundle_is_served_too(server, clip):
    mask, reply = server.infer("left_ventricle_fcn_keypoints", "still")
    assert reply["model"] == "left_ventricle_fcn_keypoints"
    assert dice(voxels(mask) == 1, clip[1][:1] == 1) > 0.7


def test_training_takes_clips_and_stills(server, clip):
    write_ultrasound(server.studies / "late.dcm", clip[0][5], Scanner().spacing_mm)
    for case_id, labels in (("beat", clip[1]), ("still", clip[1][:1]), ("late", clip[1][5:6])):
        server.submit(case_id, labels, NAMES)
    assert_trains(server, "left_ventricle", "still")
