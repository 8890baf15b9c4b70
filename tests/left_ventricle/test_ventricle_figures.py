"""Strain, atrial volume, mass and indexing, on shapes whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ellipe

from calipers.core.exam import Exam
from calipers.images import Image
from calipers.tasks.left_ventricle import measure_mask
from calipers.tasks.left_ventricle.exam import EXAMS
from calipers.tasks.left_ventricle.figures import body_surface_area_m2

SIDE_MM = 200


def heart(length, radius, wall=9, atrium=(20, 26), spacing=(0.5, 0.5), turn=0.0):
    """Half a spheroid in a shell, on half a spheroid that is the atrium. Sizes are in millimetres."""
    rows, columns = np.indices((round(SIDE_MM / spacing[1]), round(SIDE_MM / spacing[0])))
    x, y = columns * spacing[0] - 100.1, rows * spacing[1] - 100.2
    across, along = x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn) - 20
    mask = np.zeros(rows.shape, np.uint8)
    for label, half_width, reach in ((2, radius + wall, length + wall), (1, radius, length)):
        mask[(along <= 0) & ((across / half_width) ** 2 + (along / reach) ** 2 <= 1)] = label
    mask[(along > 0) & ((across / atrium[0]) ** 2 + (along / atrium[1]) ** 2 <= 1)] = 3
    return mask


def half_spheroid_ml(length, radius, other_radius=None):
    return 2 / 3 * np.pi * length * radius * (other_radius or radius) / 1000


def half_perimeter(length, radius):
    return 2 * length * ellipe(1 - (radius / length) ** 2)


def measured(masks, spacing=(0.5, 0.5), pixels=None):
    masks = np.asarray(masks)
    return measure_mask(Image.from_array(np.zeros_like(masks) if pixels is None else pixels, spacing), masks)


@pytest.mark.parametrize("seed", range(6))
def test_one_view_at_any_angle_and_pixel_shape(seed):
    random = np.random.default_rng(seed)
    length, radius, wall, roof = random.uniform([70, 20, 7, 30], [92, 28, 13, 55])
    short, narrow = length * random.uniform(0.78, 0.95), radius * random.uniform(0.65, 0.9)
    grid = {"spacing": tuple(random.uniform(0.3, 0.6, 2)), "turn": random.uniform(0, 7)}
    masks = [heart(length, radius, wall, (radius, 28), **grid), heart(short, narrow, 14, (narrow, roof), **grid)]
    result = measured(masks, grid["spacing"])
    strain = 100 * (half_perimeter(short, narrow) / half_perimeter(length, radius) - 1)
    muscle_ml = half_spheroid_ml(length + wall, radius + wall) - half_spheroid_ml(length, radius)
    assert result.gls_percent == pytest.approx(strain, abs=0.6)
    assert result.la_volume_ml == pytest.approx(half_spheroid_ml(roof, narrow), rel=0.025)
    assert result.lv_mass_g == pytest.approx(1.05 * muscle_ml, rel=0.025)
    assert result.ef_low_percent < result.ef_percent < result.ef_high_percent


@pytest.fixture(scope="module")
def views():
    four = measured([heart(84, 26, atrium=(26, 30)), heart(70, 20, atrium=(20, 48))])
    two = measured([heart(84, 22, atrium=(22, 30)), heart(70, 16, atrium=(16, 48))])
    return [EXAMS.file(replace(four, file="a"), "4CH"), EXAMS.file(replace(two, file="b"), "2CH")]


def test_two_views_and_a_body(views):
    exam = EXAMS.measure(Exam("x", views, height_cm=180, weight_kg=80))
    strains = [half_perimeter(70, narrow) / half_perimeter(84, wide) - 1 for wide, narrow in ((26, 20), (22, 16))]
    mass_g = 1.05 * (half_spheroid_ml(93, 35, 31) - half_spheroid_ml(84, 26, 22))
    edv_ml, esv_ml, atrium_ml = half_spheroid_ml(84, 26, 22), half_spheroid_ml(70, 20, 16), half_spheroid_ml(48, 20, 16)
    assert (exam.status, exam.planes, exam.view, exam.bsa_m2) == ("ok", 2, None, 2.0)
    assert exam.gls_percent == pytest.approx(100 * np.mean(strains), abs=0.5)
    assert (exam.la_volume_ml, exam.lv_mass_g) == pytest.approx((atrium_ml, mass_g), rel=0.02)
    indexed = exam.edv_index, exam.esv_index, exam.stroke_volume_index, exam.la_volume_index, exam.lv_mass_index
    assert indexed == pytest.approx(np.array([edv_ml, esv_ml, edv_ml - esv_ml, atrium_ml, mass_g]) / 2, rel=0.02)
    one_view = views[0].result
    assert exam.ef_high_percent - exam.ef_low_percent < one_view.ef_high_percent - one_view.ef_low_percent


def test_a_weight_alone_indexes_nothing(views):
    exam = EXAMS.measure(Exam("x", views, weight_kg=80))
    assert (exam.bsa_m2, exam.edv_index) == (None, None)


def test_a_childs_body_surface():
    assert body_surface_area_m2(100, 16) == pytest.approx(2 / 3)


def test_without_a_calibration_there_is_strain_but_no_size():
    result = measured([heart(84, 26), heart(70, 20)], None)
    assert result.gls_percent < -10
    assert (result.la_volume_ml, result.lv_mass_g) == (None, None)


def test_a_cavity_alone_has_no_atrium_and_no_mass():
    result = measured(np.array([heart(84, 26), heart(70, 20)]) == 1)
    assert result.gls_percent == pytest.approx(100 * (half_perimeter(70, 20) / half_perimeter(84, 26) - 1), abs=1)
    assert (result.status, result.la_volume_ml, result.lv_mass_g) == ("ok", None, None)


@pytest.mark.parametrize("edge", ["picture", "sector"])
@pytest.mark.parametrize("turn", [0, 0.25])
def test_an_atrium_that_is_cut_off_has_no_volume(edge, turn):
    mask = heart(84, 24, atrium=(24, 50), turn=turn)
    tissue = np.full(mask.shape, 90, np.uint8)
    assert measured(mask, pixels=tissue).la_volume_ml == pytest.approx(half_spheroid_ml(50, 24), rel=0.02)
    mask[285:], tissue[285:] = 0, 0
    kept = slice(285) if edge == "picture" else slice(None)
    result = measured(mask[kept], pixels=tissue[kept])
    assert (result.status, result.la_volume_ml) == ("ok", None)


def test_a_squat_atrium_counts_only_if_there_is_picture_beyond_it():
    mask = heart(84, 24, atrium=(24, 30))
    assert measured(mask).la_volume_ml == pytest.approx(half_spheroid_ml(30, 24), rel=0.02)
    assert measured(mask[:302]).la_volume_ml is None


def test_an_impossible_fraction_takes_its_interval_along():
    result = measured([heart(84, 26), heart(83, 25.9)])
    assert (result.status, result.ef_percent, result.ef_low_percent) == ("review", None, None)
