"""What a recipe's items do, and resuming."""

import json
import math
import shutil
import sys

import pytest
import torch
from ignite.engine import Engine, Events

from calipers import CalipersError, measure
from calipers.bundles.bundle import Bundle, find_bundle, shipped_names
from calipers.bundles.weights import load_network
from calipers.training.recipes import read_recipe, train_bundle
from calipers.training.trainer import WeightAverage

QUICK = {"epochs": 2, "batch_size": 2, "saver#with_graphs": False, "train#dataset#second_look": False}
HEAD = find_bundle("fetal_head")


class Spy:
    """A handler that notes what `read` finds in the engine at each event."""

    def __init__(self, event, read):
        self.event, self.read, self.seen = event, read, []

    def attach(self, engine):
        engine.add_event_handler(self.event, lambda: self.seen.append(self.read(engine)))


def learning_rates():
    return Spy(Events.ITERATION_STARTED, lambda engine: engine.optimizer.param_groups[0]["lr"])


def train(data, out, settings):
    return train_bundle(HEAD, data, out, overrides=QUICK | settings)


@pytest.mark.parametrize("name", shipped_names())
def test_every_key_of_every_recipe_is_read_and_both_configs_have_one_network(name):
    bundle = find_bundle(name)
    recipes = [path.stem[6:].replace("_", "-") for path in bundle.folder.glob("configs/train_*.json")]
    for recipe in ("scratch", *recipes):
        assert read_recipe(bundle, recipe)["network_def"] == bundle.network_def


@pytest.mark.parametrize(
    "key",
    [
        *("epohcs", "train#datset", "train#datset#size", "train#dataset#phantom", "validate#handler", "loss#sigmod"),
        *("optimizer#rate", "network_options#widht", "train#trainer#amp", "saver#weight_bit", "epochs#more"),
    ],
)
def test_a_key_that_nothing_reads_is_an_error(key, heads, tmp_path):
    with pytest.raises(CalipersError, match=key.split("#")[-1]):
        train(heads, tmp_path / "out", {key: 1})
    assert not (tmp_path / "out").exists()


def test_a_key_in_a_recipe_s_file_or_one_that_a_setting_cut_off_is_an_error(tmp_path):
    with pytest.raises(CalipersError, match="learning_rate"):
        read_recipe(HEAD, "fine-tune", {"optimizer#lr": 0.1, "learning_rate": 0.2})
    folder = shutil.copytree(HEAD.folder, tmp_path / "copy")
    (folder / "configs/train_mine.json").write_text('{"epoch": 3}')
    with pytest.raises(CalipersError, match=r"train_mine\.json.*'epoch'"):
        read_recipe(Bundle.read(folder), "mine")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"epochs": 0}, "epochs"),
        ({"epochs": "many"}, "epochs"),
        ({"minutes": 0}, "minutes"),
        ({"batch_size": 0}, "batch size"),
        ({"device": "abacus"}, "no device"),
        ({"loss": {"_target_": "DiceLos"}}, "DiceLos"),
        ({"saver#inference_changes": {"pipeline#stesp": 1}}, "stesp"),
        ({"network_def": {**HEAD.network_def, "dropout": 0.5}}, "network_options"),
        ({"saver": {"_target_": "StatsHandler", "name": "@output_dir"}}, "no BundleSaver"),
        ({"learning_rate": 1e30, "optimizer#_target_": "torch.optim.SGD"}, "diverged"),
    ],
)
def test_a_setting_that_cannot_work_is_named(settings, words, heads, tmp_path):
    with pytest.raises(CalipersError, match=words):
        train(heads, tmp_path, settings)
    assert not (tmp_path / "models").exists()


def test_the_rate_warms_up_and_follows_a_cosine(heads, tmp_path):
    rates = learning_rates()
    train(heads, tmp_path, {"optimizer#lr": 0.001, "train#handlers": [rates]})
    cosine = [0.505 + 0.495 * math.cos(math.pi * step / 4) for step in (1, 2, 3)]
    assert rates.seen == pytest.approx([0.001 * share for share in (0.02, *cosine)])


def test_the_loss_optimizer_and_schedule_can_be_replaced(heads, tmp_path):
    rates, losses = learning_rates(), Spy(Events.EPOCH_COMPLETED, lambda engine: engine.state.metrics["loss"])
    settings = {
        "loss": "$lambda logits, target: logits.mean() * 0 + 7",
        "optimizer": {"_target_": "torch.optim.SGD", "params": "$@network.parameters()", "lr": 0.5},
        "lr_scheduler": {"_target_": "torch.optim.lr_scheduler.StepLR", "optimizer": "@optimizer", "step_size": 1},
        "schedule#epoch_level": True,
        "train#handlers": [rates, losses],
    }
    train(heads, tmp_path, settings)
    assert (rates.seen, losses.seen) == (pytest.approx([0.5, 0.5, 0.05, 0.05]), [7, 7])
    tuned, shipped = (load_network(bundle).outline.head.weight for bundle in (Bundle.read(tmp_path), HEAD))
    assert torch.equal(tuned, shipped)  # that loss has no gradient, and plain SGD no decay


def test_what_is_kept_is_the_running_average(heads, tmp_path):
    biases = Spy(Events.ITERATION_COMPLETED, lambda engine: engine.network.outline.head.bias.item())
    train(heads, tmp_path, {"learning_rate": 0.01, "average#decay": 0.2, "train#handlers": [biases]})
    expected = biases.seen[0]
    for bias, decay in zip(biases.seen[1:], (1 / 11, 2 / 12, 0.2), strict=True):
        expected = decay * expected + (1 - decay) * bias
    kept = load_network(Bundle.read(tmp_path)).outline.head.bias.item()
    assert kept == pytest.approx(expected, abs=1e-6) != biases.seen[-1]


def test_a_slow_average_lags_as_far_as_one_that_is_updated_at_every_step():
    network = torch.nn.Linear(1, 1)
    engine = Engine(lambda engine, step: torch.nn.init.constant_(network.bias, step))
    engine.network, average = network, WeightAverage(network, 0.99)
    average.attach(engine)
    engine.run(range(2001))
    assert 2000 - average.module.bias.item() == pytest.approx(0.99 / (1 - 0.99), rel=0.02)


def test_validation_runs_at_its_interval_and_at_both_ends(heads, tmp_path):
    scores = Spy(Events.COMPLETED, lambda engine: (engine.state.epoch, engine.state.metrics["val_mean_dice"]))
    report = train(heads, tmp_path, {"epochs": 3, "val_interval": 2, "validate#handlers": [scores]})
    assert [epoch for epoch, _ in scores.seen] == [0, 2, 3]
    assert (report["score_before"], report["score_after"]) == (scores.seen[0][1], scores.seen[-1][1])


def test_a_trained_bundle_describes_itself(necks, tmp_path):
    base = find_bundle("carotid_wall_dcaw")
    settings = {"network_def#width": 2, "workers": 0, "batch_size": 4, "epochs": 1, "saver#with_graphs": False}
    train_bundle(base, necks, tmp_path / "mine", "paper", settings)
    metadata, recipe = (
        json.loads((tmp_path / f"mine/configs/{stem}.json").read_text()) for stem in ("metadata", "train")
    )
    assert "Trained afresh by the method of carotid_wall_dcaw, on 2 labelled cases" in metadata["description"]
    assert not any(words in json.dumps(metadata).lower() for words in ("simulat", "seven times"))
    assert recipe["network_def"] == Bundle.read(tmp_path / "mine").network_def
    assert recipe["network_def"]["width"] == 2


def test_a_keypoint_bundle_of_another_size_measures_and_trains_on_at_that_size(hearts, tmp_path):
    options = {"side": 64, "width": 0.0625, "dense_channels": 8}
    settings = {"network_options": options, "epochs": 1, "saver#initialise": None}
    train_bundle(find_bundle("left_ventricle_fcn_keypoints"), hearts, tmp_path, "paper", settings)
    trained = Bundle.read(tmp_path)
    assert trained.inference["inferer"]["side"] == 64
    assert measure("left-ventricle", hearts / "patient0_a.png", model=tmp_path).status in ("review", "declined")
    assert read_recipe(trained, "fine-tune").get_parsed_content("train#dataset#wide_side") == 64


def test_a_bundle_s_own_code_is_used_and_passed_on(heads, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder = shutil.copytree(HEAD.folder, tmp_path / "copy")
    (folder / "scripts/losses").mkdir(parents=True)
    code = "def seven():\n    return lambda logits, target: logits.mean() * 0 + 7\n"
    (folder / "scripts/losses/mine.py").write_text(code)
    losses = Spy(Events.EPOCH_COMPLETED, lambda engine: engine.state.metrics["loss"])
    settings = QUICK | {"loss": {"_target_": "scripts.losses.mine.seven"}, "train#handlers": [losses]}
    try:
        train_bundle(Bundle.read(folder), heads, tmp_path / "new", overrides=settings)
    finally:
        for name in ("scripts", "scripts.losses", "scripts.losses.mine"):
            sys.modules.pop(name, None)
    assert losses.seen == [7, 7]
    assert [path.read_text() for path in (tmp_path / "new/scripts").rglob("*.*")] == [code]


def interrupted(heads, out, settings):
    """Stop a run of four epochs in its third. Returns the rates of its steps."""

    def stop(engine):
        raise KeyboardInterrupt

    rates = learning_rates()
    handlers = [rates, Spy(Events.EPOCH_STARTED(once=3), stop)]
    with pytest.raises(KeyboardInterrupt):
        train(heads, out, {**settings, "epochs": 4, "saver#checkpoint_seconds": 0, "train#handlers": handlers})
    return rates.seen


def test_an_interrupted_run_resumes_on_its_schedule(heads, tmp_path):
    before, after = interrupted(heads, tmp_path, {}), learning_rates()
    constant = {"_target_": "torch.optim.lr_scheduler.ConstantLR", "optimizer": "@optimizer"}
    for other in ({"val_fraction": 0}, {"learning_rate": 0.1}, {"lr_scheduler": constant}):
        with pytest.raises(CalipersError, match="other data or settings"):
            train(heads, tmp_path, {"epochs": 4, **other})
    report = train(heads, tmp_path, {"epochs": 4, "train#handlers": [after]})
    cosine = [0.0002 * (0.505 + 0.495 * math.cos(math.pi * step / 8)) for step in range(1, 8)]
    assert (before[1:], after.seen) == (pytest.approx(cosine[:3]), pytest.approx(cosine[3:]))
    assert (report["epochs"], report["steps"], report["score_before"] > 0.9) == (4, 8, True)
    assert not (tmp_path / "checkpoint.pt").exists()


def test_a_checkpoint_of_version_0_2_resumes_with_its_average(heads, tmp_path):
    interrupted(heads, tmp_path, {})
    content = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    del content["lr_scheduler"], content["settings"]
    for group in content["optimizer"]["param_groups"]:
        del group["initial_lr"]
    content["averaged"]["outline.head.bias"] += 1000
    torch.save(content, tmp_path / "checkpoint.pt")
    assert train(heads, tmp_path, {"epochs": 3})["steps"] == 6
    added = load_network(Bundle.read(tmp_path)).outline.head.bias - load_network(HEAD).outline.head.bias
    assert added.item() == pytest.approx(1000 * 4 / 14 * 5 / 15, abs=0.1)
