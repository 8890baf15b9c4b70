"""The simulator, sparse labels, and training and scoring on a user's scans."""

import json

import nibabel
import numpy as np
import pytest
import torch
from tubes import Pipe, tube_scan

import calipers
from calipers.errors import CalipersError
from calipers.evaluation.scoring import evaluate
from calipers.phantoms.carotid_wall import neck_phantom
from calipers.phantoms.neck_samples import simulate_samples
from calipers.phantoms.neck_scanner import Scanner
from calipers.phantoms.neck_shapes import Grid, Tube, union
from calipers.runtime.model import Model
from calipers.tasks.carotid_wall import TASK
from calipers.tasks.carotid_wall.cases import read_case
from calipers.tasks.cases import cases_for
from calipers.training.carotid_wall.examples import CarotidExamples
from calipers.training.carotid_wall.labelled import section_samples, wide_samples
from calipers.training.recipes import train_bundle
from calipers.transforms.vessel_sections_monai import NestedContourLabelsd

STEPS = TASK.bundle().build("inferer")


@pytest.fixture(scope="module")
def sparse_scans(tmp_path_factory):
    """Three patients. Every fourth slice of the left artery is labelled; its neighbour and the right one are not."""
    folder = tmp_path_factory.mktemp("scans")
    for patient in range(3):
        image, mask = tube_scan([Pipe(18, -4), Pipe(18, 6, radius=1.5), Pipe(-18)], size_mm=(16, 32, 64), seed=patient)
        mask[np.arange(len(mask)) % 4 > 0] = mask[:, 36:] = mask[..., :64] = 0
        for name, array in ((f"p{patient}", image.pixels), (f"p{patient}_gt", mask)):
            nibabel.Nifti1Image(array.T, image.affine).to_filename(folder / f"{name}.nii.gz")
    return folder


def test_a_leaning_tube_cuts_a_slice_in_the_expected_ellipse():
    z = np.linspace(-5, 5, 11)
    tube = Tube(z, z * (0.6 + 0.45j), np.full(11, 3.0), np.full(11, 0.6 + 0.45j))
    area = union([tube], Grid.around((1, 0, 0), (1, 80, 80), (1, 0.2, 0.2)), 0.2).sum() * 0.04
    assert area == pytest.approx(9 * np.pi * 1.25, rel=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_a_simulated_neck_has_dark_lumens_in_walls_on_both_sides(seed):
    phantom = neck_phantom(seed, length_mm=8, scanner=Scanner((1, 0.4, 0.4)))
    lumen, wall = (np.median(phantom.image.pixels[phantom.mask == label]) for label in (1, 2))
    assert lumen < 0.75 * wall
    answers = phantom.answers()
    assert 0.5 < answers.left_mean_thickness_mm <= answers.left_max_thickness_mm < 6.5
    assert 1 < answers.right_mean_lumen_area_mm2 < 150


def test_simulated_samples_repeat_by_seed_and_are_nested():
    (images, targets), (again, _) = (simulate_samples(3, 30, STEPS.segmenter, locator=False) for _ in range(2))
    assert np.array_equal(images, again)
    assert (targets[:, 1] >= targets[:, 0]).all()
    assert 15 < targets.any(axis=(1, 2, 3)).sum() < 30
    assert np.average(images[:, 2].astype(float), weights=targets[:, 0].astype(float)) < -0.5


def test_unlabelled_slices_and_vessels_are_unknown(sparse_scans):
    scan = read_case(cases_for("carotid-wall", sparse_scans)[0])
    sections, wide = section_samples(scan, STEPS.segmenter), wide_samples(scan, STEPS.locator)
    assert len(sections) == len(wide) == 8
    _, target, known = sections[0]
    assert target.sum(axis=(1, 2)) * 0.16 == pytest.approx([9 * np.pi, 16 * np.pi], rel=0.05)
    assert known[target > 0].all()
    assert not known[:, 58:72].any()  # The neighbour, 10 mm behind.
    assert not wide[0].known[0, 41:46, 34:38].any()
    assert not wide[0].known[0, :, 10:18].any()  # The other side, 36 mm away.
    assert wide[0].known[0, 0, 36]


def test_augmented_labels_stay_on_their_vessels(sparse_scans):
    torch.manual_seed(0)
    examples = CarotidExamples(cases_for("carotid-wall", sparse_scans), TASK.bundle().folder, planes=5)
    batch = examples.batch(torch.arange(len(examples)), augment=True)
    for image, (lumen, outer) in zip(batch["image"][:, 2], batch["target"] > 0.5, strict=True):
        assert image[lumen].mean() < -0.5 < 1 < image[outer & ~lumen].mean()


def test_evaluation_does_not_count_unlabelled_vessels_against_a_model(sparse_scans, tmp_path):
    figures = evaluate(Model(TASK), sparse_scans, tmp_path)
    assert (figures["cases"], figures["slices"], figures["slices_found"]) == (3, 24, 1)
    assert min(figures["lumen_dice"], figures["outer_dice"]) > 0.95
    assert 0.85 < figures["challenge_score"] <= 1
    assert len(list((tmp_path / "labels").iterdir())) == 3


def test_fine_tuning_gives_a_bundle_that_still_finds_the_unlabelled_artery(sparse_scans, tmp_path):
    report = train_bundle(TASK.bundle(), sparse_scans, tmp_path / "mine", overrides={"epochs": 2, "device": "cpu"})
    assert (report["train_cases"], report["held_out_cases"]) == (2, 1)
    assert report["score_after"] > 0.95
    assert not json.loads((tmp_path / "mine/configs/inference.json").read_text())["pipeline"]["steps"][
        "simulation_only"
    ]
    assert not list((tmp_path / "mine").rglob("*.png"))  # A bundle gets shared, so it must show no patient.
    result = calipers.measure("carotid-wall", sparse_scans / "p0.nii.gz", model=tmp_path / "mine")
    assert result.right_mean_thickness_mm == pytest.approx(1, abs=0.2)
    assert "simulated" not in result.reason


def test_fine_tuning_needs_labels(tmp_path):
    with pytest.raises(CalipersError, match="no labelled images"):
        train_bundle(TASK.bundle(), tmp_path, tmp_path / "mine")


def test_the_monai_transform_keeps_only_walls_that_have_a_lumen():
    rows, columns = np.ogrid[:32, :64]
    distance, node = np.hypot(rows - 16, columns - 16), np.hypot(rows - 16, columns - 48) < 6
    probabilities = torch.tensor(np.stack([distance < 5.5, (distance < 8.3) | node])).float()
    labels = NestedContourLabelsd("pred")({"pred": probabilities})["pred"][0].numpy()
    assert (labels != np.select([distance < 5.5, distance < 8.3], [1, 2])).sum() <= 8
