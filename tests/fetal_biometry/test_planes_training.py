"""Training and scoring the plane classifier, and teaching it as another bundle's part."""

import csv

import cv2
import numpy as np
import pytest

import calipers
from calipers.cli import main
from calipers.phantoms.fetal_abdomen import random_abdomen
from calipers.phantoms.fetal_femur import random_femur
from calipers.phantoms.fetal_head import random_head
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_biometry.cases import read_case
from calipers.training.recipes import train_bundle

TASK = get_task("fetal-biometry")
DRAW = {"Head thalamic": random_head, "abdomen": random_abdomen, "femur": random_femur}


@pytest.fixture(scope="module")
def sorted_pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planes")
    for plane, draw in DRAW.items():
        (folder / plane).mkdir()
        for seed in range(2):
            cv2.imwrite(str(folder / plane / f"{plane[0]}{seed}.png"), draw(seed, 200, 280)[0])
    return folder


def test_planes_are_read_from_folders_a_table_or_masks(sorted_pictures, tmp_path):
    expected = ["abdomen"] * 2 + ["femur"] * 2 + ["head_thalamic"] * 2
    assert sorted(case["label"] for case in cases_for(TASK.name, sorted_pictures)) == expected
    for name, value in (("a", 3), ("b", 0)):
        cv2.imwrite(str(tmp_path / f"{name}.png"), random_femur(0, 200, 280)[0])
        cv2.imwrite(
            str(tmp_path / f"{name}_mask.png"), np.pad(np.full((4, 80), value, np.uint8), ((98, 98), (100, 100)))
        )
    assert [read_case(case)[1] for case in cases_for(TASK.name, tmp_path)] == ["femur", "other"]
    (tmp_path / "list.csv").write_text("image,plane,patient\na.png,Femur,1\nb.png,humerus,1\n")
    with pytest.raises(calipers.CalipersError, match="line 3: the plane must be one of"):
        cases_for(TASK.name, tmp_path / "list.csv")


def test_evaluation_counts_a_picture_that_is_named_otherwise(sorted_pictures, tmp_path):
    lines = [f"{sorted_pictures}/femur/f0.png,femur,1", f"{sorted_pictures}/abdomen/a0.png,thorax,2"]
    (tmp_path / "list.csv").write_text("\n".join(["image,plane,patient", *lines]))
    assert main(["evaluate", TASK.name, str(tmp_path / "list.csv"), "--out", str(tmp_path)]) == 0
    with (tmp_path / "comparison.csv").open() as file:
        assert float(next(csv.DictReader(file))["kind_accuracy_percent"]) == 50
    with (tmp_path / "fetal_planes/confusion.csv").open() as file:
        assert [(row["reference_plane"], row["abdomen"]) for row in csv.DictReader(file)] == [
            ("femur", "0"),
            ("other", "1"),
        ]


def test_fine_tuning_learns_a_user_s_name_for_a_plane_and_still_routes(sorted_pictures, tmp_path):
    renamed = {"head_thalamic": "head_ventricular"}
    cases = [
        {**case, "label": renamed.get(case["label"], case["label"])} for case in cases_for(TASK.name, sorted_pictures)
    ]
    settings = {"val_fraction": 0, "learning_rate": 0.003, "train#dataset#phantoms": 0}
    train_bundle(TASK.bundle(), cases, tmp_path / "mine", overrides=settings, epochs=30)
    planes = [
        calipers.measure(TASK.name, draw(9, 200, 280)[0], model=tmp_path / "mine").plane for draw in DRAW.values()
    ]
    assert planes == ["head_ventricular", "abdomen", "femur"]


def test_rejected_pictures_are_declined_after_fine_tuning_and_accepted_ones_are_not(tmp_path):
    def picture(seed, rejected):
        return (
            cv2.rotate(cv2.medianBlur(random_head(seed, 200, 280)[0], 5), 0)
            if rejected
            else random_head(seed, 200, 280)[0]
        )

    (data := tmp_path / "data").mkdir()
    for seed in range(8):
        rejected = seed % 2 == 1
        cv2.imwrite(str(data / f"{seed}.png"), picture(seed, rejected))
        mask = np.zeros((280, 200), np.uint8) if rejected else random_head(seed, 200, 280)[1].mask(200, 280)
        cv2.imwrite(str(data / f"{seed}_mask.png"), mask)
    assert calipers.measure("fetal-head", picture(3, True)).measured
    head = get_task("fetal-head")
    train_bundle(head.bundle(), data, tmp_path / "mine", overrides={"val_fraction": 0}, epochs=1)
    moved = (tmp_path / "mine").rename(tmp_path / "moved")
    assert head.bundle(moved).parts["planes"].folder == moved / "parts/planes"
    measured = [calipers.measure(head.name, picture(seed, seed % 2), model=moved).measured for seed in range(8)]
    assert measured == [True, False] * 4
    assert sum(calipers.measure(head.name, picture(seed, False), model=moved).measured for seed in range(20, 32)) >= 9
