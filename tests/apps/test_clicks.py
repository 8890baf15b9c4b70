import numpy as np
import pytest

from calipers.images import Image
from calipers.tasks.annotation import Clicks, label_dice
from calipers.tasks.fetal_head import annotation as head
from calipers.tasks.fetal_head.result import measure_ellipse
from calipers.tasks.left_ventricle import annotation as ventricle
from calipers.tasks.left_ventricle.outlines import trace
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.ventricle_views import View

SIDE = 200
IMAGE = Image.from_array(np.zeros((SIDE, SIDE), np.uint8), 0.5)
SHAPE = Ellipse(100, 95, 60, 45, 1.4)
KEYPOINTS = np.array([[95.0, 38], [75, 135], [130, 135]])


def clicks_at(inside, outside=()):
    return Clicks(
        *(np.insert(np.reshape(points, (-1, 2)), 2, 0, axis=1).astype(int) for points in (inside, outside)), 1
    )


def ventricle_result(cavity):
    logits = np.where(cavity, 4, -4).astype(np.float32)[..., None]
    outline = trace(logits, KEYPOINTS, View.whole((SIDE, SIDE), (1, 1), SIDE), (1, 1), hull=False)
    return VentricleResult(status="ok", outlines=(outline,))


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("task", [head, ventricle])
def test_any_clicks_end_up_on_their_side(task, seed):
    random = np.random.default_rng(seed)
    points = np.unique(np.rint(SHAPE.center + random.uniform(-0.9, 0.9, (6, 2)) * SHAPE.semi_major * 1.2), axis=0)
    clicks = clicks_at([SHAPE.center, *points[::2]], points[1::2])
    result = measure_ellipse(IMAGE, SHAPE) if task is head else ventricle_result(SHAPE.mask(SIDE, SIDE))
    mask = task.refine(IMAGE, None, result, clicks)
    assert (mask[clicks.inside[:, 1], clicks.inside[:, 0]] == 1).all()
    assert not mask[clicks.outside[:, 1], clicks.outside[:, 0]].any()


def test_a_click_stretches_the_head_and_leaves_it_an_ellipse():
    truth = Ellipse(*(SHAPE.center + 0.1 * SHAPE.axes[0]), 66, 45, 1.4)
    clicks = clicks_at(SHAPE.center + 1.1 * SHAPE.axes[0])
    mask = head.refine(IMAGE, None, measure_ellipse(IMAGE, SHAPE), clicks)[None]
    before, after = (
        1 - label_dice(each, truth.mask(SIDE, SIDE)[None]) for each in (SHAPE.mask(SIDE, SIDE)[None], mask)
    )
    assert after < before / 2
    assert head.measure_mask(IMAGE, mask).status == "ok"


def test_a_click_that_agrees_changes_nothing():
    mask = head.refine(IMAGE, None, measure_ellipse(IMAGE, SHAPE), clicks_at([(100, 90)], [(5, 5)]))
    np.testing.assert_array_equal(mask, SHAPE.mask(SIDE, SIDE))


def test_a_click_keeps_a_region_that_the_triangle_dropped():
    island = Ellipse(165, 95, 14, 10, 0).mask(SIDE, SIDE) > 0
    result = ventricle_result(SHAPE.mask(SIDE, SIDE) | island)
    assert not ventricle.refine(IMAGE, None, result, clicks_at([]))[island].any()
    assert ventricle.refine(IMAGE, None, result, clicks_at([(160, 95)]))[island].mean() > 0.95


def test_a_cut_off_mask_is_measured_by_its_skull_alone():
    cut = Ellipse(45, 95, 60, 45, 0.2)
    result = head.measure_mask(IMAGE, cut.mask(SIDE, SIDE)[None])
    assert result.hc_mm == pytest.approx(cut.perimeter / 2, rel=0.005)
    assert (result.status, "cut off" in result.reason) == ("review", True)
