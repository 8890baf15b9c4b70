"""Dragged outlines and clicks on a mask that a person has worked on."""

import numpy as np
import pytest

from calipers.apps.label.editing import GridPlane, after_click, handles_of, pieces_of, redraw, toggle_structure
from calipers.core.annotation import Clicks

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


def test_handles_lie_on_the_edge_of_each_piece():
    pieces = pieces_of(vessel(40, 10, 30) + vessel(120, 10, 20), 2)
    for piece, (x, radius) in zip(pieces, [(40, 30), (120, 20)], strict=True):
        np.testing.assert_allclose(np.linalg.norm(handles_of(piece) - (x, 60), axis=1), radius, atol=0.6)


@pytest.mark.parametrize("axis", range(3))
def test_a_plane_and_its_points_agree(axis):
    mask, point = np.zeros((5, 6, 7), np.uint8), np.array([[4, 3, 2]])
    plane = GridPlane(axis, point[0, axis])
    ((x, y),) = plane.flat(point)
    plane.of(mask)[y, x] = 1
    assert np.argwhere(mask)[:, ::-1].tolist() == plane.in_grid(plane.flat(point)).tolist() == point.tolist()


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
    for voxel, expected in (((40, 60, 1), left), ((120, 60, 3), left + right), ((55, 60, 0), right)):
        toggle_structure(mask, np.array(voxel), lambda clicks: left + right)
        np.testing.assert_array_equal(mask, expected)
