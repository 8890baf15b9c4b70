"""Cross-validation by patient, on synthetic heads."""

import csv
import shutil

import numpy as np
import pytest

from calipers.bundles.bundle import find_bundle
from calipers.cli import main
from calipers.training.recipes import read_recipe


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_each_patient_is_scored_once_by_a_model_that_did_not_see_them_and_the_run_resumes(heads, tmp_path, capsys):
    command = ["train", "fetal-head", str(heads), "--out", str(tmp_path), "--folds", "2", "--epochs", "1"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "Training on cpu: 2 cases" in printed and "Training on cpu: 3 cases" in printed
    cases, (*folds, mean, deviation) = read_rows(tmp_path / "cases.csv"), read_rows(tmp_path / "folds.csv")
    assert len({row["patient"] for row in cases}) == len(cases) == 5
    dice = [np.mean([float(row["dice_percent"]) for row in cases if row["fold"] == fold["fold"]]) for fold in folds]
    assert min(dice) > 95
    expected = [*dice, np.mean(dice), np.std(dice, ddof=1)]
    assert [float(row["dice_percent"]) for row in (*folds, mean, deviation)] == pytest.approx(expected, abs=1e-3)

    shutil.rmtree(tmp_path / "fold_1")
    assert main(command) == 0
    assert capsys.readouterr().out.count("Training on") == 1
    assert read_rows(tmp_path / "folds.csv")[0]["dice_percent"] == folds[0]["dice_percent"]
    assert main([*command, "--set", "seed=1"]) == 2
    assert "other data or settings" in capsys.readouterr().err


@pytest.mark.parametrize("options", [["--folds=1"], ["--folds=6"], ["--folds=2", "--set=fold=1"], ["--set=fold=1"]])
def test_folds_that_cannot_be_are_refused(options, heads, tmp_path, capsys):
    assert main(["train", "fetal-head", str(heads), "--out", str(tmp_path / "out"), *options]) == 2
    assert "fold" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["fetal_head", "left_ventricle", "carotid_wall_dcaw"])
def test_the_fold_and_the_seed_choose_the_held_out_patient(name, data_of):
    bundle = find_bundle(name)

    def held_out(**settings):
        split = read_recipe(bundle, "fine-tune", settings, data_of[bundle.task]).get_parsed_content("split")
        return frozenset(case["patient"] for case in split.validate)

    assert len({held_out(folds=3, fold=fold) for fold in range(3)}) == 3
    assert len({held_out(seed=seed) for seed in range(4)}) > 1
