import itertools

import numpy as np
import pytest
from tubes import Pipe, restored, tube_scan

from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.carotid_wall import measure_mask
from calipers.tasks.carotid_wall.measuring import measure_carotid
from calipers.tasks.carotid_wall.stenosis import Sampling
from calipers.transforms.vessel_sections import ANGLES, Section
from calipers.transforms.vessel_tree import Branch

FINE = (0.5, 0.2, 0.2)


def measured(*pipes, **options):
    return measure_mask(*tube_scan(pipes, **options))


@pytest.mark.parametrize("shift", [0, 0.5])
def test_exact_circles_give_the_closed_form(shift):
    outer = np.sqrt(16 - (shift * np.sin(ANGLES)) ** 2) - shift * np.cos(ANGLES)
    sections = [Section(index, 0, np.full(len(ANGLES), 3.0), outer) for index in range(10)]
    carotid = measure_carotid([Branch("undivided", sections)], Sampling(slice_mm=2, pixel_mm=0.5))
    assert carotid.mean_wall_area_mm2 == pytest.approx(21.99, abs=0.01)
    assert carotid.mean_nwi == pytest.approx(0.4375, abs=1e-4)
    assert carotid.max_thickness_mm == pytest.approx(1 + shift, abs=0.005)
    assert carotid.wall_volume_mm3 == pytest.approx(21.99 * 20, abs=0.1)
    assert (carotid.stenosis_percent, carotid.length_mm) == (pytest.approx(0, abs=1e-6), pytest.approx(20))


def test_a_mask_gives_each_side_its_own_figures():
    result = measured(Pipe(20.03, 0.06, lumen_shift=0.5), Pipe(-20.03, 0.06, 2, 2), voxel_mm=FINE)
    assert (result.status, result.reason) == ("ok", "")
    assert result.left_mean_nwi == pytest.approx(0.4375, abs=0.01)
    assert result.left_max_thickness_mm == pytest.approx(1.5, abs=0.08)
    assert result.right_mean_thickness_mm == pytest.approx(2, abs=0.04)
    assert result.right_wall_volume_mm3 == pytest.approx(np.pi * 12 * 24, rel=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_volume_equals_the_count_of_voxels(seed):
    random = np.random.default_rng(seed)
    pipe = Pipe(20, random.uniform(-2, 2), *random.uniform((2, 0.8, 0, 0), (4.5, 3, 0.3, 20)), forks=seed % 2)
    voxel = tuple(random.uniform(0.3, 0.8, 3))
    image, mask = tube_scan([pipe], voxel_mm=voxel)
    result = measure_mask(image, mask)
    assert result.left_wall_volume_mm3 == pytest.approx((mask == 2).sum() * np.prod(voxel), rel=0.01)
    assert (result.mask != mask).sum() < 0.04 * (mask > 0).sum()


def test_a_leaning_vessel_is_measured_across_its_course():
    result = measured(Pipe(15, wall=1.5, tilt_deg=35), voxel_mm=(0.5, 0.3, 0.3))
    assert result.left_mean_lumen_area_mm2 == pytest.approx(9 * np.pi, rel=0.02)
    assert result.left_mean_thickness_mm == pytest.approx(1.5, abs=0.03)
    assert result.left_length_mm == pytest.approx(24 / np.cos(np.radians(35)), rel=0.01)


def test_halving_the_diameter_is_an_area_stenosis_of_three_quarters():
    result = measured(Pipe(20, narrowing=0.5), voxel_mm=FINE, size_mm=(40, 16, 60))
    assert result.left_stenosis_percent == pytest.approx(75, abs=2)
    assert result.left_max_thickness_mm == pytest.approx(2.5, abs=0.1)


def test_a_bifurcation_is_named_and_is_no_stenosis():
    result = measured(Pipe(20, forks=True), size_mm=(60, 32, 60), voxel_mm=(0.5, 0.3, 0.3))
    rows = {name: list(group) for name, group in itertools.groupby(result.slice_rows(), lambda row: row["branch"])}
    assert list(rows) == ["common", "internal", "external"]
    assert rows["common"][-1]["slice"] + 1 == rows["internal"][0]["slice"] == rows["external"][0]["slice"]
    assert rows["internal"][-1]["lumen_area_mm2"] == pytest.approx(np.pi * 2.55**2, rel=0.05)
    assert result.left_stenosis_percent < 8


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("flips", [(), (2,), (0, 1)])
def test_any_storage_order_keeps_the_sides_and_the_figures(order, flips):
    axial = tube_scan([Pipe(12, 2, wall=2), Pipe(-12)], size_mm=(6, 16, 40), voxel_mm=(1, 0.4, 0.5))
    image, mask = restored(*axial, order, flips)
    result, expected = measure_mask(image, mask), measure_mask(*axial)
    assert result.left_mean_thickness_mm == pytest.approx(expected.left_mean_thickness_mm) == pytest.approx(2, abs=0.1)
    assert result.right_wall_volume_mm3 == pytest.approx(expected.right_wall_volume_mm3)
    row = result.slice_rows()[0]
    assert (image.affine @ [row["center_i"], row["center_j"], row["center_k"], 1])[:2] == pytest.approx(
        (-12, -2), abs=0.1
    )


@pytest.mark.parametrize(("x", "side"), [(20, "left"), (-20, "right")])
def test_a_lone_artery_gets_its_side(x, side):
    assert list(measured(Pipe(x)).carotids) == [side]


def test_sparse_labels_are_interpolated_and_say_so():
    image, mask = tube_scan([Pipe(20)])
    mask[np.arange(len(mask)) % 4 > 0] = 0
    result = measure_mask(image, mask)
    assert result.status == "review"
    assert "33 slices, which were interpolated" in result.reason
    assert [row["interpolated"] for row in result.slice_rows()[:5]] == [0, 1, 1, 1, 0]


def test_without_a_calibration_there_are_only_ratios():
    image, mask = tube_scan([Pipe(20)])
    result = measure_mask(Image.from_array(image.pixels), mask)
    assert result.left_mean_nwi == pytest.approx(0.4375, abs=0.03)
    assert (
        result.left_wall_volume_mm3 is result.left_max_thickness_mm is result.slice_rows()[0]["wall_area_mm2"] is None
    )
    assert "no orientation" in result.reason


def test_a_vessel_cut_by_the_edge_is_for_review():
    assert "crosses the edge" in measured(Pipe(20, y=13)).reason


def test_wall_that_has_no_lumen_is_reported():
    image, mask = tube_scan([Pipe(20)])
    mask[36:] = 2 * (mask[36:] > 0)
    assert measure_mask(image, mask).reason.startswith("25% of the mask is a wall with no lumen")


def test_an_empty_mask_is_declined():
    result = measured()
    assert (result.status, result.mask, result.left_mean_nwi) == ("declined", None, None)


def test_an_unknown_label_is_refused():
    image, mask = tube_scan([Pipe(20)])
    with pytest.raises(CalipersError, match="value 4"):
        measure_mask(image, mask * 2)
