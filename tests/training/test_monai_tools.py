"""MONAI's own tools and handlers, on the bundles' training configs."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import torch
from ignite.engine import Events
from monai.bundle import create_workflow, load
from monai.engines import SupervisedTrainer
from monai.fl.client import MonaiAlgo
from monai.fl.utils.exchange_object import ExchangeObject

from calipers.bundles.bundle import SHIPPED_FOLDER, find_bundle, shipped_names
from calipers.bundles.weights import load_network
from calipers.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:.*(parsing|provisioned)")
every_bundle = pytest.mark.parametrize("name", shipped_names())

RECIPE = ["configs/train.json", "configs/train_fine_tune.json"]
SMALL = {
    "fetal-head": {"train#dataset#phantoms": 0},
    "fetal-abdomen": {"train#dataset#phantoms": 0},
    "fetal-biometry": {"train#dataset#phantoms": 0},
    "fetal-femur": {"train#dataset#phantoms": 0},
    "left-ventricle": {"train#dataset#synthetic": 0},
    "carotid-wall": {"train#dataset#locator_share": 0},
}


@every_bundle
def test_load_gives_the_trained_network_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loaded, ours = load(name, bundle_dir=SHIPPED_FOLDER), load_network(find_bundle(name))
    assert type(loaded) is type(ours)
    assert all(torch.equal(loaded.state_dict()[key].cpu(), tensor) for key, tensor in ours.state_dict().items())
    assert list(tmp_path.iterdir()) == []


@every_bundle
def test_the_training_workflow_has_monai_s_properties(name, data_of, tmp_path):
    bundle = find_bundle(name)
    paths = {"bundle_root": str(bundle.folder), "dataset_dir": str(data_of[bundle.task])}
    settings = {"output_dir": str(tmp_path / "out"), **SMALL[bundle.task]}
    workflow = create_workflow(config_file=str(bundle.folder / RECIPE[0]), workflow_type="train", **paths, **settings)
    assert workflow.check_properties() == []
    assert isinstance(workflow.trainer, SupervisedTrainer)
    assert workflow.trainer.network is workflow.network_def


@pytest.mark.parametrize("name", ["fetal_head", "left_ventricle", "carotid_wall_dcaw"])
def test_a_federated_client_trains_and_evaluates_the_weights_that_it_is_sent(name, data_of, tmp_path):
    bundle = find_bundle(name)
    settings = {"dataset_dir": str(data_of[bundle.task]), "output_dir": str(tmp_path / "out"), **SMALL[bundle.task]}
    client = MonaiAlgo(
        str(bundle.folder),
        config_train_filename=RECIPE,
        train_kwargs=dict(settings),
        config_evaluate_filename=RECIPE,
        eval_kwargs=dict(settings),
    )
    client.initialize()
    weights = load_network(bundle).state_dict()
    for round_number in (1, 2):
        client.train(ExchangeObject(weights=weights))
        update = client.get_weights()
        assert update.statistics["current_epoch"] == round_number
        assert update.weights.keys() == weights.keys()
        assert 0 < max(change.abs().max() for change in update.weights.values() if change.ndim > 1) < 0.01
    assert client.evaluate(ExchangeObject(weights=weights)).metrics["val_mean_dice"] > 0.8
    blank = {key: tensor * 0 for key, tensor in weights.items()}
    assert client.evaluate(ExchangeObject(weights=blank)).metrics["val_mean_dice"] == 0
    client.finalize()
    assert not (tmp_path / "out").exists()


def test_a_federated_client_with_monai_s_default_files_gives_each_round_a_schedule(heads):
    bundle = find_bundle("fetal_head")
    settings = {"dataset_dir": str(heads), "val_fraction": 0.2, "batch_size": 1, **SMALL["fetal-head"]}
    client = MonaiAlgo(str(bundle.folder), train_kwargs=dict(settings), eval_kwargs=dict(settings))
    client.initialize()
    weights, rates = load_network(bundle).state_dict(), []
    (group, _) = client.trainer.optimizer.param_groups
    client.trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: rates.append(group["lr"]))
    for _ in range(2):
        client.train(ExchangeObject(weights=weights))
    assert rates[:4] == rates[4:] == sorted(set(rates), reverse=True)
    assert client.evaluate(ExchangeObject(weights=weights)).metrics["val_mean_dice"] > 0.9


def test_stock_handlers_log_save_and_stop_early(heads, tmp_path, capfd):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    board = {"_target_": "TensorBoardStatsHandler", "log_dir": str(tmp_path / "board")}
    saver = {"_target_": "CheckpointSaver", "save_dir": str(tmp_path / "kept"), "save_dict": {"model": "@network"}}
    stopper = {"_target_": "EarlyStopHandler", "patience": 2, "score_function": "$lambda engine: 0"}
    settings = {
        "+train#handlers": [{"_target_": "StatsHandler"}, board, saver | {"save_interval": 1}],
        "validate#handlers": [stopper, board | {"iteration_log": False}],
        "initialize": ["$@validate#handlers#0.set_trainer(@train#trainer)"],
        "saver#with_graphs": False,
    }
    options = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    assert main(["train", "fetal-head", str(heads), "--out", str(tmp_path / "out"), *options]) == 0
    report = json.loads((tmp_path / "out/docs/training.json").read_text())
    assert report["epochs"] == 2
    events = EventAccumulator(str(tmp_path / "board")).Reload()
    assert [event.step for event in events.Scalars("loss")][-1] == 2
    assert events.Scalars("val_mean_dice")[-1].value == pytest.approx(report["score_after"])
    saved = torch.load(tmp_path / "kept/model_epoch=2.pt", weights_only=True)
    assert saved.keys() == load_network(find_bundle("fetal_head")).state_dict().keys()
    assert "Epoch: 2/20, Iter: 1/1 -- loss" in capfd.readouterr().out


def test_mlflow_tracks_a_run(heads, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    folder = find_bundle("fetal_head").folder
    command = [
        sys.executable,
        "-m",
        "monai.bundle",
        "run",
        "--config_file",
        str([str(folder / each) for each in RECIPE]),
    ]
    command += ["--bundle_root", folder, "--dataset_dir", heads, "--output_dir", tmp_path, "--epochs", "2"]
    subprocess.run([*command, "--saver#with_graphs", "False", "--tracking", "mlflow"], check=True, cwd=tmp_path)
    report = json.loads((tmp_path / "docs/training.json").read_text())
    with closing(sqlite3.connect(tmp_path / "mlruns.db")) as database:
        logged = database.execute("select key, step, value, run_uuid from metrics").fetchall()
    assert sorted(step for key, step, *_ in logged if key == "train_loss") == [1, 2]
    scores = {step: value for key, step, value, _ in logged if key == "val_mean_dice"}
    assert (scores[0], scores[2]) == (report["score_before"], report["score_after"])
    assert len({run for *_, run in logged}) == 1
