import numpy as np
import pytest
from scipy import ndimage

from calipers.core.annotation import Clicks, label_dice
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.phantoms.carotid_wall import neck_phantom
from calipers.phantoms.fetal_head import random_head
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.carotid_wall import annotation as carotid
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.tasks.fetal_head.measuring import measure_ellipse
from calipers.tasks.left_ventricle import annotation as ventricle
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.transforms import KeypointTriangleFilterd, TraceCavityd
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.raster import Raster

head = get_task("fetal-head").annotation
SIDE = 200
IMAGE = Image.from_array(np.zeros((SIDE, SIDE), np.uint8), 0.5)
SHAPE = Ellipse(100, 95, 60, 45, 1.4)
KEYPOINTS = np.array([[95.0, 38], [75, 135], [130, 135]])


def clicks_at(inside, outside=()):
    return Clicks(
        *(np.insert(np.reshape(points, (-1, 2)), 2, 0, axis=1).astype(int) for points in (inside, outside)), 1
    )


def ventricle_result(cavity):
    logits = np.where(cavity, 4, -4).astype(np.float32)
    prediction = Raster.of(IMAGE).with_values(np.array([[0 * logits, logits]]), keypoints=KEYPOINTS)
    outlines = TraceCavityd("pred").trace(KeypointTriangleFilterd("pred").apply(prediction, {}), prediction.affine)
    return VentricleResult(outlines=tuple(outlines), prediction=prediction)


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


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("task", [head, ventricle])
def test_clicks_near_the_edge_move_the_outline_and_leave_no_dots(task, seed):
    """A dot at each click would also put it on its side."""
    random = np.random.default_rng(seed)
    rim = SHAPE.points(36)[(random.integers(36) + np.array([0, 18])) % 36] - SHAPE.center
    inside, outside = np.rint(SHAPE.center + rim * [[random.uniform(1.12, 1.25)], [random.uniform(0.75, 0.88)]])
    result = measure_ellipse(IMAGE, SHAPE) if task is head else ventricle_result(SHAPE.mask(SIDE, SIDE))
    mask = task.refine(IMAGE, None, result, clicks_at([inside], [outside])) == 1
    assert ndimage.label(mask)[1] == ndimage.label(~mask)[1] == 1
    on_the_old_edge = np.rint(SHAPE.center + rim * [[1.06], [0.94]]).astype(int)
    assert [mask[y, x] for x, y in on_the_old_edge] == [True, False]


def test_a_click_stretches_the_head_and_leaves_it_an_ellipse():
    truth = Ellipse(*(SHAPE.center + 0.1 * SHAPE.axes[0]), 66, 45, 1.4)
    clicks = clicks_at(SHAPE.center + 1.1 * SHAPE.axes[0])
    mask = head.refine(IMAGE, None, measure_ellipse(IMAGE, SHAPE), clicks)[None]
    before, after = (
        1 - label_dice(each, truth.mask(SIDE, SIDE)[None]) for each in (SHAPE.mask(SIDE, SIDE)[None], mask)
    )
    assert after < before / 2
    assert get_task("fetal-head").measure_mask(IMAGE, mask).status == "ok"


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
    result = get_task("fetal-head").measure_mask(IMAGE, cut.mask(SIDE, SIDE)[None])
    assert result.hc_mm == pytest.approx(cut.perimeter / 2, rel=0.005)
    assert (result.status, "cut off" in result.reason) == ("review", True)


@pytest.mark.parametrize("side", [0, 1])
def test_a_click_chooses_between_the_heads_of_a_split_screen(side):
    halves = [random_head(seed, 300, 360) for seed in (1, 2)]
    image, task = Image.from_array(np.hstack([picture for picture, _ in halves])), get_task("fetal-head")
    wanted, other = (halves[index][1].scaled(1.0, (360 * index, 0)) for index in (side, 1 - side))
    mask = head.refine(image, Model(task), measure_ellipse(image, other), clicks_at(wanted.center))
    assert label_dice(mask[None], wanted.mask(300, 720)[None]) > 0.95


@pytest.fixture(scope="module")
def neck():
    """A phantom, its true result, and its left carotid's largest section."""
    phantom = neck_phantom(3, length_mm=30)
    result = get_task("carotid-wall").measure_mask(phantom.image, phantom.mask)
    return phantom, result, max(result.carotids["left"].sections, key=lambda section: section.lumen_area)


def click_in(result, section):
    return np.rint(result.frame.to_voxels([section.slice], [section.centre])).astype(int)


def test_one_click_follows_a_vessel_that_was_missed(neck):
    phantom, truth, section = neck
    nothing = CarotidResult.of(AxialFrame.of(phantom.image), {}, ["missed"])
    clicks = Clicks(click_in(truth, section), np.empty((0, 3), int), 1)
    mask = carotid.refine(phantom.image, Model(get_task("carotid-wall")), nothing, clicks)
    assert label_dice(mask == 1, truth.frame.paint(truth.carotids["left"].sections) == 1) > 0.85


def test_a_click_in_muscle_paints_no_lumen(neck):
    phantom, truth, section = neck
    model, midline = Model(get_task("carotid-wall")), click_in(truth, section)
    midline[0, 0] = phantom.mask.shape[2] // 2
    with pytest.raises(CalipersError, match="no artery here"):
        carotid.refine(phantom.image, model, truth, Clicks(midline, np.empty((0, 3), int), 1))
    later = Clicks(np.vstack([midline, click_in(truth, section)]), np.empty((0, 3), int), 1)
    np.testing.assert_array_equal(carotid.refine(phantom.image, model, truth, later), truth.draw_mask())


def test_an_outside_click_on_a_wanted_vessel_cuts_it_there(neck):
    phantom, truth, _ = neck
    chain = max((measured.branch.sections for measured in truth.carotids["left"].branches), key=len)
    clicks = Clicks(click_in(truth, chain[0]), click_in(truth, chain[len(chain) // 2]), 1)
    mask = carotid.refine(phantom.image, None, truth, clicks)
    kept = [mask[tuple(click_in(truth, section)[0, ::-1])] == 1 for section in chain]
    assert kept == [index < len(chain) // 2 for index in range(len(chain))]


def test_an_unlabelled_vessel_or_slice_does_not_count_against_a_model(neck):
    phantom, truth, section = neck
    assert carotid.dice(phantom.image, truth.mask, truth.frame.paint([section])) > 0.99


def test_a_drawn_line_is_measured_along_its_middle():
    ring = SHAPE.mask(SIDE, SIDE) * 0
    for growth in (2, -2):
        ring ^= SHAPE._replace(semi_major=60 + growth, semi_minor=45 + growth).mask(SIDE, SIDE)
    result = get_task("fetal-head").measure_mask(IMAGE, ring[None])
    assert (result.status, result.hc_px) == ("ok", pytest.approx(SHAPE.perimeter, rel=0.005))
