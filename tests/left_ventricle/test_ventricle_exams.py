"""Masks and exams, with no network."""

from dataclasses import replace

import numpy as np
import pytest

from calipers.batch.exam_table import read_exam_table
from calipers.core.exam import Exam
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.phantoms.left_ventricle import Heart, Scanner, beating_clip, draw_heart
from calipers.tasks.left_ventricle import VentricleResult, measure_mask
from calipers.tasks.left_ventricle.exam import EXAMS

SCANNER = Scanner(shape=(200, 160), spacing_mm=0.7)
WIDE, NARROW = Heart(), Heart(radius_mm=20)
BIPLANE_ML = np.sqrt(WIDE.volume_ml * NARROW.volume_ml)
FOUR_STILLS = "exam,file,view,phase\nx,a.png,4CH,ED\nx,b.png,4CH,ES\nx,c.png,2CH,ED\nx,d.png,2CH,ES\n"


def measured(masks, spacing_mm=0.7):
    return measure_mask(Image.from_array(masks, spacing_mm), masks)


def still(heart, spacing_mm=0.7):
    return measured(draw_heart(heart, SCANNER)[1], spacing_mm)


def clip_masks(heart, ef_percent=60):
    return beating_clip(np.arange(35) / 20, ef_percent, heart, SCANNER)[1]


@pytest.fixture(scope="module")
def stills():
    hearts = WIDE, WIDE.ejected(0.6), NARROW, NARROW.ejected(0.6)
    return {f"{name}.png": still(heart) for name, heart in zip("abcd", hearts, strict=True)}


@pytest.fixture
def exam(tmp_path):
    def combine(table, results):
        (tmp_path / "exams.csv").write_text(table)
        by_path = {tmp_path / "scans" / name: result for name, result in results.items()}
        (group,) = read_exam_table(tmp_path / "exams.csv", EXAMS, list(by_path))
        files = []
        for file, view, phase, fault in group.members:
            result = VentricleResult(status="error", reason=fault) if fault else by_path[tmp_path / file]
            files.append(EXAMS.file(replace(result, file=file), view, phase))
        return EXAMS.measure(Exam(group.name, files))

    return combine


def test_drawn_masks_give_every_beat():
    result = measured(clip_masks(WIDE))
    assert (result.status, result.beat_count) == ("ok", 2)
    assert (result.ef_percent, result.edv_ml) == pytest.approx((60, WIDE.volume_ml), rel=0.02)
    assert result.stroke_volume_ml == pytest.approx(0.6 * WIDE.volume_ml, rel=0.02)


def test_two_drawn_frames_are_diastole_and_systole():
    masks = clip_masks(WIDE)
    masks[np.setdiff1d(np.arange(35), [8, 20])] = 0
    result = measured(masks)
    assert (result.status, result.ed_frame, result.es_frame) == ("ok", 20, 8)
    assert result.ef_percent == pytest.approx(60, abs=1)


def test_an_empty_mask_is_declined():
    assert measured(np.zeros((50, 50), np.uint8)).status == "declined"


def test_four_stills(exam, stills):
    result = exam(FOUR_STILLS, stills)
    assert (result.exam, result.status, result.planes) == ("x", "ok", 2)
    assert (result.ef_percent, result.edv_ml) == pytest.approx((60, BIPLANE_ML), rel=0.02)


def test_a_clip_and_two_stills_named_as_people_do(exam, stills):
    table = "Study;File name;View;Phase\nx;scans\\four.dcm;A4C;\nX;C;apical two-chamber;End-diastole\nx;d.png;2c;es\n"
    result = exam(table, {**stills, "four.dcm": measured(clip_masks(WIDE))})
    assert (result.ef_percent, result.edv_ml) == pytest.approx((60, BIPLANE_ML), rel=0.02)


def test_uncalibrated_views_at_different_zooms_give_ef_alone(exam):
    enlarged = clip_masks(NARROW, 45).repeat(2, 1).repeat(2, 2)
    results = {"a.mp4": measured(clip_masks(WIDE), None), "b.mp4": measured(enlarged, None)}
    result = exam("exam,file,view\nx,a.mp4,4CH\nx,b.mp4,2CH\n", results)
    assert (result.status, result.edv_ml) == ("ok", None)
    assert result.ef_percent == pytest.approx(100 * (1 - 0.4**0.4 * 0.55**0.6), abs=1)


@pytest.mark.parametrize(
    ("changes", "status", "words", "planes"),
    [
        ({"a.png": still(WIDE.ejected(0.7))}, "review", "swapped", None),
        ({"b.png": still(WIDE.ejected(0.6), None)}, "review", "share a scale", None),
        ({"c.png": still(Heart(length_mm=64, radius_mm=20))}, "review", "foreshortened", 2),
        ({"d.png": measured(np.zeros((50, 50), np.uint8))}, "review", "2CH view lacks", 1),
        ({"d.png": VentricleResult(status="error", reason="truncated")}, "error", "d.png: truncated", None),
        ({"more/d.png": still(NARROW)}, "error", "several inputs", None),
    ],
)
def test_an_exam_that_cannot_be_trusted_says_why(exam, stills, changes, status, words, planes):
    result = exam(FOUR_STILLS, stills | changes)
    assert (result.status, result.planes) == (status, planes)
    assert words in result.reason


@pytest.mark.parametrize(
    ("name", "status", "words"), [("a.png", "review", "give its phase"), ("z.png", "error", "not among the inputs")]
)
def test_a_still_or_a_missing_file_in_place_of_a_clip(exam, stills, name, status, words):
    result = exam(f"exam,file,view\nx,{name},4CH\n", stills)
    assert (result.status, result.ef_percent) == (status, None)
    assert words in result.reason


@pytest.fixture(scope="module")
def clips():
    return {"a.dcm": measured(clip_masks(WIDE)), "b.dcm": measured(clip_masks(NARROW, 40))}


@pytest.mark.parametrize(
    ("rows", "status", "words", "ef_percent"),
    [
        ("x,a.dcm,", "ok", "", 60),
        ("x,a.dcm,\nx,b.dcm,", "review", "views are unknown", None),
        ("x,scans,\nx,b.dcm,2CH", "ok", "", 40),
        ("x,a.dcm,4CH\nx,b.dcm,4CH", "review", "a.dcm counted", 60),
        ("x,a.dcm,4CH\nx,copy.dcm,2CH", "review", "same picture", None),
    ],
)
def test_two_planes_need_two_known_views(exam, clips, rows, status, words, ef_percent):
    result = exam(f"exam,file,view\n{rows}\n", {**clips, "copy.dcm": clips["a.dcm"]})
    assert (result.status, result.ef_percent) == (status, ef_percent and pytest.approx(ef_percent, abs=1.5))
    assert words in result.reason
    assert result.planes != 2


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("x,a.png,PLAX,ED", "line 2: view must be 4CH or 2CH"),
        ("x,a.png,4CH,mid", "phase must be ED or ES"),
        (",a.png,4CH,ED", "exam is empty"),
        ("x,a.dcm,4CH,\nx,a.dcm,2CH,", "already uses a.dcm"),
        ("", "lists no exams"),
    ],
)
def test_a_bad_table_is_refused_before_any_measuring(exam, rows, words):
    with pytest.raises(CalipersError, match=words):
        exam(f"exam,file,view,phase\n{rows}\n", {"a.dcm": None})


def recognised(view, ef_percent=60, heart=WIDE, confidence=0.97, doubt=""):
    masks = [draw_heart(each, SCANNER)[1] for each in (heart, heart.ejected(ef_percent / 100))]
    return replace(measured(np.array(masks)), view=view, confidence=confidence).doubted(doubt)


def test_a_study_gives_the_best_clip_of_each_view(exam, stills):
    study = {
        "blurred.dcm": recognised("4CH", 55, confidence=0.955),
        "clear.dcm": recognised("4CH"),
        "short.dcm": recognised("4CH", 66, Heart(length_mm=72), confidence=0.99),
        "shadowed.dcm": recognised("2CH", 30, NARROW, 0.99, "a shadow hides one of the walls"),
        "two.dcm": recognised("2CH", heart=NARROW),
        "unknown.dcm": recognised(None, 20),
        "still.png": replace(stills["a.png"], view="4CH"),
        "vein.dcm": VentricleResult(status="declined", reason="no heart"),
    }
    result = exam("exam,file\nx,scans\n", study)
    assert (result.status, [file.rpartition("/")[2] for file in result.files]) == ("ok", ["clear.dcm", "two.dcm"])
    assert (result.ef_percent, result.edv_ml) == pytest.approx((60, BIPLANE_ML), rel=0.02)


def test_a_persons_outline_goes_before_the_models(exam):
    study = {"a.dcm": recognised("4CH", confidence=0.99), "b.dcm": recognised("4CH", 52, confidence=None)}
    result = exam("exam,file\nx,scans\n", study)
    assert (result.status, result.view, result.ef_percent) == ("ok", "4CH", pytest.approx(52, abs=1))


@pytest.mark.parametrize(
    ("rows", "second", "words"),
    [
        ("x,scans,", ("2CH", 35), "the views disagree: the EF is 60% in 4CH and 35% in 2CH"),
        ("x,scans,", ("4CH", 40), "the 4CH clips give EFs from 40% to 60%"),
        ("x,a.dcm,4CH\nx,b.dcm,2CH", ("4CH", 59), "b.dcm is given as 2CH, but looks like 4CH"),
    ],
)
def test_clips_that_are_not_of_one_heart(exam, rows, second, words):
    result = exam(f"exam,file,view\n{rows}\n", {"a.dcm": recognised("4CH"), "b.dcm": recognised(*second, NARROW)})
    assert result.status == "review"
    assert words in result.reason


def test_stills_without_phases_are_paired_by_size_for_review(exam, stills):
    views = {"a.png": "4CH", "b.png": "4CH", "c.png": "2CH", "d.png": "2CH"}
    result = exam("exam,file\nx,scans\n", {name: replace(stills[name], view=view) for name, view in views.items()})
    assert (result.status, result.planes, result.ef_percent) == ("review", 2, pytest.approx(60, abs=1))
    assert "by size alone" in result.reason
