"""The editing API, and the views that it is used through."""

from itertools import permutations, product
from types import SimpleNamespace

import numpy as np
import pytest

from calipers.apps.label.editing import (
    Prediction,
    add_click,
    add_structure,
    after_click,
    contour_of,
    draw_shape,
    paint,
    pieces_of,
    redraw,
    remove_structure,
)
from calipers.apps.viewer.views import views_of
from calipers.core.annotation import Clicks
from calipers.ellipses.clicks import ELLIPSE
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks import get_task
from calipers.transforms.ellipse import Ellipse

DOWN, ACROSS = np.ogrid[:120, :160]
NONE = np.empty((0, 3), int)


def disc(x, y, radius):
    return np.hypot(ACROSS - x, DOWN - y) < radius


def circle(x, y, radius):
    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    return np.stack([x + radius * np.cos(angles), y + radius * np.sin(angles)], axis=1)


def vessel(x, lumen_radius, outer_radius):
    return np.uint8(2 * disc(x, 60, outer_radius) - disc(x, 60, lumen_radius))


@pytest.mark.parametrize(
    ("label", "radius", "expected"),
    [(1, 8.3, (8.3, 25.3)), (1, 20.3, (20.3, 25.3)), (2, 19.3, (15.3, 19.3)), (2, 30.3, (15.3, 30.3))],
)
def test_dragging_one_contour_of_a_vessel_leaves_the_other_and_the_next_vessel(label, radius, expected):
    plane = vessel(40, 15.3, 25.3) + vessel(120, 15.3, 25.3)
    redraw(plane, label, circle(40, 60, radius))
    np.testing.assert_array_equal(plane, vessel(40, *expected) + vessel(120, 15.3, 25.3))


def test_a_contour_lies_on_the_edge_of_each_piece():
    pieces = pieces_of(vessel(40, 10, 30) + vessel(120, 10, 20), 2)
    for piece, (x, radius) in zip(pieces, [(40, 30), (120, 20)], strict=True):
        np.testing.assert_allclose(np.linalg.norm(contour_of(piece) - (x, 60), axis=1), radius, atol=0.6)


@pytest.mark.parametrize("label", [1, 2])
def test_a_contour_that_is_held_and_let_go_changes_nothing(label):
    plane = vessel(40, 7.3, 11.3)
    (piece,) = pieces_of(plane, label)
    redraw(plane, label, contour_of(piece))
    np.testing.assert_array_equal(plane, vessel(40, 7.3, 11.3))


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_volume_is_hung_alike_however_it_is_stored(order):
    """A marker lies to the patient's left, at the back and towards the head."""
    for signs in product((1, -1), repeat=3):
        affine = np.eye(4)
        affine[:3, :3] = np.diag([0.5, 0.7, 2.0])[:, order] * signs
        affine[:3, 3] = -affine[:3, :3] @ (2, 2, 2)
        voxel = np.rint(np.linalg.solve(affine, (-1, -0.7, 2, 1))[:3])
        image = Image.from_array(np.zeros((5, 5, 5), np.uint8), affine=affine)
        image.pixels[tuple(voxel[::-1].astype(int))] = 1
        expected = {
            "axial": ([4, 3], (0.5, 0.7), "RLAP"),
            "coronal": ([4, 1], (0.5, 2.0), "RLSI"),
            "sagittal": ([3, 1], (0.7, 2.0), "APSI"),
        }
        for name, view in views_of(image, is_volume=True).items():
            ((index, y, x),) = np.argwhere(view.of(image.pixels))
            assert ([x, y], view.pixel_shape, view.letters) == expected[name]
            assert view.to_grid(np.array([[x, y]]), index).tolist() == [voxel.tolist()]
            assert view.from_grid(voxel[None]).tolist() == [[x, y, index]]


@pytest.mark.parametrize("seed", range(5))
def test_a_brush_paints_the_pixels_within_its_reach(seed):
    random = np.random.default_rng(seed)
    stroke, radii = random.uniform(-20, 170, (3, 2)), random.uniform(2, 9, 2)
    paint(plane := np.zeros((120, 160), np.uint8), 2, stroke, radii)
    way = np.vstack([np.linspace(*ends, 300) for ends in (stroke[:2], stroke[1:])])
    reach = np.hypot((ACROSS[..., None] - way[:, 0]) / radii[0], (DOWN[..., None] - way[:, 1]) / radii[1]).min(axis=2)
    assert (plane[reach < 0.999] == 2).all() and not plane[reach > 1.03].any()


@pytest.mark.parametrize("spacing_mm", [(0.3, 0.3), (0.3, 0.45)])
def test_an_ellipse_is_measured_between_its_handles(spacing_mm):
    image, mask = Image.from_array(np.zeros((300, 400), np.uint8), spacing_mm), np.zeros((1, 300, 400), np.uint8)
    major, minor = np.array([[40 * 0.8, 40 * 0.6], [-30 * 0.6, 30 * 0.8]]) / spacing_mm
    handles = np.array([-major, major, -minor, minor]) + np.array([200.3, 150.1])
    draw_shape(mask, image, ELLIPSE, 1, 0, handles)
    result = get_task("fetal-head").measure_mask(image, mask)
    assert (result.ofd_mm, result.bpd_mm) == pytest.approx((80, 60), abs=0.1)
    np.testing.assert_allclose(ELLIPSE.handles(image, mask[0]), handles, atol=0.3)


@pytest.mark.parametrize("seed", range(10))
def test_any_click_on_a_head_leaves_an_ellipse_or_changes_nothing(seed):
    random, task, head = np.random.default_rng(seed), get_task("fetal-head"), Ellipse(200, 150, 90, 70, 0.4)
    image, mask = Image.from_array(np.zeros((300, 400), np.uint8)), head.mask(300, 400)[None].copy()
    prediction, clicks = Prediction(image, SimpleNamespace(task=task), None), Clicks(NONE, NONE, 1)
    for radii in (random.uniform(0, 0.5), random.uniform(0.7, 1.2), random.uniform(0, 0.2)):
        before, point = mask.copy(), np.rint(head.center + radii * (head.points(36)[seed * 3] - head.center))
        column, row = point.astype(int)
        if radii < 0.5:
            with pytest.raises(CalipersError, match="nearer to the edge"):
                add_click(mask, prediction, clicks, [column, row, 0])
            np.testing.assert_array_equal(mask, before)
        else:
            add_click(mask, prediction, clicks, [column, row, 0])
            assert mask[0, row, column] != before[0, row, column]
            assert (mask != task.measure_mask(image, mask).draw_mask()).sum() < 40


def test_a_click_keeps_earlier_brushwork():
    def refine(clicks):
        return np.uint8(disc(80, 60, 45 if len(clicks.inside) else 30))

    earlier, clicks = Clicks(NONE, NONE, 1), Clicks(np.array([[116, 60, 0]]), NONE, 1)
    untouched, brushed = refine(earlier), refine(earlier) | disc(48, 60, 12)
    for mask in (untouched, brushed):
        after_click(mask, earlier, clicks, refine)
    np.testing.assert_array_equal(untouched, refine(clicks))
    assert (brushed[60, 116], brushed[60, 39], brushed[20, 80]) == (1, 1, 0)


def test_a_click_in_a_volume_adds_or_removes_one_whole_vessel():
    left, right = (np.stack([vessel(x, 10, 20)] * 4) for x in (40, 120))
    mask = np.zeros_like(left)
    for voxel, expected in (((40, 60, 1), left), ((97, 60, 3), left + right)):  # the second is just beside its vessel
        add_structure(mask, np.array(voxel), left + right)
        np.testing.assert_array_equal(mask, expected)
    remove_structure(mask, np.array((55, 60, 0)), left + right)
    np.testing.assert_array_equal(mask, right)


def test_a_click_on_brushwork_removes_that_spot_alone():
    modelled = np.stack([vessel(40, 10, 20)] * 4)
    expected = modelled.copy()
    expected[2, 60, 15:22] = 2
    mask = expected.copy()
    mask[2, disc(62, 60, 5)] = 1
    remove_structure(mask, np.array((63, 60, 2)), modelled)
    np.testing.assert_array_equal(mask, expected)
