"""The shipped models on public data that they were not trained on."""

import csv

import numpy as np
import pytest

import calipers
from calipers.core.scores import summarise
from calipers.datasets.manifest import files_of_split
from calipers.evaluation.scoring import score_case
from calipers.images import find_inputs
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_head.cases import read_case
from calipers.transforms.ellipse import Ellipse

TASK = get_task("fetal-head")


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_reference_ellipses_reproduce_hc18_s_table(real_data):
    table = read_rows(real_data / "hc18/val/training_set_pixel_size_and_HC.csv")
    published = {row["filename"]: float(row["head circumference (mm)"]) for row in table}
    for case in cases_for("fetal-head", real_data / "hc18/val")[::6]:
        image, ellipse = read_case(case)
        assert ellipse.scaled(case["spacing_mm"]).perimeter == pytest.approx(published[image.path.name], abs=0.15)


@pytest.mark.parametrize(
    ("name", "every", "dice", "error_mm"),
    [(TASK.bundles[0], 1, 97.9, 1.9), *((name, 5, 97.0, 2.8) for name in TASK.bundles[1:])],
)
def test_accuracy_on_hc18(real_data, name, every, dice, error_mm):
    model = Model(TASK, TASK.bundle(name))
    summary = summarise(
        [score_case(model, case).scores for case in cases_for("fetal-head", real_data / "hc18/val")[::every]],
        TASK.scoring.averaged,
    )
    assert summary["dice_percent"] > dice
    assert summary["hc_abs_error_mm"] < error_mm
    assert summary["declined"] <= 1
    assert summary["review"] <= 0.13 * summary["cases"]


def test_another_hospital_s_heads_agree_with_their_landmarks(real_data):
    ratios, statuses = [], []
    for row in read_rows(real_data / "barcelona/heads.csv"):
        result = calipers.measure("fetal-head", real_data / "barcelona" / row["image"])
        axes = [
            np.hypot(*(float(row[f"{d}_1_{c}"]) - float(row[f"{d}_2_{c}"]) for c in "xy")) / 2 for d in ("ofd", "bpd")
        ]
        ratios.append((result.hc_px or 0) / Ellipse(0, 0, *axes, 0).perimeter)
        statuses.append(result.status)
    missed = np.abs(ratios / np.median(ratios) - 1) > 0.05
    assert missed.sum() <= 3
    assert "ok" not in np.array(statuses)[missed]
    assert "declined" not in statuses
    assert statuses.count("review") <= 0.1 * len(statuses)


def test_other_planes_are_not_passed(real_data):
    paths = files_of_split(real_data / "barcelona/not_heads.csv", "val")
    statuses = [calipers.measure("fetal-head", path).status for path in paths]
    assert statuses.count("ok") <= 0.02 * len(paths)
    assert statuses.count("declined") >= 0.9 * len(paths)


def test_other_scanners_files_without_a_head_are_not_passed(real_data):
    assert [
        path.name for path in find_inputs(real_data / "dicom") if calipers.measure("fetal-head", path).status == "ok"
    ] == []
