import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ellipe

from calipers.transforms.ellipse import Ellipse, fit_ellipse
from calipers.transforms.head_region import fit_label, fit_region
from calipers.transforms.windows import Pyramid, Window, strip_radii

seeded = settings(derandomize=True, deadline=None, max_examples=60)
ellipses = st.builds(
    lambda x, y, major, ratio, angle: Ellipse(x, y, major, major * ratio, angle),
    st.floats(130, 170),
    st.floats(110, 130),
    st.floats(30, 100),
    st.floats(0.3, 0.95),
    st.floats(0, 3.14),
)


def outline(ellipse, start=0.0, end=2 * math.pi, count=200):
    """Points on an ellipse, by the textbook formula."""
    t = np.linspace(start, end, count, endpoint=False)
    turned = (ellipse.semi_major * np.cos(t) + 1j * ellipse.semi_minor * np.sin(t)) * np.exp(1j * ellipse.angle_rad)
    return np.column_stack([ellipse.center_x + turned.real, ellipse.center_y + turned.imag])


def radii(ellipse, rows, columns):
    y, x = np.mgrid[:rows, :columns]
    turned = (x - ellipse.center_x + 1j * (y - ellipse.center_y)) * np.exp(-1j * ellipse.angle_rad)
    return np.hypot(turned.real / ellipse.semi_major, turned.imag / ellipse.semi_minor)


def assert_same(found, expected, tolerance):
    assert found.center == pytest.approx(expected.center, abs=tolerance)
    assert found.matrix == pytest.approx(expected.matrix, abs=tolerance)


@pytest.mark.parametrize(
    ("major", "minor", "perimeter"), [(1, 1, 2 * math.pi), (2, 1, 9.688448220547675), (5, 3, 25.526998863398)]
)
def test_perimeter_matches_known_values(major, minor, perimeter):
    assert Ellipse(0, 0, major, minor, 0).perimeter == pytest.approx(perimeter, rel=1e-11)


@seeded
@given(ellipses)
def test_perimeter_is_the_elliptic_integral(ellipse):
    expected = 4 * ellipse.semi_major * ellipe(1 - (ellipse.semi_minor / ellipse.semi_major) ** 2)
    assert ellipse.perimeter == pytest.approx(expected, rel=1e-12)


@seeded
@given(ellipses, st.floats(0, 6), st.floats(2, 6.28))
def test_fit_recovers_an_ellipse_from_any_arc(ellipse, start, length):
    assert_same(fit_ellipse(outline(ellipse, start, start + length)), ellipse, 1e-5)


def test_the_angle_is_clockwise_on_screen():
    down_and_right = [(0, 0), (10, 10), (4, 6), (6, 4), (2, 3.6), (3.6, 2), (8, 6.4), (6.4, 8)]
    assert fit_ellipse(down_and_right).angle_rad == pytest.approx(math.pi / 4)


@seeded
@given(ellipses, st.floats(0.05, 0.5), st.floats(0.05, 0.5))
def test_scaling_a_fit_equals_fitting_in_physical_space(ellipse, x_mm, y_mm):
    points = outline(ellipse) + np.random.default_rng(0).normal(0, 1, (200, 2))
    assert_same(fit_ellipse(points).scaled((x_mm, y_mm)), fit_ellipse(points * (x_mm, y_mm)), 1e-5)


@pytest.mark.parametrize("points", [[], [(1, 1)] * 9, [(i, 2 * i) for i in range(9)], [(0, 0), (1, 0), (0, 1)]])
def test_points_that_determine_no_ellipse_give_none(points):
    assert fit_ellipse(points) is None


@seeded
@given(ellipses)
def test_mask_holds_the_pixels_whose_centres_are_inside(ellipse):
    radius = radii(ellipse, 200, 220)
    clear = np.abs(radius - 1) > 1e-9
    assert np.array_equal(ellipse.mask(200, 220)[clear], (radius < 1)[clear])


@seeded
@given(ellipses)
def test_a_region_is_fitted_to_a_twentieth_of_a_pixel(ellipse):
    assert_same(fit_region(1 - radii(ellipse, 240, 300)).ellipse, ellipse, 0.05)


def test_the_frame_is_not_taken_for_a_cut_off_region_s_edge():
    ellipse = Ellipse(40, 60, 60, 45, 0.3)
    assert_same(fit_region(1 - radii(ellipse, 130, 160)).ellipse, ellipse, 0.05)


def test_the_longest_contour_wins():
    head, speck = Ellipse(100, 80, 60, 45, 0.3), Ellipse(15, 15, 9, 7, 0)
    field = 1 - np.minimum(radii(head, 160, 200), radii(speck, 160, 200))
    assert_same(fit_region(field).ellipse, head, 0.05)


def test_a_leak_is_trimmed_off_but_still_shows_in_the_misfit():
    head, leak = Ellipse(80, 80, 60, 48, 0.3), Ellipse(165, 95, 40, 14, 0)
    fit = fit_region(1 - np.minimum(radii(head, 160, 220), radii(leak, 160, 220)), trim_above=0.06)
    assert_same(fit.ellipse, head, 0.3)
    assert fit.misfit > 0.1


@pytest.mark.parametrize("thickness", [1, 2, 5, "filled"])
def test_a_label_gives_its_ellipse_whether_drawn_or_filled(thickness):
    ellipse = Ellipse(150.3, 120.6, 100, 75, 0.5)
    label = (radii(ellipse, 240, 300) < 1).astype(np.uint8)
    if thickness != "filled":
        label = cv2.polylines(
            0 * label, [np.rint(outline(ellipse) * 256).astype(np.int32)], True, 1, thickness, shift=8
        )
    assert fit_label(label).ellipse.perimeter == pytest.approx(ellipse.perimeter, abs=0.6)


@pytest.mark.parametrize("scale", [1, 3, 9])
def test_windows_and_strips_keep_geometry_at_every_level(scale):
    ellipse = Ellipse(150.3, 120.6, 100, 75, 0.5).scaled(scale)
    pyramid = Pyramid(
        np.clip(128 + 300 * (1 - radii(ellipse, 260 * scale, 320 * scale)), 0, 255).round().astype(np.uint8)
    )
    window = Window.whole((260 * scale, 320 * scale), (128, 160))
    found = fit_region(pyramid.window(window) - 128 / 255).ellipse.transformed(window.matrix)
    assert_same(found, ellipse, 0.15 * scale)
    expected = np.tile(128 + 300 * (1 - strip_radii(64)), (128, 1))
    assert pyramid.strip(ellipse, 128, 64) * 255 == pytest.approx(expected, abs=1.5)
