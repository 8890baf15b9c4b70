"""A femur's ends from masks of known geometry, and clicks that move them. No network runs."""

import cv2
import numpy as np
import pytest

from calipers.images import Image
from calipers.tasks import get_task
from calipers.tasks.fetal_femur.annotation import moved_to_clicks
from calipers.transforms import FitShaftd
from calipers.transforms.bone import bar_mask, ends_of_label, length_of, shaft_view

TASK = get_task("fetal-femur")
SHAPE = (300, 400)
ENDS = np.array([[80.0, 100.0], [320.0, 170.0]])  # 250 pixels apart
IMAGE = Image.from_array(np.zeros(SHAPE, np.uint8), spacing_mm=0.2)


def line(thickness=1, start=(80, 100), end=(320, 170)):
    return cv2.line(np.zeros(SHAPE, np.uint8), start, end, 1, thickness)


@pytest.mark.parametrize("seed", range(5))
def test_a_bar_gives_its_ends_back(seed):
    random = np.random.default_rng(seed)
    errors = []
    for angle in [0, np.pi / 2, np.pi / 4, *random.uniform(0, np.pi, 20)]:
        half = random.uniform(20, 130) * np.array([np.cos(angle), np.sin(angle)])
        ends = random.uniform(140, 160, 2) + np.array([-half, half])
        found = ends_of_label(bar_mask(ends, *SHAPE))
        assert min(np.abs(found - each).max() for each in (ends, ends[::-1])) < 0.8
        errors.append(length_of(found) - length_of(ends))
    assert abs(np.mean(errors)) < 0.3


def bowed():
    along = np.linspace(0, 1, 50)[:, None]
    points = ENDS[0] + along * (ENDS[1] - ENDS[0]) + 4 * along * (1 - along) * [-5, 17]
    return cv2.polylines(np.zeros(SHAPE, np.uint8), [np.rint(points).astype(np.int32)], False, 1)


MASKS = {
    "a thin line": line(),
    "a round brush, whose tips are the ends": line(15, (87, 102), (313, 168)),
    "a bowed bone, which is measured straight": bowed(),
    "a bone with a shadow across it": bar_mask(ENDS, *SHAPE) * (abs(np.arange(400) - 230) > 25),
    "a speck in line with it": cv2.circle(bar_mask(ENDS, *SHAPE), (368, 184), 2, 1, -1),
}


@pytest.mark.parametrize("kind", MASKS)
def test_a_person_s_mask_is_measured_from_end_to_end(kind):
    result = TASK.measure_mask(IMAGE, MASKS[kind])
    assert (result.status, result.fl_mm) == ("ok", pytest.approx(50, abs=0.3))
    assert result.ends_px == pytest.approx(ENDS, abs=1.5)


def test_unequal_pixels_give_the_physical_length_and_tilt():
    result = TASK.measure_mask(Image.from_array(IMAGE.pixels[0], spacing_mm=(0.1, 0.1 * 18 / 7)), MASKS["a thin line"])
    assert (result.fl_mm, result.tilt_degrees) == pytest.approx((30, np.degrees(np.arctan(3 / 4))), rel=0.01)


@pytest.mark.parametrize(
    ("mask", "reason"),
    [
        (cv2.circle(line(), (200, 135), 70, 1, -1), "not shaped like"),
        (line(5) | line(5, (90, 200), (300, 260)), "not shaped like"),
        (line(1, (100, 100), (125, 100)), "too few pixels"),
        (line(5, (200, 100), (420, 120)), "cut off"),
        (line(5, (200, 40), (260, 260)), "tilted by 75"),
    ],
    ids=["a blob", "two bones", "a sliver", "at the edge", "steep"],
)
def test_a_doubtful_mask_needs_review(mask, reason):
    result = TASK.measure_mask(IMAGE, mask)
    assert result.status == "review"
    assert reason in result.reason


def test_two_dots_are_not_taken_for_a_tiny_femur():
    dots = cv2.circle(cv2.circle(np.zeros(SHAPE, np.uint8), (80, 100), 3, 1, -1), (320, 170), 3, 1, -1)
    assert TASK.measure_mask(IMAGE, dots).status == "review"


def test_the_transform_takes_monai_s_axes_and_gives_nan_for_nothing():
    fitted = FitShaftd("mask")({"mask": line(3).T[None]})
    assert fitted["mask_ends"] == pytest.approx(ENDS, abs=2.5)
    assert fitted["mask"].shape == (1, 400, 300)
    assert np.isnan(fitted["mask_length_mm"])
    assert np.isnan(FitShaftd("mask")({"mask": 0 * line().T[None]})["mask_ends"]).all()


@pytest.mark.parametrize(
    ("gap_px", "options", "length_px"), [(24, {}, 300), (60, {}, 140), (60, {"max_gap": 0.3}, 300)]
)
def test_the_transform_bridges_only_a_short_gap(gap_px, options, length_px):
    mask = np.zeros(SHAPE, np.uint8)
    mask[100:106, 50:350] = 1
    mask[:, 190 : 190 + gap_px] = 0
    ends = FitShaftd("mask", **options)({"mask": mask.T[None]})["mask_ends"]
    assert length_of(ends) == pytest.approx(length_px, abs=0.5)


def test_a_shaft_view_lays_the_bone_level_with_the_probe_above():
    view = shaft_view(ENDS, (65, 201))
    assert view.from_frame(ENDS) == pytest.approx(np.array([[100 - 0.32 * 201, 32], [100 + 0.32 * 201, 32]]))
    assert view.from_frame(np.array([200.0, 100.0]))[1] < 32


@pytest.mark.parametrize(
    ("inside", "outside", "expected"),
    [
        ([[330, 100]], [], [[100, 100], [331, 100]]),
        ([[200, 103]], [[200, 180]], [[100, 100], [300, 100]]),
        ([], [[120, 102]], [[121, 100], [300, 100]]),
        ([[110, 100]], [[180, 100]], [[100, 100], [179, 100]]),
    ],
    ids=["lengthens", "agrees", "shortens", "keeps the part that was clicked"],
)
def test_a_click_moves_the_nearer_end(inside, outside, expected):
    clicks = (np.reshape(points, (-1, 2)) for points in (inside, outside))
    assert moved_to_clicks(np.array([[100.0, 100], [300, 100]]), *clicks) == pytest.approx(np.array(expected))


def test_the_width_of_a_brush_does_not_count_against_a_model():
    thick, shifted = MASKS["a round brush, whose tips are the ends"], line(1, (80, 120), (320, 190))
    assert TASK.annotation.dice(IMAGE, line()[None], thick[None]) > 0.97
    assert TASK.annotation.dice(IMAGE, line()[None], shifted[None]) < 0.6
