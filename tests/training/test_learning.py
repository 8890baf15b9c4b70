"""Fine-tuning learns, on synthetic data: from a network that outlines nothing, the held-out patient's Dice rises."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from monai.losses import DiceCELoss

import calipers
from calipers.bundles.bundle import Bundle, find_bundle
from calipers.bundles.weights import load_network, save_weights
from calipers.cli import main
from calipers.phantoms.fetal_head import random_head
from calipers.tasks.cases import cases_for
from calipers.training.left_ventricle.objectives import TwoLooksObjective
from calipers.training.recipes import read_recipe, train_bundle

LAST_LAYERS = {
    "fetal_head": "outline.head",
    "left_ventricle": "outliner.segmenter.head",
    "carotid_wall_dcaw": "segmenter.heads.0",
}
SMALL = {
    "fetal_head": {"train#dataset#second_look": False, "epochs": 12},
    "left_ventricle": {"train#dataset#synthetic": 0, "epochs": 16},
    "carotid_wall_dcaw": {"train#dataset#simulated_share": 0, "train#dataset#locator_share": 0, "epochs": 4},
}


def forgetful_copy(name, folder):
    """The bundle with its segmenter's last layer wiped."""
    bundle = Bundle.read(shutil.copytree(find_bundle(name).folder, folder))
    network = load_network(bundle)
    for parameter in network.get_submodule(LAST_LAYERS[name]).parameters():
        torch.nn.init.zeros_(parameter)
    save_weights(network.state_dict(), bundle.weights_path)
    return Bundle.read(folder)


@pytest.mark.parametrize("loss", ["own", "stock"])
@pytest.mark.parametrize("name", LAST_LAYERS)
def test_the_score_rises_from_a_poor_start(name, loss, data_of, tmp_path):
    start = forgetful_copy(name, tmp_path / "start")
    settings = {**SMALL[name], "batch_size": 4, "learning_rate": 0.002, "saver#with_graphs": False}
    if loss == "stock":
        activation = "softmax" if name == "left_ventricle" else "sigmoid"
        settings["loss"] = {"_target_": "DiceCELoss", activation: True}
    report = train_bundle(start, data_of[start.task], tmp_path / "tuned", overrides=settings)
    assert report["score_before"] < 0.1
    assert report["score_after"] > 0.85


@pytest.fixture
def stock_bundle(tmp_path):
    """Its recipe is all MONAI's own, but for the cases and `BundleSaver`."""
    folder = forgetful_copy("fetal_head", tmp_path / "start").folder
    shutil.copy(Path(__file__).with_name("stock_train.json"), folder / "configs/train.json")
    (folder / "configs/train_fine_tune.json").write_text('{"fine_tune": true}')
    return Bundle.read(folder)


def test_a_recipe_of_stock_pieces_learns_under_the_command(stock_bundle, heads, tmp_path):
    options = ["--model", str(stock_bundle.folder), "--epochs", "8", "--set", "optimizer#lr=0.0005"]
    assert main(["train", "fetal-head", str(heads), "--out", str(tmp_path / "tuned"), *options]) == 0
    report = json.loads((tmp_path / "tuned/docs/training.json").read_text())
    assert report["score_after"] > report["score_before"] + 0.3
    picture, truth = random_head(50, 200, 280)
    result = calipers.measure("fetal-head", picture, model=tmp_path / "tuned")
    assert result.hc_px == pytest.approx(truth.perimeter, rel=0.1)


def test_a_recipe_of_stock_pieces_takes_the_server_s_cases_limits_and_callback(stock_bundle, heads, tmp_path):
    cases = [{**case, "patient": f"$1/0 #{index}"} for index, case in enumerate(cases_for("fetal-head", heads))]
    shares = []
    report = train_bundle(stock_bundle, cases, tmp_path / "#1", epochs=999, minutes=0.01, on_progress=shares.append)
    assert 1 < report["epochs"] < 999
    assert (shares[0], shares[-1], len(shares)) == (1 / 999, 1, report["epochs"])
    assert Bundle.read(tmp_path / "#1").weights_sha256 != stock_bundle.weights_sha256


def objective_and_batch(name, data_of, tmp_path, settings):
    bundle = find_bundle(name)
    recipe = read_recipe(bundle, "fine-tune", {"output_dir": str(tmp_path), **settings}, data_of[bundle.task])
    objective, examples = (recipe.get_parsed_content(f"train#{item}") for item in ("objective", "dataset"))
    return objective.eval(), examples.batch(torch.arange(2), True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("fetal_head_fusion_unetpp", {"sigmoid": True}),
        ("fetal_head_dual_branch", {"sigmoid": True}),
        ("left_ventricle", {"softmax": True, "to_onehot_y": True}),
        ("left_ventricle_fcn_keypoints", {"softmax": True}),
    ],
)
def test_a_stock_loss_is_what_the_other_objectives_add(name, options, data_of, tmp_path):
    settings = {"loss": {"_target_": "DiceLoss", **options}}
    if "ventricle" in name:
        settings["train#dataset#synthetic"] = 2
    objective, batch = objective_and_batch(name, data_of, tmp_path, settings)
    losses = []
    objective.loss.register_forward_hook(lambda module, inputs, loss: losses.append(loss.item()))
    with torch.no_grad():
        total = objective(batch).item()
    assert 0 < min(losses) <= sum(losses) / len(losses) <= total + 1e-6
    assert min(losses) < 0.5  # the shipped weights meet the target, so the channels are the right ones


def test_a_stock_loss_is_not_told_that_an_undrawn_label_is_absent():
    objective = TwoLooksObjective(None, DiceCELoss(softmax=True, smooth_nr=1e-3, smooth_dr=1e-3))
    labels, logits = torch.zeros(1, 3, 8, 8), torch.zeros(1, 4, 8, 8)
    labels[0, 0, :4], logits[0, 1, :4], logits[0, 2, 4:] = 1, 20, 20
    assert objective._label_loss(logits, labels, torch.tensor([[1.0, 0, 0]])) < 1e-3
    assert objective._label_loss(logits, labels, torch.ones(1, 3)) > 1


def test_a_stock_loss_gives_unlabelled_pixels_no_gradient(data_of, tmp_path):
    settings = {"loss": {"_target_": "DiceCELoss", "sigmoid": True}, "train#dataset#locator_share": 0}
    objective, batch = objective_and_batch("carotid_wall_dcaw", data_of, tmp_path / "out", settings)
    logits = []
    objective.network.segmenter.heads[0].register_forward_hook(lambda module, inputs, output: logits.append(output))
    (gradient,) = torch.autograd.grad(objective(batch), logits)
    unknown = batch["known"] < 0.5
    assert unknown.any() and not gradient[unknown].any()
    assert gradient[~unknown].any()
