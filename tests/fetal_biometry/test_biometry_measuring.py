"""Routing, by the shipped models, on synthetic pictures whose sizes are known."""

import csv
import json

import numpy as np
import pydicom
import pytest
from monai.bundle import ConfigParser

import calipers
from calipers.bundles.weights import load_network
from calipers.cli import main
from calipers.core.annotation import Clicks
from calipers.images import Image, read_image, read_mask
from calipers.phantoms.fetal_biometry import exam_pictures
from calipers.runtime.model import Model
from calipers.samples import sample_folder
from calipers.tasks import get_task

TASK = get_task("fetal-biometry")
SAMPLES = sample_folder("fetal-biometry")
PICTURES = exam_pictures(196, seed=7)
STRUCTURES = [("hc_mm", "head_thalamic", "head", 1), ("ac_mm", "abdomen", "abdomen", 2), ("fl_mm", "femur", "femur", 3)]


@pytest.fixture(scope="module")
def model():
    return Model(TASK)


def rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_sample_export_gives_each_visit_s_sizes_weight_and_charts(tmp_path):
    assert main(["measure", TASK.name, str(SAMPLES), "--out", str(tmp_path), "--save", "mask,json,report,sr"]) == 0
    results = rows(tmp_path / "results.csv")
    assert [row["plane"] for row in results] == ["abdomen", "other", "head_thalamic", "femur"] * 2
    assert [row["status"] for row in results] == ["ok", "declined", "ok", "ok"] * 2
    for exam, answer in zip(rows(tmp_path / "exams.csv"), rows(SAMPLES / "answers.csv"), strict=True):
        assert (exam["status"], exam["exam"].endswith(answer.pop("exam"))) == ("ok", True)
        assert [float(exam[name]) for name in answer] == pytest.approx([*map(float, answer.values())], rel=0.025)
        assert "Estimated Weight" in str(pydicom.dcmread(tmp_path / exam["sr"]))
    assert read_mask(tmp_path / results[3]["mask"], read_image(results[3]["file"]), TASK.labels).max() == 3
    saved = json.loads(next(tmp_path.rglob("visit_1/IM0004.json")).read_text())
    assert saved["fl_centile"] == pytest.approx(62, abs=8)
    assert (tmp_path / "report.html").read_text().count("visits.</figcaption>") == 7


@pytest.mark.parametrize(("column", "plane", "kind", "label"), STRUCTURES)
def test_a_picture_gets_its_own_task_s_figure_and_its_mask_gives_that_again(model, column, plane, kind, label):
    picture, spacing_mm, size_mm = PICTURES[column]
    image = Image.from_array(picture, spacing_mm=spacing_mm)
    result, drawn = (found := model.measure(image)), TASK.measure_mask(image, found.mask)
    assert (result.status, result.plane, drawn.plane, result.mask.max()) == ("ok", plane, plane, label)
    assert getattr(result, column) == getattr(calipers.measure(f"fetal-{kind}", image), column)
    assert [getattr(each, column) for each in (result, drawn)] == pytest.approx([size_mm] * 2, rel=0.02)
    assert [name for name in PICTURES if getattr(result, name) is not None] == [column]


def test_a_clip_is_measured_on_a_frame_that_shows_its_structure(model):
    picture, spacing_mm, size_mm = PICTURES["ac_mm"]
    other = read_image(SAMPLES / "visit_1/IM0002.dcm").pixels[0]
    result = model.measure(Image.from_array([other, other, picture, other], spacing_mm=spacing_mm))
    assert (result.status, result.plane, result.frame) == ("review", "abdomen", 2)
    assert result.ac_mm == pytest.approx(size_mm, rel=0.02)


@pytest.mark.parametrize(
    "picture",
    [np.zeros((400, 560)), np.random.default_rng(0).integers(0, 256, (400, 560)), np.ones((1, 1))],
    ids=["black", "noise", "one pixel"],
)
def test_what_is_none_of_the_three_is_declined_as_other(model, picture):
    result = model.measure(Image.from_array(picture.astype(np.uint8)))
    assert (result.status, result.plane, result.mask) == ("declined", "other", None)


def test_a_person_s_plane_replaces_a_head_s_and_no_other():
    planes = [calipers.measure(TASK.name, PICTURES[name][0], plane="head_cerebellar").plane for name in PICTURES]
    assert planes == ["head_cerebellar", "abdomen", "femur"]
    with pytest.raises(calipers.CalipersError, match="one of head_thalamic"):
        calipers.measure(TASK.name, PICTURES["hc_mm"][0], plane="femur")


def test_a_click_says_which_structure_a_picture_shows(model):
    image = Image.from_array(PICTURES["ac_mm"][0])
    result, declined = model.measure(image), TASK.declined(image, "missed")
    clicks = Clicks(np.array([[280, 200, 0]]), np.zeros((0, 3), int), label=2)
    assert np.mean(TASK.annotation.refine(image, model, declined, clicks) == result.mask[0]) > 0.99


def test_a_mask_of_two_structures_is_for_review(model):
    image = Image.from_array(PICTURES["hc_mm"][0])
    mask = model.measure(image).mask.copy()
    mask[0, 5:9, 5:60] = 3
    assert "also labels the femur" in TASK.measure_mask(image, mask).reason


def test_the_chain_alone_under_plain_monai_names_the_plane():
    parser = ConfigParser(TASK.bundle().inference)
    data = parser.get_parsed_content("preprocessing")({"image": str(SAMPLES / "visit_1/IM0004.dcm")})
    data["pred"] = parser.get_parsed_content("inferer")(data["image"][None], load_network(TASK.bundle()))[0]
    assert parser.get_parsed_content("postprocessing")(data)["pred_plane"] == "femur"


@pytest.mark.parametrize("kind", ["head", "abdomen", "femur"])
def test_a_structure_s_own_task_declines_the_other_two(kind):
    measured = [calipers.measure(f"fetal-{kind}", picture).measured for picture, *_ in PICTURES.values()]
    assert measured == [kind == other for _, _, other, _ in STRUCTURES]
