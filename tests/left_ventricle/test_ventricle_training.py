import json

import cv2
import numpy as np
import pytest
import torch

import calipers
from calipers.cli import main
from calipers.errors import CalipersError
from calipers.networks.fcn_keypoints import FCN8s, KeypointRegressor
from calipers.networks.ventricle import peak_positions
from calipers.phantoms.left_ventricle import Heart, Scanner, beating_clip
from calipers.tasks.cases import cases_for
from calipers.tasks.left_ventricle.cases import read_case
from calipers.training.augment import pixel_grid
from calipers.training.left_ventricle.examples import VentricleExamples
from calipers.training.left_ventricle.hiding import share_of_border
from calipers.training.left_ventricle.objectives import PartialLabelLoss
from calipers.transforms.ventricle_keypoints import close_window, keypoints_from_mask

SCANNER = Scanner(shape=(240, 288), spacing_mm=0.7)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three synthetic patients under CAMUS's names, with its split lists and a table of pixel sizes."""
    folder = tmp_path_factory.mktemp("hearts")
    sizes = ["file,pixel_size_mm"]
    for number in (1, 2, 3):
        for view, heart in (
            ("4CH", Heart(radius_mm=20 + 2 * number)),
            ("2CH", Heart(tilt_rad=0.2, four_chamber=False)),
        ):
            frames, masks = beating_clip(np.array([0, 0.4]), 20 * number, heart, SCANNER, number)
            for phase, frame, mask in zip(("ED", "ES"), frames, masks, strict=True):
                name = f"patient{number:04}_{view}_{phase}"
                cv2.imwrite(str(folder / f"{name}.png"), frame)
                cv2.imwrite(str(folder / f"{name}_gt.png"), mask)
                sizes.append(f"{name}.png,0.7")
    (folder / "spacing.csv").write_text("\n".join(sizes))
    (folder / "database_split").mkdir()
    (folder / "database_split" / "subgroup_validation.txt").write_text("patient0003\n")
    return folder


def test_camus_names_and_split_lists_are_read(folder):
    found = [
        (case["patient"], case["view"], case["phase"])
        for case in cases_for("left-ventricle", folder)
        if case["split"] == "val"
    ]
    assert found == [("patient0003", view, phase) for view in ("2CH", "4CH") for phase in ("ED", "ES")]


def test_a_manifest_as_a_spreadsheet_saves_it(folder, tmp_path):
    image, label = (folder / f"patient0001_4CH_ED{end}.png" for end in ("", "_gt"))
    (tmp_path / "manifest.csv").write_text(
        f"Hearts\nPatient;Image;Mask;View;Spacing (mm)\n\nA;{image};{label};a4c;0,7\n"
    )
    (case,) = cases_for("left-ventricle", tmp_path)
    assert (case["view"], read_case(case)[0].calibration.spacing_mm) == ("4CH", (0.7, 0.7))


def test_unknown_labels_are_refused(tmp_path):
    for name in ("a.png", "a_mask.png"):
        cv2.imwrite(str(tmp_path / name), np.eye(8, dtype=np.uint8) * 7)
    with pytest.raises(CalipersError, match="the value 7"):
        read_case(cases_for("left-ventricle", tmp_path)[0])


@pytest.fixture(scope="module")
def examples(folder):
    return VentricleExamples(cases_for("left-ventricle", folder), 192, (224, 160), synthetic=4)


@pytest.mark.parametrize("view", ["wide", "close"])
def test_keypoints_follow_their_masks_through_augmentation(examples, view):
    torch.manual_seed(0)
    batch = examples.batch(torch.arange(12), True)
    hearts = 4 if view == "wide" else 12
    assert batch[f"{view}_drawn"][:, 0].tolist() == [1] * (hearts + 1) + [0] * (2 if view == "wide" else 1)
    errors_px = []
    for labels, keypoints in zip(
        batch[f"{view}_labels"][:hearts].numpy(), batch[f"{view}_keypoints"].numpy(), strict=False
    ):
        mask = np.concatenate([1 - labels.sum(0, keepdims=True), labels]).argmax(0)
        errors_px.append(np.abs(2 * keypoints_from_mask(mask) + 0.5 - keypoints)[1:].max())
    assert np.percentile(errors_px, 80) < 3


def test_training_and_inference_see_the_same_close_view(examples):
    _, (mask,) = read_case(examples.data[0])
    view = close_window(keypoints_from_mask(mask), (0.7, 0.7), (224, 160)).resized((112, 80))
    trained_on = examples.batch(torch.tensor([0]), False)["close_labels"][0, 0].numpy()
    assert np.abs(view.sample(np.float32(mask == 1)) - trained_on).mean() < 0.004


def test_labels_that_were_not_drawn_are_not_taught_as_absent():
    labels, logits = torch.zeros(1, 3, 8, 8), torch.zeros(1, 4, 8, 8)
    labels[0, 0, :4], logits[0, 1, :4], logits[0, 2, 4:] = 1, 20, 20
    assert PartialLabelLoss()(logits, labels, torch.tensor([[1.0, 0, 0]])) < 1e-3
    assert PartialLabelLoss()(logits, labels, torch.ones(1, 3)) > 1


def test_the_phases_of_a_view_come_in_pairs(examples):
    torch.manual_seed(0)
    batch = examples.batch(torch.tensor([0, 3, 4, 5]), True)
    assert [(case["view"], case["phase"]) for case in examples.data[:4:3]] == [("2CH", "ED"), ("4CH", "ES")]
    assert batch["paired"].tolist() == [True, True]
    views = batch["findings"][:4, 0]
    assert ((views == torch.tensor([0, 1, 0, 1])) | views.isnan()).all()


def test_phantoms_alone_do_not_teach_the_views(folder):
    cases = [{**case, "view": ""} for case in cases_for("left-ventricle", folder)[:2]]
    findings = VentricleExamples(cases, 64, (64, 64), synthetic=2).batch(torch.arange(2), True)["findings"]
    assert findings[:, 0].isnan().all()
    assert findings[:3, 1:].isfinite().all()


def test_an_empty_label_teaches_that_there_is_no_heart(folder, tmp_path):
    heart = cases_for("left-ventricle", folder)[0]
    cv2.imwrite(str(tmp_path / "empty.png"), np.zeros(SCANNER.shape, np.uint8))
    examples = VentricleExamples([heart, {**heart, "label": str(tmp_path / "empty.png")}], 64, (64, 64))
    assert examples.batch(torch.arange(len(examples)), True)["close_drawn"][:, 0].tolist() == [1, 0]


@pytest.mark.parametrize(("beyond", "share"), [(0, 1 / 2), (0.5, 1 / 3), (1.1, 0)])
def test_the_share_of_a_circle_that_an_edge_hides(beyond, share):
    x, y = pixel_grid(100, 100, torch.device("cpu"))
    disc = (x**2 + y**2 < 40**2).float()
    assert share_of_border((y > 40 * beyond).float(), disc).item() == pytest.approx(share, abs=0.015)


def test_a_second_peak_does_not_move_a_keypoint():
    rows, columns = torch.meshgrid(torch.arange(30.0), torch.arange(20.0), indexing="ij")
    first, second = (-((columns - x) ** 2 + (rows - y) ** 2) / 2 for x, y in ((5.25, 8.5), (15, 25)))
    peak = peak_positions(torch.maximum(first, second - 0.5)[None, None])[0, 0]
    assert peak.tolist() == pytest.approx([5.75 * 4 - 0.5, 9 * 4 - 0.5], abs=0.1)


def test_the_papers_networks_have_its_layers():
    with torch.device("meta"):
        fcn, regressor = FCN8s(), KeypointRegressor()
    # VGG16's thirteen convolutions, less two of its three colour channels.
    assert sum(weights.numel() for weights in fcn.blocks.parameters()) == 14_714_688 - 2 * 64 * 9
    kinds = [type(layer) for layer in regressor.modules()]
    assert (kinds.count(torch.nn.Conv2d), kinds.count(torch.nn.Linear)) == (8, 2)


def test_slicing_vgg16_keeps_the_strongest_filters():
    layers = [layer for layer in FCN8s(width=1 / 16, dense_channels=4).blocks.modules() if hasattr(layer, "bias")]
    weights = {
        f"features.{at}.{name}": tensor
        for at, layer in enumerate(layers)
        for name, tensor in layer.state_dict().items()
    }
    weights["features.0.weight"] = torch.tensor([1.0, 4, 2, 3]).view(4, 1, 1, 1).expand(4, 3, 3, 3)
    narrow = FCN8s(width=1 / 32, dense_channels=4)
    narrow.load_vgg16(weights)
    assert narrow.blocks[0][0].weight[:, 0, 0, 0].tolist() == [12, 9]


@pytest.mark.parametrize("model", ["left_ventricle", "left_ventricle_fcn_keypoints"])
def test_fine_tuning_gives_a_bundle_that_measures(folder, tmp_path, model):
    options = ["--model", model, "--epochs", "1", "--device", "cpu", "--set", "train#dataset#synthetic=2"]
    assert main(["train", "left-ventricle", str(folder), "--out", str(tmp_path / "tuned"), *options]) == 0
    report = json.loads((tmp_path / "tuned" / "docs" / "training.json").read_text())
    assert (report["train_cases"], report["held_out_cases"]) == (8, 4)
    assert report["score_after"] > 0.9
    result = calipers.measure(
        "left-ventricle", folder / "patient0002_4CH_ED.png", spacing_mm=0.7, model=tmp_path / "tuned"
    )
    assert result.volume_ml == pytest.approx(Heart().volume_ml, rel=0.12)
    assert result.view == ("4CH" if model == "left_ventricle" else None)


def test_evaluation_scores_the_held_out_patient(folder, tmp_path):
    assert main(["evaluate", "left-ventricle", str(folder), "--out", str(tmp_path)]) == 0
    summary = json.loads((tmp_path / "left_ventricle" / "summary.json").read_text())
    assert (summary["cases"], summary["exams"]) == (4, 1)
    assert min(summary["dice_ed"], summary["dice_es"]) > 0.96
    assert summary["ef_abs_error"] < 3
    assert summary["hausdorff_mm_ed"] < 3
    assert (tmp_path / "left_ventricle" / "bland_altman.png").is_file()
