"""Training and evaluation, for real, on a few synthetic heads."""

import csv
import json

import cv2
import numpy as np
import pytest
import torch
from monai.bundle import run

import calipers
from calipers.bundles.weights import load_network
from calipers.cli import main
from calipers.core.scores import hausdorff, mean_with_interval
from calipers.phantoms.fetal_head import head_phantom, random_head
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.training.fetal_head.examples import HeadExamples
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.head_region import fit_region

TASK = get_task("fetal-head")


def write_heads(folder, count, label_scale=1.0):
    """HC18's layout: two pictures a patient, each with a drawn outline."""
    (folder / "training_set").mkdir(parents=True)
    table = ["filename,pixel size(mm)"]
    for seed in range(count):
        picture, ellipse = random_head(seed, 200, 280)
        stem = folder / "training_set" / f"{seed // 2:03}_{'2' * (seed % 2)}HC"
        drawn = Ellipse.from_matrix(ellipse.center, ellipse.matrix * label_scale).points()
        cv2.imwrite(f"{stem}.png", picture)
        cv2.imwrite(
            f"{stem}_Annotation.png",
            cv2.polylines(0 * picture, [np.rint(drawn * 16).astype(np.int32)], True, 255, 2, shift=4),
        )
        table.append(f"{stem.name}.png,0.4")
    (folder / "training_set_pixel_size_and_HC.csv").write_text("\n".join(table))
    return folder


@pytest.fixture(scope="module")
def heads(tmp_path_factory):
    return write_heads(tmp_path_factory.mktemp("data") / "my heads", 8)


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_augmented_targets_stay_on_the_skull(heads):
    torch.manual_seed(0)
    examples = HeadExamples(cases_for("fetal-head", heads), (128, 160), second_look=True, augmentation="paper")
    batch = examples.batch(torch.arange(8), True)
    for image, distance in zip(batch["image"], batch["distance"], strict=True):
        assert image[(distance > -1.5) & (distance < -0.5)].mean() > 1.2 * image[(distance > 1) & (distance < 3)].mean()
    edge = ((batch["offsets"] / 0.32 + 1) * 32 - 0.5).round().long()[..., None]
    on_bone, beyond = (batch["strip"][:, 0, ::4].gather(2, (edge + shift).clamp(0, 63)).mean() for shift in (-3, 4))
    assert on_bone > 1.5 * beyond


def test_an_unaugmented_target_is_the_label_s_ellipse(heads):
    distance = HeadExamples(cases_for("fetal-head", heads)[1:2], (128, 160)).batch(torch.arange(1), False)["distance"]
    found = fit_region(-distance[0, 0].numpy()).ellipse
    assert found.perimeter * 280 / 160 == pytest.approx(random_head(0, 200, 280)[1].perimeter, rel=0.003)


def test_fine_tuning_learns_a_new_convention_and_still_declines(tmp_path):
    data, out = write_heads(tmp_path / "data", 8, label_scale=0.92), tmp_path / "new model"
    assert (
        main(["train", "fetal-head", str(data), "--out", str(out), "--epochs", "30", "--set", "learning_rate=0.001"])
        == 0
    )
    report = json.loads((out / "docs/training.json").read_text())
    assert (report["train_cases"], report["held_out_cases"]) == (6, 2)
    assert report["score_after"] > report["score_before"]
    picture, truth = random_head(50, 200, 280)
    assert calipers.measure("fetal-head", picture, model=out).hc_px / truth.perimeter == pytest.approx(0.92, abs=0.035)
    assert TASK.bundle(out).parts["planes"].is_shipped
    assert calipers.measure("fetal-head", head_phantom(truth, 200, 280, skull=False), model=out).status == "declined"


def test_training_never_overwrites_a_bundle(heads, capsys):
    before = TASK.bundle().weights_sha256
    assert main(["train", "fetal-head", str(heads), "--out", str(TASK.bundle().folder)]) == 2
    assert "choose another folder" in capsys.readouterr().err
    assert TASK.bundle().weights_sha256 == before


def test_a_folder_without_labels_is_refused(tmp_path, root, capsys):
    assert main(["train", "fetal-head", str(root / "sample_data/fetal-head"), "--out", str(tmp_path)]) == 2
    assert "no labelled images" in capsys.readouterr().err


@pytest.mark.parametrize("name", TASK.bundles[1:])
def test_the_papers_recipes_run_under_monai(heads, tmp_path, name):
    folder = TASK.bundle(name).folder
    files = [str(folder / "configs" / config) for config in ("train.json", "train_paper.json")]
    narrow = {"network_options#width": 4, "train#dataset#size": [64, 80], "epochs": 1}
    run(config_file=files, bundle_root=str(folder), dataset_dir=str(heads), output_dir=str(tmp_path), **narrow)
    trained = TASK.bundle(tmp_path)
    assert trained.network_def["width"] == 4
    assert load_network(trained)(torch.rand(1, 1, 32, 48)).shape[2:] == (32, 48)


def test_evaluation_compares_models(heads, tmp_path):
    names = [TASK.bundles[0], TASK.bundles[2]]
    assert (
        main(["evaluate", "fetal-head", str(heads), "--out", str(tmp_path), *(f"--model={name}" for name in names)])
        == 0
    )
    comparison = read_rows(tmp_path / "comparison.csv")
    assert [row["model"] for row in comparison] == names
    assert all(float(row["dice_percent"]) > 97 and float(row["hc_abs_error_mm"]) < 3 for row in comparison)
    truth = random_head(0, 200, 280)[1].scaled(0.4)
    (first,) = (
        row for row in read_rows(tmp_path / names[0] / "hc18_submission.csv") if row["filename"] == "000_HC.png"
    )
    assert list(first)[1:] == ["center_x_mm", "center_y_mm", "semi_axes_a_mm", "semi_axes_b_mm", "angle_rad"]
    assert [float(cell) for cell in list(first.values())[1:5]] == pytest.approx(
        [*truth.center, truth.semi_major, truth.semi_minor], abs=0.6
    )
    assert sum(int(row["cases"]) for row in read_rows(tmp_path / names[0] / "trimesters.csv")) == 8
    assert all(
        cv2.imread(str(tmp_path / plot)).std() > 10 for plot in ("comparison.png", f"{names[0]}/bland_altman.png")
    )


def test_the_evaluate_config_writes_a_submission_for_an_unlabelled_set(tmp_path):
    (tmp_path / "test_set").mkdir()
    cv2.imwrite(str(tmp_path / "test_set/000_HC.png"), random_head(0)[0])
    (tmp_path / "test_set_pixel_size.csv").write_text("filename,pixel size(mm)\n000_HC.png,0.2\n")
    folder = TASK.bundle().folder
    paths = {"bundle_root": folder, "dataset_dir": tmp_path / "test_set", "output_dir": tmp_path / "out"}
    run(config_file=str(folder / "configs/evaluate.json"), **{key: str(path) for key, path in paths.items()})
    (row,) = read_rows(tmp_path / "out/fetal_head/hc18_submission.csv")
    assert float(row["semi_axes_a_mm"]) == pytest.approx(0.2 * random_head(0)[1].semi_major, rel=0.02)


def test_hausdorff_distance_of_nested_ellipses():
    assert hausdorff(Ellipse(0, 0, 50, 40, 0).points(), Ellipse(0, 0, 47, 39, 0).points()) == pytest.approx(
        3, abs=0.001
    )


def test_the_interval_matches_the_normal_one_and_counts_patients_not_images():
    values = np.random.default_rng(0).normal(2, 1, 400)
    mean, low, high = mean_with_interval(values, np.arange(400))
    assert (mean - low, high - mean) == pytest.approx((1.96 * values.std() / 20,) * 2, rel=0.1)
    assert mean_with_interval(np.repeat(values, 4), np.repeat(np.arange(400), 4)) == pytest.approx((mean, low, high))
