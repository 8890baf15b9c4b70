import numpy as np
import pytest

from calipers.phantoms.left_ventricle import Heart, Scanner, draw_heart
from calipers.tasks.left_ventricle.volumes import (
    biplane_volume,
    ejection_fraction_percent,
    measure_contour,
)
from calipers.transforms.contours import fill_contour, subpixel_contour
from calipers.transforms.ventricle_keypoints import keypoints_from_mask, trace_mask


def measure_cavity(mask, spacing_mm=None):
    traced = trace_mask(mask, spacing_mm or (1.0, 1.0))
    return traced and measure_contour(*traced, spacing_mm)


def ellipse(length, width):
    angle = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    contour = np.column_stack([width / 2 * np.sin(angle), length / 2 * (1 - np.cos(angle))])
    return measure_contour(contour, np.array([[0, 0], [-1, length], [1, length]], float), (1.0, 1.0))


def half_ellipse_mask(length_mm, radius_mm, spacing_mm, turn=0.0, atrium=True):
    rows, columns = np.indices((round(220 / spacing_mm[1]), round(220 / spacing_mm[0])))
    x, y = columns * spacing_mm[0] - 110.1, rows * spacing_mm[1] - 110.2
    across, along = x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn)
    mask = ((along <= 0) & ((across / radius_mm) ** 2 + (along / length_mm) ** 2 <= 1)).astype(np.uint8)
    if atrium:
        mask[(along > 0) & (np.hypot(across, along) < radius_mm)] = 3
    return mask


@pytest.mark.parametrize(("widths", "volume_ml"), [((50, 50), 104.85), ((50, 40), 83.88)])
def test_twenty_discs_of_an_ellipsoid(widths, volume_ml):
    assert biplane_volume(ellipse(80, widths[0]), ellipse(80, widths[1])) / 1000 == pytest.approx(volume_ml, abs=0.01)


def test_biplane_stacks_discs_to_the_longer_view():
    assert biplane_volume(ellipse(70, 50), ellipse(80, 50)) == pytest.approx(ellipse(80, 50).volume, rel=1e-4)


def test_a_cone():
    corners = np.array([[0, 0], [-20, 90], [20, 90]], float)
    cone = measure_contour(corners, corners, (1.0, 1.0))
    assert (cone.area, cone.length) == pytest.approx((1800, 90))
    assert cone.volume == pytest.approx(np.pi * 400 * 90 / 3, rel=1e-3)


def test_a_notch_is_left_out_of_the_width():
    contour = np.array([[0, 0], [10, 0], [10, 40], [6, 40], [6, 20], [4, 20], [4, 40], [0, 40]], float)
    cavity = measure_contour(contour, np.array([[5, 0], [0, 40], [10, 40]], float), None)
    assert cavity.widths == pytest.approx([10] * 10 + [8] * 10)


@pytest.mark.parametrize("atrium", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_a_half_ellipsoid_at_any_angle_and_pixel_shape(seed, atrium):
    random = np.random.default_rng(seed)
    length, radius, spacing = random.uniform(60, 100), random.uniform(17, 28), tuple(random.uniform(0.25, 0.7, 2))
    cavity = measure_cavity(half_ellipse_mask(length, radius, spacing, random.uniform(0, 7), atrium), spacing)
    assert cavity.volume_ml == pytest.approx(2 / 3 * np.pi * radius**2 * length / 1000, rel=0.015)
    assert cavity.area == pytest.approx(np.pi / 2 * radius * length, rel=0.005)
    assert cavity.length == pytest.approx(length, abs=1)


def test_no_calibration_gives_no_millilitres():
    cavity = measure_cavity(half_ellipse_mask(80, 25, (0.5, 0.5)))
    assert cavity.volume_ml is None
    assert cavity.length == pytest.approx(160, abs=1)


def test_a_speck_is_no_cavity():
    mask = np.zeros((40, 40), np.uint8)
    assert measure_cavity(mask) is None
    mask[5:7, 5:7] = 1
    assert measure_cavity(mask) is None


def test_roots_keep_their_sides_when_turned():
    mask = half_ellipse_mask(80, 25, (1, 1))
    expected = np.array([[110, 30], [85, 110], [135, 110]])
    assert keypoints_from_mask(mask) == pytest.approx(expected, abs=2.5)
    assert keypoints_from_mask(mask[::-1, ::-1]) == pytest.approx(219 - expected, abs=2.5)


def test_the_phantom_has_the_volumes_that_it_claims():
    scanner = Scanner()
    ed, es = (
        measure_cavity(draw_heart(heart, scanner)[1], (scanner.spacing_mm,) * 2).volume_ml
        for heart in (Heart(), Heart().ejected(0.6))
    )
    assert ed == pytest.approx(Heart().volume_ml, rel=0.01)
    assert ejection_fraction_percent(ed, es) == pytest.approx(60, abs=0.5)


def test_a_contour_lies_on_the_zero_level_and_fills_back_exactly():
    rows, columns = np.indices((60, 80))
    field = 20.3 - np.hypot(columns - 41.2, rows - 28.7)
    contour = subpixel_contour(field)
    assert np.hypot(*(contour - (41.2, 28.7)).T) == pytest.approx(20.3, abs=0.03)
    mask = np.zeros(field.shape, np.uint8)
    fill_contour(mask, contour, 1)
    assert (mask != (field > 0)).sum() <= 2


def test_filling_is_clipped_to_the_mask():
    mask = np.zeros((10, 12), np.uint8)
    fill_contour(mask, np.array([[-5, -5], [3.5, -5], [3.5, 50], [-5, 50]]), 2)
    fill_contour(mask, np.array([[20, 2], [30, 2], [30, 8.0]]), 3)
    assert (mask[:, :4] == 2).all()
    assert not mask[:, 4:].any()
