"""What keeps a guess out of the figures: unseen walls, missed forks, and a model that has not proved itself."""

import json
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from tubes import Pipe, tube_scan

import calipers
from calipers.datasets.split import Split
from calipers.tasks.carotid_wall import TASK, growing
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.stenosis import Sampling, judge_stenosis
from calipers.tasks.carotid_wall.visibility import with_visibility
from calipers.tasks.cases import cases_for
from calipers.training.carotid_wall.proof import PatientProof
from calipers.training.publishing import REPORT_PATH
from calipers.transforms.vessel_sections import Section, sections_in_mask
from calipers.transforms.vessel_tree import Branch

PAIR = [Pipe(18, wall=2), Pipe(-18, wall=2)]


def without_wall(image, mask, slices):
    """The left wall gets the signal of its surroundings, as does the blur around it."""
    bare, _ = tube_scan(PAIR[1:], veins=PAIR[:1], size_mm=(len(mask) / 2, 32, 72))
    pixels = image.pixels.copy()
    pixels[slices] = bare.pixels[slices]
    return replace(image, pixels=pixels)


def test_a_contour_is_seen_only_where_the_picture_has_an_edge():
    image, mask = tube_scan(PAIR)
    frame = AxialFrame.of(without_wall(image, mask, slice(24, None)))
    left = [section for section in sections_in_mask(frame.axial(mask), (0.5, 0.5)) if section.centre.real > 36]
    seen = np.array([section.seen.mean() for section in with_visibility([left], frame.volume)[0]])
    assert seen[:21].min() == 1
    assert seen[27:].max() < 0.1


def test_an_unseen_wall_is_left_out_of_the_figures():
    image, mask = tube_scan(PAIR)
    result = calipers.measure("carotid-wall", without_wall(image, mask, slice(18, 29)))
    assert result.left_mean_thickness_mm == pytest.approx(2, abs=0.15)
    assert result.left_wall_seen_percent == pytest.approx(100 * 37 / 48, abs=3)
    assert {row["mean_thickness_mm"] for row in result.slice_rows()[19:28]} == {None}
    assert result.left_wall_volume_mm3 is None
    assert "the rest is left out" in result.reason


def test_an_artery_beside_one_with_no_fork_withholds_its_stenosis(monkeypatch):
    image, _ = tube_scan([Pipe(18, 5), Pipe(18, -5, radius=2.5), Pipe(-18)])
    assert [each.branch.name for each in calipers.measure("carotid-wall", image).carotids["left"].branches] == [
        "internal",
        "external",
    ]
    monkeypatch.setattr(growing, "MOST_TRIES", 0)  # as if the second vessel could not be followed
    result = calipers.measure("carotid-wall", image)
    assert result.left_nascet_percent is None
    assert "left artery: something like an artery runs beside it, so a fork may have been missed" in result.reason
    assert result.right_nascet_percent < 5


def small_pair(wall_mm, seed):
    pipes = [Pipe(18, wall=wall_mm), Pipe(-18, wall=wall_mm)]
    return tube_scan(pipes, size_mm=(12, 24, 60), voxel_mm=(1, 0.4, 0.4), seed=seed)


@pytest.mark.parametrize(
    ("patients", "labelled_slices", "labelled_wall_mm", "failure"),
    [(5, 12, 1.2, ""), (4, 12, 1.2, "there are 4"), (5, 1, 1.2, "there are 0"), (5, 12, 1.4, "thickness_bias_mm")],
)
def test_ok_is_earned_on_held_out_patients(tmp_path, patients, labelled_slices, labelled_wall_mm, failure):
    data, model = tmp_path / "data", shutil.copytree(TASK.bundle().folder, tmp_path / "model")
    data.mkdir()
    for patient in range(patients):
        image, _ = small_pair(1.2, seed=patient)
        _, mask = small_pair(labelled_wall_mm, seed=patient)
        mask[labelled_slices:] = 0
        for name, array in ((f"p{patient}", image.pixels), (f"p{patient}_gt", mask)):
            nibabel.Nifti1Image(array.T, image.affine).to_filename(data / f"{name}.nii.gz")
    (model / REPORT_PATH).write_text("{}")
    PatientProof(Split([], cases_for("carotid-wall", data)))(model)
    failures = json.loads((model / REPORT_PATH).read_text())["held_out"]["failures"]
    assert failure in failures[-1] if failure else not failures
    assert TASK.bundle(model).inference["pipeline"]["steps"]["passed_on_patients"] == (not failure)


def test_a_much_wider_vessel_beside_an_artery_is_not_its_branch():
    vessels = [Pipe(16, radius=2, wall=0.8), Pipe(26, 2, radius=3.5, wall=2), Pipe(-18)]
    image, _ = tube_scan(vessels, voxel_mm=(3, 0.5, 0.5))
    result = calipers.measure("carotid-wall", image, seeds=[(103, 31, 4)])
    assert [each.branch.name for each in result.carotids["left"].branches] == ["undivided"]
    assert result.left_mean_lumen_area_mm2 == pytest.approx(4 * np.pi, rel=0.1)


@pytest.mark.parametrize(("doubt_mm", "percent"), [(0.5, pytest.approx(50, abs=1)), (2.5, None)])
def test_a_narrowing_that_the_network_is_unsure_of_gets_no_figure(doubt_mm, percent):
    radii = 3 - 1.5 * np.exp(-(((np.arange(60) - 20) / 5) ** 2))
    sections = [
        Section(index, 0j, np.full(72, radius), np.full(72, 4.0), doubt_mm if radius < 2 else 0.5)
        for index, radius in enumerate(radii)
    ]
    assert judge_stenosis([Branch("undivided", sections)], Sampling(0.5, 0.4, 29.5)).nascet_percent == percent
