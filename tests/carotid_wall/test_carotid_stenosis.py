"""The stenosis is right or withheld, on carotids whose answer is known in closed form."""

from dataclasses import replace

import numpy as np
import pytest
from drawn_stenoses import Carotid, random_stenosis, verdict

import calipers
from calipers.tasks.carotid_wall import measure_mask

NEAR_OCCLUSION = Carotid(external=4.4, degree=1 - 1.3 / 4.8, collapsed=2.8)


def measured(carotid, **options):
    return measure_mask(*carotid.scan(**options))


def assert_withheld(result, words, finding=None):
    assert (result.left_nascet_percent, result.left_stenosis_percent, result.left_finding) == (None, None, finding)
    assert result.status == "review"
    assert words in result.reason
    assert {row["stenosis_percent"] for row in result.slice_rows()} == {None}


def centre_of(result, branch):
    rows = [row for row in result.slice_rows() if row["branch"] == branch]
    return np.array([rows[-1]["center_i"], rows[-1]["center_j"]])


@pytest.mark.parametrize("forks", [True, False])
@pytest.mark.parametrize("degree", [0, 0.3, 0.5, 0.7])
def test_the_ratio_is_of_diameters_and_the_area_figure_its_square(degree, forks):
    result = measured(Carotid(degree=degree, forks=forks), voxel_mm=(0.6, 0.25, 0.25))
    assert (result.status, result.left_finding) == ("ok", None)
    assert result.left_nascet_percent == pytest.approx(100 * degree, abs=3)
    assert result.left_stenosis_percent == pytest.approx(100 * (1 - (1 - degree) ** 2), abs=4)


def test_random_stenoses_are_right_and_seldom_withheld():
    verdicts = [
        verdict(carotid, measured(carotid, voxel_mm=voxel)) for carotid, voxel in map(random_stenosis, range(20))
    ]
    assert verdicts.count("wrong") == 0
    assert verdicts.count("withheld") <= 2


def test_disease_over_most_of_the_length_does_not_move_the_reference():
    result = measured(Carotid(degree=0.5, at=10, length=22, flat=True, forks=False))
    assert result.left_nascet_percent == pytest.approx(50, abs=4)
    assert result.left_stenosis_percent == pytest.approx(75, abs=4)


@pytest.mark.parametrize("forks", [True, False])
@pytest.mark.parametrize("degree", [0.2, 0.5])
def test_disease_that_runs_out_of_view_leaves_no_reference(degree, forks):
    assert_withheld(measured(Carotid(degree=degree, at=45, length=25, flat=True, forks=forks)), "no sound reference")


@pytest.mark.parametrize("bulb", [1.6, 2.0, 2.4])
def test_a_healthy_bulb_is_no_stenosis(bulb):
    result = measured(Carotid(bulb=bulb))
    assert result.status == "ok"
    assert result.left_nascet_percent < 4


@pytest.mark.parametrize("by_model", [False, True], ids=["mask", "model"])
def test_a_near_occlusion_is_a_finding_and_the_narrow_branch_is_the_internal(by_model):
    image, mask = NEAR_OCCLUSION.scan()
    result = calipers.measure("carotid-wall", image) if by_model else measure_mask(image, mask)
    assert_withheld(result, "collapsed", "near-occlusion")
    assert centre_of(result, "internal")[1] > centre_of(result, "external")[1]


@pytest.mark.parametrize("height", [3, 20])
def test_an_occlusion_is_a_finding(height):
    assert_withheld(measured(Carotid(closed_above=height)), "occluded", "occlusion")


@pytest.mark.parametrize("carotid", [Carotid(has_internal=False), Carotid(closed_above=0), Carotid(closed_above=16)])
def test_the_model_gives_no_figure_for_an_occluded_internal(carotid):
    result = calipers.measure("carotid-wall", carotid.scan()[0])
    assert result.left_nascet_percent is result.left_stenosis_percent is None
    assert "occlu" in result.reason


def test_an_external_alone_is_not_taken_for_a_healthy_artery():
    assert_withheld(measured(Carotid(has_internal=False)), "a fork may have been missed")


def test_a_lumen_finer_than_a_pixel_that_opens_again_is_no_occlusion():
    result = measured(Carotid(degree=0.97, at=18, length=6, flat=True))
    assert result.left_finding == "near-occlusion"
    assert result.left_nascet_percent == pytest.approx(97, abs=3)


def test_thick_slices_give_no_figure():
    assert_withheld(measured(Carotid(degree=0.6), voxel_mm=(4, 0.4, 0.4)), "too thick")


def test_sparse_labels_give_no_figure():
    image, mask = Carotid(degree=0.6).scan()
    mask[np.arange(len(mask)) % 8 > 0] = 0
    assert_withheld(measure_mask(image, mask), "not outlined")


@pytest.mark.parametrize("seed", range(4))
def test_an_edit_to_the_wall_changes_neither_figure(seed):
    image, mask = Carotid(degree=0.45, aside=0.5).scan()
    before = measure_mask(image, mask)
    random = np.random.default_rng(seed)
    for z, y, x in random.permutation(np.argwhere(mask == 2))[:12]:
        box = mask[z : z + 4, y - 2 : y + 3, x - 2 : x + 3]
        box[box == 0] = 2
    after = measure_mask(image, mask)
    assert after.left_wall_volume_mm3 > before.left_wall_volume_mm3 + 10
    assert after.left_nascet_percent == pytest.approx(before.left_nascet_percent, abs=0.01)
    assert after.left_stenosis_percent == pytest.approx(before.left_stenosis_percent, abs=0.01)


@pytest.mark.parametrize("slice_mm", [0.6, 4, 8])
@pytest.mark.parametrize("by_model", [False, True], ids=["mask", "model"])
def test_the_internal_is_the_branch_behind_even_if_it_is_the_narrower(slice_mm, by_model):
    image, mask = Carotid(internal=3.8, external=5, behind_deg=30).scan((slice_mm, 0.5, 0.5))
    result = calipers.measure("carotid-wall", image) if by_model else measure_mask(image, mask)
    assert [each.branch.name for each in result.carotids["left"].branches] == ["common", "internal", "external"]
    assert centre_of(result, "internal")[1] > centre_of(result, "external")[1]


def test_branches_side_by_side_give_a_figure_only_if_it_holds_for_both():
    healthy = Carotid(behind_deg=105, external=4.6)
    assert measured(healthy).left_nascet_percent < 5
    assert "may be swapped" in measured(healthy).reason
    assert_withheld(measured(replace(healthy, degree=0.6)), "either could be the internal")


def test_a_twig_marks_the_external_where_the_course_does_not():
    image, mask = Carotid(behind_deg=105, degree=0.6).scan((0.5, 0.4, 0.4))
    z, y, x = np.ogrid[-36:36:0.5, -13.8:14:0.4, -27.8:28:0.4]
    distance = np.hypot(x - 11.3, y - 1.3 + (z - 10)) + 99 * ((z < 10) | (z > 19))
    mask[(distance < 1.5) & (mask == 0)] = 2
    mask[distance < 0.9] = 1
    result = measure_mask(image, mask)
    assert result.left_nascet_percent == pytest.approx(60, abs=4)
    assert "twig" in {row["branch"] for row in result.slice_rows()}


@pytest.mark.parametrize(("degree", "pixel_mm"), [(0.84, 0.45), (0.88, 0.4), (0.92, 0.35)])
def test_the_model_sizes_a_lumen_of_a_pixel_or_two(degree, pixel_mm):
    image, _ = Carotid(degree=degree).scan((0.7, pixel_mm, pixel_mm))
    assert calipers.measure("carotid-wall", image).left_nascet_percent == pytest.approx(100 * degree, abs=4)
