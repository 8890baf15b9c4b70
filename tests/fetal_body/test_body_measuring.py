"""The shipped models on synthetic abdomens and femurs, whose true sizes are known."""

from functools import cache

import cv2
import numpy as np
import pytest

import calipers
from calipers.core.annotation import Clicks
from calipers.core.exam import Exam
from calipers.images import Image
from calipers.phantoms.fetal_abdomen import abdomen_phantom, random_abdomen
from calipers.phantoms.fetal_femur import femur_phantom, random_femur
from calipers.phantoms.fetal_head import random_head
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.transforms.bone import length_of
from calipers.transforms.ellipse import Ellipse

ABDOMEN, FEMUR = "fetal-abdomen", "fetal-femur"
SPACING_MM = {ABDOMEN: 0.18, FEMUR: 0.14}
SIZE = {ABDOMEN: "ac", FEMUR: "fl"}
ELLIPSE, ENDS = Ellipse(283.4, 201.7, 136.0, 125.0, 0.25), np.array([[171.5, 168.0], [393.0, 189.5]])
PICTURES = {ABDOMEN: abdomen_phantom(ELLIPSE, 400, 560, 1), FEMUR: femur_phantom(ENDS, 400, 560, 1)}
both = pytest.mark.parametrize("task", PICTURES)


@cache
def model_of(task):
    return Model(get_task(task), device="cpu")


def measure(task, picture, spacing_mm=None, **options):
    return model_of(task).measure(Image.from_array(picture, spacing_mm=spacing_mm or SPACING_MM[task]), **options)


def size_mm(task, picture, spacing_mm=None):
    return getattr(measure(task, picture, spacing_mm), f"{SIZE[task]}_mm")


@pytest.mark.parametrize("seed", range(3))
def test_an_unseen_abdomen_is_measured(seed):
    picture, truth = random_abdomen(seed)
    result = measure(ABDOMEN, picture, 0.2)
    assert (result.status, result.ac_mm) == ("ok", pytest.approx(0.2 * truth.perimeter, rel=0.02))
    assert (result.center_x_px, result.center_y_px) == pytest.approx(tuple(truth.center), abs=3)
    assert np.mean(result.mask[0] == truth.mask(*picture.shape)) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_an_unseen_femur_is_measured(seed):
    picture, truth = random_femur(seed)
    result = measure(FEMUR, picture, 0.2)
    assert (result.status, result.fl_mm) == ("ok", pytest.approx(0.2 * length_of(truth), rel=0.02))
    assert result.ends_px == pytest.approx(truth, abs=4)
    again = get_task(FEMUR).measure_mask(Image.from_array(picture, spacing_mm=0.2), result.mask)
    assert again.fl_mm == pytest.approx(result.fl_mm, abs=0.2)


OTHER_THINGS = {
    "black": np.zeros((400, 560), np.uint8),
    "white": np.full((400, 560), 255, np.uint8),
    "noise": np.random.default_rng(0).integers(0, 256, (400, 560), np.uint8),
    "a head": random_head(0)[0],
    "one pixel": np.ones((1, 1), np.uint8),
}


@both
@pytest.mark.parametrize("kind", [*OTHER_THINGS, "the other structure"])
def test_anything_else_is_declined_without_numbers(task, kind):
    result = measure(task, OTHER_THINGS.get(kind, PICTURES[ABDOMEN if task == FEMUR else FEMUR]))
    assert (result.status, getattr(result, f"{SIZE[task]}_px"), result.mask) == ("declined", None, None)


@both
def test_a_drawn_shape_is_not_ok(task):
    black = np.zeros((400, 560), np.uint8)
    drawn = (
        cv2.line(black, (170, 170), (390, 190), 255, 9)
        if task == FEMUR
        else cv2.circle(black, (280, 200), 130, 110, -1)
    )
    assert measure(task, drawn).status != "ok"


@both
@pytest.mark.parametrize("by", ["the frame", "a margin", "a menu"])
def test_a_structure_that_is_cut_off_is_not_ok(task, by):
    picture = PICTURES[task][:, :360] if by == "the frame" else PICTURES[task].copy()
    picture[:, 360:] = 0 if by == "a margin" else 70
    assert measure(task, picture).status != "ok"


@pytest.mark.parametrize("margin_px", [45, 70])
def test_two_femurs_on_a_split_screen_are_not_taken_for_one(margin_px):
    level = femur_phantom(np.array([[170.0, 180.0], [390.0, 180.0]]), 400, 560, 1)
    result = measure(FEMUR, np.hstack([level[:, 170 - margin_px : 390 + margin_px]] * 2))
    assert (result.status, result.fl_px) == ("review", pytest.approx(220, rel=0.03))
    assert "more bone lies in line" in result.reason


@pytest.mark.parametrize("lean", [-0.4, 0, 0.4])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_femur_with_an_end_in_shadow_is_not_ok(lean, mirrored):
    y, x = np.mgrid[:400, :560]
    shade = np.clip((x - 350 - lean * (y - 185)) / 16 + 0.5, 0, 1)
    picture = (PICTURES[FEMUR] * (1 - 0.9 * shade)).astype(np.uint8)
    result = measure(FEMUR, np.fliplr(picture) if mirrored else picture)
    assert (result.status, result.reason) == ("review", "the femur ends at a shadow, which may hide part of it")


@both
def test_an_impossible_size_is_left_out(task):
    result = measure(task, PICTURES[task], 0.7)
    assert (result.status, getattr(result, f"{SIZE[task]}_mm")) == ("review", None)
    assert "pixel size" in result.reason


@both
@pytest.mark.parametrize(("x", "y"), [(0.6, 0.6), (3, 3), (1, 0.6), (0.55, 1.5)])
def test_the_pixel_grid_does_not_change_the_measurement(task, x, y):
    resized = cv2.resize(
        PICTURES[task], None, fx=x, fy=y, interpolation=cv2.INTER_AREA if x * y < 1 else cv2.INTER_LINEAR
    )
    spacing_mm = SPACING_MM[task] / x, SPACING_MM[task] / y
    assert size_mm(task, resized, spacing_mm) == pytest.approx(size_mm(task, PICTURES[task]), rel=0.01)


@both
@pytest.mark.parametrize(("rows", "columns"), [(600, 800), (900, 1400)])
def test_a_mirrored_picture_on_a_scanner_s_screen_measures_the_same(task, rows, columns):
    screen = np.zeros((rows, columns), np.uint8)
    screen[150:550, 200:760] = np.fliplr(PICTURES[task])
    for line, text in enumerate(["GENERAL HOSPITAL  OB 2/3 TRIM  C5-1  MI 1.1", "Gn 62  DR 55", "Map 3", "FR 28Hz"]):
        cv2.putText(screen, text, (10, 40 + 45 * line), cv2.FONT_HERSHEY_DUPLEX, 0.9, 255, 2)
    assert size_mm(task, screen) == pytest.approx(size_mm(task, PICTURES[task]), rel=0.01)


@pytest.mark.parametrize(("task", "median_mm"), [(ABDOMEN, 147.7), (FEMUR, 31.3)])
def test_a_known_age_gives_the_centile_and_a_wrong_one_a_review(task, median_mm):
    """The medians are INTERGROWTH-21st's at 20 weeks."""
    spacing_mm = SPACING_MM[task] * median_mm / size_mm(task, PICTURES[task])
    result = calipers.measure(task, PICTURES[task], spacing_mm=spacing_mm, age_days=140)
    assert (result.status, getattr(result, f"{SIZE[task]}_centile")) == ("ok", pytest.approx(50, abs=1))
    assert "z-score" in measure(task, PICTURES[task], age_days=196).reason


@both
def test_a_clip_gives_its_clearest_frame_for_review(task):
    result = measure(task, np.stack([OTHER_THINGS["a head"], OTHER_THINGS["black"], PICTURES[task]]))
    assert (result.status, result.frame) == ("review", 2)
    assert result.mask.any(axis=(1, 2)).tolist() == [False, False, True]


@both
def test_an_exam_has_the_median_of_pictures_that_agree(task):
    rule, column = get_task(task).exam_rule, f"{SIZE[task]}_mm"

    def exam(*scales):
        results = (measure(task, PICTURES[task], SPACING_MM[task] * scale) for scale in scales)
        return rule.measure(Exam("visit", [*map(rule.file, results)], age_days=140))

    agreeing, differing = exam(0.98, 1, 1.05), exam(1, 1.4)
    assert (agreeing.status, getattr(agreeing, column)) == ("ok", pytest.approx(size_mm(task, PICTURES[task])))
    assert (differing.status, getattr(differing, column)) == ("review", None)


def clicked(task, picture, inside=(), outside=()):
    """The measurement of the mask that the clicks give."""
    image, model = Image.from_array(picture), model_of(task)
    points = (np.array([(*point, 0) for point in each], int).reshape(-1, 3) for each in (inside, outside))
    return model.task.measure_mask(
        image, model.task.annotation.refine(image, model, model.measure(image), Clicks(*points, 1))
    )


def test_a_click_lengthens_the_femur_and_one_on_its_middle_removes_it():
    assert clicked(FEMUR, PICTURES[FEMUR], [(420, 192)]).ends_px == pytest.approx(
        np.array([ENDS[0], (421, 192)]), abs=3
    )
    assert clicked(FEMUR, PICTURES[FEMUR], outside=[(282, 179)]).status == "declined"


def test_a_click_chooses_between_two_femurs():
    screen = np.vstack([PICTURES[FEMUR]] * 2)
    for top in (0, 400):
        found = clicked(FEMUR, screen, [(282, 180 + top)]).ends_px
        assert found == pytest.approx(ENDS + np.array([0, top]), abs=4)


def test_two_clicks_on_a_blank_picture_are_the_femur_s_ends():
    assert clicked(FEMUR, OTHER_THINGS["black"], [(100, 100), (340, 170)]).fl_px == pytest.approx(250, abs=3)


def test_a_click_widens_the_abdomen():
    ellipse = clicked(ABDOMEN, PICTURES[ABDOMEN], [(435, 201)]).ellipse
    assert ellipse.relative_radii(np.array([[434, 201]]))[0] < 1
    assert 1.01 < ellipse.perimeter / ELLIPSE.perimeter < 1.2
