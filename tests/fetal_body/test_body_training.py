"""Training and evaluation, for real, on a few synthetic abdomens and femurs."""

import csv

import cv2
import numpy as np
import pytest
import torch

import calipers
from calipers.cli import main
from calipers.phantoms.fetal_abdomen import random_abdomen
from calipers.phantoms.fetal_femur import random_femur
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.training.fetal.examples import FemurExamples
from calipers.training.recipes import train_bundle
from calipers.transforms.bone import bar_mask, ends_of_label, length_of

SHAPE = (200, 280)


def landmarked(task, seed):
    """A picture, its landmarks and its true size."""
    if task == "fetal-femur":
        picture, ends = random_femur(seed, *SHAPE)
        return picture, ends, length_of(ends)
    picture, ellipse = random_abdomen(seed, *SHAPE)
    return picture, ellipse.center + np.kron(ellipse.axes, [[-1], [1]]), ellipse.perimeter


def write_masks(folder, task, count, scale=1.0):
    for seed in range(count):
        picture, truth = (random_femur if task == "fetal-femur" else random_abdomen)(seed, *SHAPE)
        if task == "fetal-femur":
            mask = bar_mask(truth.mean(axis=0) + scale * (truth - truth.mean(axis=0)), *SHAPE)
        else:
            mask = truth.scaled(scale, (1 - scale) * truth.center).mask(*SHAPE)
        cv2.imwrite(f"{folder}/{seed}.png", picture)
        cv2.imwrite(f"{folder}/{seed}_mask.png", 255 * mask)
    return folder


def test_augmented_targets_stay_on_the_femur_s_ends(tmp_path):
    ends = np.array([[200.0, 60.0], [70.0, 130.0]])
    cv2.imwrite(f"{tmp_path}/a.png", 200 * bar_mask(ends, *SHAPE, 0.04))
    cv2.imwrite(f"{tmp_path}/a_mask.png", bar_mask(ends, *SHAPE))
    examples = FemurExamples(cases_for("fetal-femur", tmp_path), (128, 160), (64, 224), looks=1)
    plain = examples.batch(torch.arange(1), False)["distance"][0, 0].numpy()
    assert length_of(ends_of_label(plain < 0)) * 280 / 160 == pytest.approx(length_of(ends), rel=0.015)
    torch.manual_seed(0)
    errors = []
    for _ in range(15):
        batch = examples.batch(torch.arange(1), True)
        view = batch["view"][0, 0].numpy()
        errors.append(np.abs(ends_of_label(view > view.max() / 2.5) - batch["ends"][0].numpy()).max())
    assert np.median(errors) < 2  # shadows and clutter hide a few


@pytest.mark.parametrize(("task", "column"), [("fetal-abdomen", "ac_px"), ("fetal-femur", "fl_px")])
def test_fine_tuning_on_masks_learns_a_new_convention(task, column, tmp_path):
    data = write_masks(tmp_path, task, 4, scale=0.88)
    cv2.imwrite(f"{data}/9.png", np.zeros(SHAPE, np.uint8))
    cv2.imwrite(f"{data}/9_mask.png", np.zeros(SHAPE, np.uint8))  # a person's "it is not here"
    settings = {"epochs": 36, "learning_rate": 0.0015, "val_fraction": 0, "train#dataset#looks": 2}
    train_bundle(get_task(task).bundle(), data, tmp_path / "tuned", overrides=settings | {"saver#with_graphs": False})
    picture, _, size_px = landmarked(task, 50)
    result = calipers.measure(task, picture, model=tmp_path / "tuned", device="cpu:0")
    assert getattr(result, column) / size_px == pytest.approx(0.88, abs=0.05)


@pytest.mark.parametrize(("task", "size"), [("fetal-abdomen", "ac"), ("fetal-femur", "fl")])
def test_evaluation_on_landmarks_counts_a_miss_as_ten_per_cent(task, size, tmp_path):
    lines = [
        "image,patient,pixel_size_mm,"
        + ",".join(f"{point}_{axis}" for point in ("a1", "a2", "b1", "b2") for axis in "xy")
    ]
    for seed in range(4):
        picture, points, size_px = landmarked(task, seed)
        cv2.imwrite(f"{tmp_path}/{seed}.png", picture * (seed > 0))
        lines.append(",".join(map(str, [f"{seed}.png", seed, 0.4, *points.ravel()])))
    (tmp_path / "landmarks.csv").write_text("\n".join(lines))
    assert main(["evaluate", task, str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    missed, *_, last = csv.DictReader(
        (tmp_path / "out" / task.replace("-", "_") / "cases.csv").read_text().splitlines()
    )
    assert (missed["status"], float(missed[f"{size}_abs_error_percent"])) == ("declined", 10)
    assert float(last[f"reference_{size}_mm"]) == pytest.approx(0.4 * size_px, abs=0.001)
    (summary,) = csv.DictReader((tmp_path / "out/comparison.csv").read_text().splitlines())
    low, mean, high = (float(summary[f"{size}_abs_error_percent{end}"]) for end in ("_low", "", "_high"))
    assert low < 2.5 <= mean < 4 < high
