"""The shipped model from scan to numbers, mostly on phantoms that owe nothing to its simulator."""

import csv
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from tubes import Pipe, overlap, restored, tube_scan

import calipers
from calipers.errors import CalipersError
from calipers.images import Image, read_image, read_mask
from calipers.images.dicom_writing import write_mr_series
from calipers.runtime.model import Model
from calipers.tasks.carotid_wall import TASK
from calipers.tasks.carotid_wall.pipeline import find_and_measure

PAIR = [Pipe(18, 1, radius=3.2, wall=2, lumen_shift=0.6), Pipe(-19, -2, radius=2.6, wall=1)]
VEINS = [Pipe(29, 3, radius=5), Pipe(-29, radius=5.5)]


def measure(image, **options):
    return calipers.measure("carotid-wall", image, **options)


def assert_outlined(result, truth):
    assert overlap(result.mask == 1, truth == 1) >= 0.93
    assert overlap(result.mask > 0, truth > 0) >= 0.95


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("voxel_mm", "order", "flips"),
    [
        ((0.5, 0.5, 0.5), (0, 1, 2), ()),
        ((0.35, 0.7, 0.35), (1, 0, 2), (0,)),
        ((0.7, 0.7, 0.7), (2, 0, 1), (1, 2)),
        ((2.0, 0.4, 0.4), (0, 2, 1), (2,)),
    ],
)
def test_both_arteries_are_found_on_their_sides(voxel_mm, order, flips):
    image, truth = restored(*tube_scan(PAIR, voxel_mm=voxel_mm, veins=VEINS), order, flips)
    result = measure(image)
    assert_outlined(result, truth)
    assert result.left_mean_thickness_mm == pytest.approx(2, abs=0.15)
    assert result.left_max_thickness_mm == pytest.approx(2.6, abs=0.3)
    assert (result.status, result.reason.split(",")[0]) == ("review", "the model has seen only simulated arteries")
    assert result.right_mean_thickness_mm == pytest.approx(1, abs=0.15)


def test_the_intensity_scale_does_not_matter():
    image, _ = tube_scan(PAIR, size_mm=(12, 32, 72))
    scaled = replace(image, pixels=image.pixels.astype(np.float32) * 1e-4 - 3)
    assert measure(scaled).left_wall_volume_mm3 == pytest.approx(measure(image).left_wall_volume_mm3, rel=1e-3)


@pytest.mark.parametrize("seed", [None, (111, 31, 5), (111, 41, 70), (111, 21, 70), (118, 31, 5)])
def test_a_bifurcation_is_followed_whole_from_anywhere(seed):
    image, truth = tube_scan([Pipe(20, forks=True)], size_mm=(40, 32, 72))
    result = measure(image, seeds=[seed] if seed else [])
    assert_outlined(result, truth)
    assert [each.branch.name for each in result.carotids["left"].branches] == ["common", "internal", "external"]
    assert result.right_mean_nwi is None
    assert ("only one artery" in result.reason) == (seed is None)
    for plane in result.mask:
        assert (plane == 1).any()
        assert plane[
            cv2.dilate((plane == 1).astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > 0
        ].all()


def test_a_seed_gets_its_side_from_the_other_artery_in_an_off_centre_scan():
    image, _ = tube_scan([Pipe(50), Pipe(14)], size_mm=(16, 32, 130))
    assert list(measure(image, seeds=[(158, 31, 10), (157, 31, 20)]).carotids) == ["right"]


def test_a_stenosis_and_a_lean_are_measured():
    result = measure(tube_scan([Pipe(20, narrowing=0.5), Pipe(-20, wall=1.5, tilt_deg=25)], size_mm=(36, 24, 80))[0])
    assert result.left_stenosis_percent == pytest.approx(75, abs=6)
    assert result.right_stenosis_percent < 10
    assert result.right_mean_thickness_mm == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize("gap", [slice(20, 30), slice(22, 28)], ids=["5 mm", "3 mm"])
def test_a_stretch_without_signal_is_bridged_and_reported(gap):
    image, truth = tube_scan(PAIR)
    image.pixels[gap] = tube_scan([], seed=1)[0].pixels[gap]
    result = measure(image)
    assert_outlined(result, truth)
    assert "interpolated" in result.reason


@pytest.mark.parametrize("options", [{"noise": 0}, {"noise": 0.3}, {"veins": VEINS}])
def test_a_scan_with_no_artery_is_declined(options):
    result = measure(tube_scan([], **options)[0])
    assert (result.status, result.mask, result.left_wall_volume_mm3) == ("declined", None, None)


def test_a_seed_in_plain_tissue_is_declined():
    result = measure(tube_scan(PAIR)[0], seeds=[(70, 30, 20)])
    assert (result.status, result.reason) == ("declined", "there is no artery at the seed (70, 30, 20)")


@pytest.mark.parametrize(("passed", "reason"), [(True, ""), (False, "the model has not passed on held-out patients")])
def test_a_retrained_model_gives_ok_only_if_it_passed_on_patients(passed, reason):
    changes = {"pipeline#steps#simulation_only": False, "pipeline#steps#passed_on_patients": passed}
    result = find_and_measure(tube_scan(PAIR)[0], Model(TASK, TASK.bundle().changed(changes)))
    assert (result.status == "ok", result.reason) == (passed, reason)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.zeros((64, 64)), {}, "2D image"),
        (np.zeros((8, 64, 64)), {"spacing_mm": 5}, "too coarse"),
        (np.zeros((8, 64, 64)), {"spacing_mm": 0.01}, "other units"),
        (np.zeros((8, 8, 500)), {"spacing_mm": 2}, "crop it"),
        (np.zeros((8, 64, 64)), {"seeds": [(1, 1, 8)]}, "outside the scan"),
        (Image(np.zeros((8, 64, 64)), modality="US"), {}, "clip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsuitable_input_names_the_cause(image, options, message):
    with pytest.raises(CalipersError, match=message):
        measure(image, **options)


def test_the_command_measures_series_and_reports_broken_ones_without_torch(tmp_path):
    image, truth = restored(*tube_scan(PAIR), (1, 0, 2), (0,))
    write_mr_series(tmp_path / "in" / "good", image.pixels, image.affine)
    write_mr_series(tmp_path / "in" / "holed", image.pixels, image.affine)[20].unlink()
    script = "import sys; from calipers.cli import main; main(); assert 'torch' not in sys.modules"
    command = ["measure", "carotid-wall", tmp_path / "in", "--out", tmp_path / "out", "--save", "mask,overlay,qvs,json"]
    subprocess.run([sys.executable, "-c", script, *command], check=True)
    good, holed = rows_of(tmp_path / "out" / "results.csv")
    assert holed["status"] == "error"
    assert "missing" in holed["reason"]
    assert overlap(read_mask(tmp_path / "out" / good["mask"], image) > 0, truth > 0) > 0.95
    slices = [row for row in rows_of(tmp_path / "out" / "tables" / "good_slices.csv") if row["side"] == "left"]
    assert sorted(int(row["slice"]) for row in slices) == list(range(48))
    volume = sum(float(row["wall_area_mm2"]) for row in slices) * 0.5
    assert volume == pytest.approx(float(good["left_wall_volume_mm3"]), rel=0.01)
    assert {path.name for path in (tmp_path / "out" / "overlays").iterdir()} == {"good.png", "good_thickness.png"}
    assert len(list((tmp_path / "out" / "qvs" / "good").glob("CASCADE-*/*.QVS"))) == 4


def test_the_sample_gives_its_known_answers(root):
    folder = root / "sample_data" / "carotid-wall"
    (answers,) = rows_of(folder / "answers.csv")
    result = measure(read_image(folder / answers["file"]))
    assert_outlined(result, read_mask(folder / "neck_gt.nii.gz"))
    for side in ("left", "right"):
        name = f"{side}_mean_thickness_mm"
        assert getattr(result, name) == pytest.approx(float(answers[name]), abs=0.15)


@pytest.mark.parametrize(
    ("other", "sides"),
    [(Pipe(-18, 3, radius=1.5, wall=1), ["left", "right"]), (Pipe(-12, 15, radius=1.2, wall=0.6), ["left"])],
    ids=["small carotid", "vertebral"],
)
def test_a_small_artery_across_the_neck_counts_only_if_it_matches(other, sides):
    image, _ = tube_scan([Pipe(18, -3, radius=2.3, wall=1.1), other], size_mm=(24, 48, 72))
    assert list(measure(image).carotids) == sides
