"""`calipers review` in a real browser, judged by the screen's pixels and by the files. All images are synthetic."""

import csv
import shutil

import cv2
import nibabel
import numpy as np
import pytest
from label_server import Server

import calipers
from calipers.cli import main
from calipers.images import read_image
from calipers.samples import sample_folder
from calipers.tasks import get_task

HC, EF = r"HC ([\d.]+) mm", r"EF (\d+)%"
HEADS = sample_folder("fetal-head")


@pytest.fixture
def reviewing(viewing, tmp_path):
    """Measures the folder `in`, and gives the page that reviews it."""

    def start(task, *options):
        main(["measure", task, str(tmp_path / "in"), "--out", str(tmp_path / "out"), *options])
        server, viewer = viewing(Server.reviewing(tmp_path / "out"))
        viewer.server, viewer.colours = server, [label.colour for label in get_task(task).segments]
        viewer.page.add_init_script("localStorage.setItem('person', 'a reader')")
        return viewer.open()

    (tmp_path / "in").mkdir()
    return start


def rows(tmp_path):
    with (tmp_path / "out/results.csv").open(newline="", encoding="utf-8") as file:
        return {row["file"].rpartition("/")[2]: row for row in csv.DictReader(file)}


def saved_mask(tmp_path, name):
    return read_image(tmp_path / "out" / rows(tmp_path)[name]["mask"]).pixels


def undoes_and_redoes(viewer, edit):
    """Whether an edit changes the screen, Ctrl+Z gives back each of its pixels, and Ctrl+Y the edit."""
    before, figures = viewer.stage(), viewer.text("summary")
    edit()
    after = viewer.stage()
    is_undone = np.array_equal(viewer.key("Control+z").stage(), before) and viewer.text("summary") == figures
    return is_undone and not np.array_equal(after, before) and np.array_equal(viewer.key("Control+y").stage(), after)


def test_heads_are_corrected_accepted_and_rejected(reviewing, tmp_path):
    head = cv2.imread(str(HEADS / "synthetic_head_16_weeks.png"), 0)
    pictures = {"a.png": head, "b.tif": head[::-1], "<b>c.bmp": head[:, ::-1], "cut.png": head[:, 190:]}
    pictures["trunk.png"] = cv2.imread(str(HEADS / "synthetic_trunk.png"), 0)
    for name, picture in pictures.items():
        cv2.imwrite(str(tmp_path / "in" / name), picture)
    (tmp_path / "in/damaged.png").write_text("text")
    viewer = reviewing("fetal-head", "--spacing", "0.2")
    before = rows(tmp_path)
    assert (viewer.text("name"), viewer.text("status")) == ("cut.png", "review")
    assert before["cut.png"]["reason"][1:20] in viewer.text("about-case")
    assert [line.split("\n")[0] for line in viewer.listed()][:3] == ["cut.png", "damaged.png", "trunk.png"]
    viewer.page.fill("#note", "half a head")
    viewer.key("Escape", "r")

    assert viewer.text("name") == "trunk.png" and viewer.shows_picture(pictures["trunk.png"])
    viewer.key("w").stroke((150, 200), (400, 220))
    assert (viewer.text("status"), "no fetal head" in viewer.text("doubts")) == ("review", True)
    viewer.agrees = False
    assert (viewer.key("a").text("saved"), len(viewer.questions)) == ("Unsaved edits", 1)
    viewer.key("s", "a", "d")

    expected = calipers.measure("fetal-head", tmp_path / "in/a.png", spacing_mm=0.2)
    assert viewer.choose("a.png").shows_picture(head) and viewer.shows_mask(expected.mask[0], viewer.colours)
    centre, (major, minor) = expected.ellipse.center, expected.ellipse.axes
    assert undoes_and_redoes(viewer, lambda: viewer.stroke(centre + major, centre + 1.2 * major))
    assert viewer.number(r"OFD ([\d.]+)") == pytest.approx(1.1 * expected.ofd_mm, abs=0.2)
    assert viewer.number(r"BPD ([\d.]+)") == pytest.approx(expected.bpd_mm, abs=0.15)
    edits = {
        "d": lambda: viewer.stroke(centre, centre + 6),
        "c": lambda: viewer.stroke(centre + 1.2 * minor),
        "b": lambda: viewer.stroke(centre - 0.9 * major, centre - major),
        "e": lambda: viewer.stroke(centre + 1.2 * major, centre + 1.3 * major),
        "f": lambda: viewer.key("Delete"),
    }
    for key, edit in edits.items():
        assert undoes_and_redoes(viewer.key(key), edit), key
    shown_mm = viewer.key("Control+z", "Enter", "ArrowUp").choose("a.png").number(HC)
    assert viewer.text("saved") == "Corrected by a reader"
    assert viewer.shows_mask(saved_mask(tmp_path, "a.png")[0], viewer.colours)
    assert not viewer.shows_mask(expected.mask[0], viewer.colours)

    for name in ("b.tif", "<b>c.bmp"):
        assert viewer.choose(name).text("name") == name and viewer.shows_picture(pictures[name])
        assert not viewer.shows_picture(head)
        viewer.key("a")
    assert viewer.text("message").endswith("No other case is waiting")
    after = rows(tmp_path)
    assert float(after["a.png"]["hc_mm"]) == pytest.approx(shown_mm, abs=0.051)
    assert after["b.tif"] == before["b.tif"] | {"decision": "accepted", "decided_by": "a reader"}
    assert (after["cut.png"]["reason"], after["cut.png"]["hc_mm"]) == ("rejected in review: half a head", "")
    assert (after["trunk.png"]["status"], after["trunk.png"]["decision"]) == ("declined", "accepted")
    assert viewer.text("counts") == "5 of 6 reviewed"


def test_edits_outlast_the_server_and_the_page(reviewing, tmp_path):
    for name in ("a.png", "b.png"):
        shutil.copy(HEADS / "synthetic_head_16_weeks.png", tmp_path / "in" / name)
    viewer = reviewing("fetal-head", "--spacing", "0.2").key("w")
    first = viewer.stroke((100, 200), (400, 200)).number(HC)
    viewer.server.kill()
    assert "cannot be reached" in viewer.key("n").text("message")
    assert (viewer.text("name"), viewer.number(HC)) == ("a.png", first)
    viewer.stroke((100, 200), (500, 200), waits=False).page.get_by_text("Keep this page open").wait_for()
    viewer.server.start()
    second = viewer.settle().number(HC)
    assert second == pytest.approx(first * 4 / 3, rel=0.01)
    assert viewer.key("n").text("name") == "b.png" and "unsaved edits" in viewer.listed()[0]
    viewer.page.go_back()
    viewer.page.reload()
    assert (viewer.settle().text("name"), viewer.text("saved"), viewer.number(HC)) == ("a.png", "Unsaved edits", second)
    assert rows(tmp_path)["a.png"]["decision"] == ""


def test_each_picture_of_a_fetal_exam_has_its_own_tool(reviewing, tmp_path):
    shutil.copytree(sample_folder("fetal-biometry") / "visit_1", tmp_path / "in", dirs_exist_ok=True)
    viewer = reviewing("fetal-biometry")
    names = {row["plane"].partition("_")[0]: name for name, row in rows(tmp_path).items()}
    femur = calipers.measure("fetal-femur", tmp_path / "in" / names["femur"])
    start, end = femur.ends_px
    assert viewer.choose(names["femur"]).text("tools").split() == ["Drag", "Draw", "Click"]
    assert undoes_and_redoes(viewer, lambda: viewer.stroke(end, end + 0.1 * (end - start)))
    assert (shown_mm := viewer.number(r"FL ([\d.]+)")) == pytest.approx(1.1 * femur.fl_mm, abs=0.3)
    viewer.key("a").choose(names["head"])
    viewer.page.select_option("#choices select", "head_cerebellar")
    assert "cerebellar" in viewer.settle().text("summary")
    assert "AC" in viewer.key("2", "w").stroke((150, 200), (400, 220)).text("summary") and not viewer.text("choices")
    viewer.key("Control+z", "a")

    assert rows(tmp_path)[names["head"]]["plane"] == "head_cerebellar"
    with (tmp_path / "out/exams.csv").open(newline="", encoding="utf-8") as file:
        (exam,) = csv.DictReader(file)
    assert (float(exam["fl_mm"]), exam["decision"]) == (pytest.approx(shown_mm, abs=0.051), "2 corrected")


def test_a_clips_contours_and_beats_are_changed(reviewing, tmp_path):
    path = shutil.copy(sample_folder("left-ventricle") / "synthetic_heart_4ch.dcm", tmp_path / "in/clip.dcm")
    frames, expected = read_image(path).pixels, calipers.measure("left-ventricle", path)
    viewer = reviewing("left-ventricle")
    assert (viewer.slice, viewer.number(EF)) == (expected.ed_frame, round(expected.ef_percent))
    assert viewer.page.locator("#curve circle").count() == 2 * len(expected.beats) == 4
    first = expected.beats[0]
    es = viewer.press(f"ES {first.es_frame}").slice
    assert viewer.shows_picture(frames[es]) and not viewer.shows_picture(frames[first.ed_frame])
    assert viewer.shows_mask(expected.mask[es], viewer.colours)

    contour = expected.outlines[es].contour
    side = contour[contour[:, 0].argmax()]
    assert undoes_and_redoes(viewer, lambda: viewer.stroke(side, side - (12, 0)))
    assert viewer.show_slice(0).key("Control+z").slice == es  # the step is undone in sight
    assert undoes_and_redoes(
        viewer.key("Control+y", "c"), lambda: viewer.stroke(contour[contour[:, 0].argmin()] - (5, 0))
    )
    assert viewer.press("Leave out", 1).page.locator("#curve circle").count() == 2
    marker = viewer.page.locator("#curve circle").last
    marker.drag_to(viewer.page.locator("#curve"), target_position={"x": marker.bounding_box()["x"] - 260, "y": 50})
    assert first.ed_frame < viewer.settle().slice < es and f"ES {viewer.slice}" in viewer.text("beats")
    viewer.show_slice(es).press("ES here").show_slice(expected.beats[1].ed_frame + 1).press("Add beat")
    viewer.show_slice(expected.beats[1].es_frame).press("ES here")
    assert f"ED {expected.beats[1].ed_frame + 1}" in viewer.text("beats")
    shown_percent = viewer.key("Control+z").number(EF)

    viewer.key("a")
    row, mask = rows(tmp_path)["clip.dcm"], saved_mask(tmp_path, "clip.dcm")
    assert (row["beat_count"], row["es_frame"], round(float(row["ef_percent"]))) == ("1", str(es), shown_percent)
    assert np.flatnonzero((mask != expected.mask).any(axis=(1, 2))).tolist() == [es]
    assert ((expected.mask[es] == 1) & (mask[es] == 2)).sum() > 50  # the wall took what the cavity gave up
    assert viewer.show_slice(es).shows_mask(mask[es], viewer.colours)
    viewer.page.keyboard.press("Space")
    viewer.page.wait_for_function("es => document.getElementById('slice').value > es + 3", arg=es)


def test_a_coronal_neck_is_edited_in_axial_slices(reviewing, tmp_path):
    neck = nibabel.load(sample_folder("carotid-wall") / "neck.nii.gz")
    coronal = nibabel.orientations.ornt_transform(
        nibabel.io_orientation(neck.affine), nibabel.orientations.axcodes2ornt("RIA")
    )
    neck.as_reoriented(coronal).to_filename(path := tmp_path / "in/neck.nii.gz")
    expected = calipers.measure("carotid-wall", path)
    viewer = reviewing("carotid-wall")

    def axial(volume):
        """The patient's right is on the left, and the front at the top."""
        return volume[::-1, viewer.slice, ::-1]

    modelled = axial(expected.mask)
    assert viewer.shows_picture(axial(read_image(path).pixels)) and viewer.shows_mask(modelled, viewer.colours)
    assert modelled.any() and "simulated arteries" in viewer.text("doubts")
    rim = np.argwhere(modelled[:, :90] == 1)[:, ::-1]
    lumen, muscle = rim[len(rim) // 2], (90, rim[0, 1])
    assert "no artery here" in viewer.key("c").stroke(muscle).text("message")
    assert viewer.text("saved") == "Not reviewed"
    assert undoes_and_redoes(viewer, lambda: viewer.stroke(lumen)) and "right" not in viewer.text("summary")
    assert "right" in viewer.stroke(lumen).text("summary")

    assert viewer.key("b", "2").text("brush-text") == "1 mm"
    edge = np.argwhere(modelled[:, :90])[0, ::-1]
    assert undoes_and_redoes(viewer, lambda: viewer.stroke(edge, edge - (0, 5)))
    assert viewer.key("c").stroke(edge - (0, 4)).text("saved") == "Not reviewed"  # the spot has gone, and no more
    viewer.key("Control+z", "a")
    mask = saved_mask(tmp_path, "neck.nii.gz")
    assert viewer.shows_mask(axial(mask), viewer.colours)
    assert np.flatnonzero((mask != expected.mask).any(axis=(0, 2))).tolist() == [viewer.slice]
    assert axial(mask)[edge[1] - 4, edge[0]] == 2 and "simulated arteries" in viewer.text("doubts")
    assert viewer.press("Coronal").shows_mask(mask[viewer.slice, :, ::-1], viewer.colours)
