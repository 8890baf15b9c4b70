"""The one evaluation loop, on synthetic hearts."""

import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import dice as dice_dissimilarity

from calipers.cli import main
from calipers.core.dataset import DataLayout
from calipers.core.scores import dice
from calipers.evaluation.scoring import evaluate, held_out_cases
from calipers.images import read_image
from calipers.phantoms.left_ventricle import Heart, Scanner, beating_clip
from calipers.runtime.model import Model
from calipers.tasks.left_ventricle import TASK

HEADER = "image,label,patient,view,phase,spacing"


@pytest.fixture(scope="module")
def stills():
    return beating_clip(np.array([0, 0.4]), 20, Heart(), Scanner(shape=(240, 288), spacing_mm=0.7), 1)


@pytest.fixture
def hearts(tmp_path, stills):
    for name, frame, mask in zip(("full", "empty"), *stills, strict=True):
        cv2.imwrite(str(tmp_path / f"{name}.png"), frame)
        cv2.imwrite(str(tmp_path / f"{name}_gt.png"), mask)
    return tmp_path


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("seed", range(3))
def test_dice_agrees_with_scipy(seed):
    first, second = np.random.default_rng(seed).random((2, 500)) > 0.6
    assert dice(first, second) == pytest.approx(1 - dice_dissimilarity(first, second))


@pytest.mark.parametrize(
    ("splits", "scored", "words"),
    [
        (["train", "val", "test"], [1], "the 1 of 3 labelled cases that are marked val"),
        (["train", "", "test"], [2], "marked test"),
        (["train", "", ""], [0, 1, 2], "all 3"),
    ],
)
def test_which_cases_are_scored(splits, scored, words):
    cases, said = held_out_cases([{"label": "a", "split": split, "at": at} for at, split in enumerate(splits)])
    assert [case["at"] for case in cases] == scored
    assert words in said


def test_an_ef_is_judged_by_the_exam_rule(hearts):
    rows = [
        f"{name}.png,{name}_gt.png,{patient},{view},{phase},{spacing}"
        for patient, view, phases, spacings in [
            ("right", "4CH", ("ED", "ES"), (0.7, 0.7)),
            ("swapped", "4CH", ("ES", "ED"), (0.7, 0.7)),
            ("two scales", "4CH", ("ED", "ES"), (0.7, "")),
            ("no view", "", ("ED", "ES"), (0.7, 0.7)),
        ]
        for name, phase, spacing in zip(("full", "empty"), phases, spacings, strict=True)
    ]
    (hearts / "manifest.csv").write_text("\n".join([HEADER, *rows]))
    summary = evaluate(Model(TASK), hearts, hearts / "out")
    exams = {row["patient"]: (row["status"], bool(row["ef_percent"])) for row in read_rows(hearts / "out/exams.csv")}
    withheld = ("review", False)
    assert exams == {"right": ("ok", True), "swapped": withheld, "two scales": withheld, "no view": ("review", True)}
    assert (summary["exams"], summary["exams_without_ef"]) == (4, 2)


def test_a_task_that_declares_nothing_gets_dice_and_errors(hearts, stills):
    (hearts / "manifest.csv").write_text(f"{HEADER}\nfull.png,full_gt.png,a,,,0.7")
    model = Model(replace(TASK, scoring=None, data=DataLayout()))
    summary = evaluate(model, hearts, hearts / "out")
    image, truth = read_image(hearts / "full.png").with_spacing(0.7, "given"), stills[1][0]
    result, reference = model.measure(image), TASK.measure_mask(image, truth)
    expected = {
        f"{name}_dice": 1 - dice_dissimilarity((result.mask == value).ravel(), (truth == value).ravel())
        for name, value in TASK.labels.items()
    }
    expected["dice"] = np.mean(list(expected.values()))
    expected["length_mm_error"] = result.length_mm - reference.length_mm
    assert {name: summary[name] for name in expected} == pytest.approx(expected)
    assert "ef_percent_error" not in summary


def test_given_no_labels_it_says_so(tmp_path, stills, capsys):
    cv2.imwrite(str(tmp_path / "a.png"), stills[0][0])
    assert main(["evaluate", "left-ventricle", str(tmp_path), "--out", str(tmp_path / "out")]) == 2
    assert "no labelled images for left-ventricle" in capsys.readouterr().err
    assert main(["evaluate", "fetal-head", str(tmp_path), "--out", str(tmp_path / "out")]) == 0
    assert "Scored nothing, because no image has a label." in capsys.readouterr().out
    assert "dice_percent" not in json.loads((tmp_path / "out/fetal_head/summary.json").read_text())
