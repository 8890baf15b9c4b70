import errno
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from calipers import CalipersError
from calipers.bundles.bundle import SHIPPED_FOLDER, Bundle, shipped_names
from calipers.bundles.weights import load_network
from calipers.cli import main
from calipers.tasks import get_task
from calipers.training.recipes import train_bundle

QUICK = {"epochs": 1, "device": "cpu", "val_fraction": 0, "saver#with_graphs": False}


def test_two_processes_share_the_examples_and_end_with_the_same_weights(heads, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    subprocess.run([*torchrun, Path(__file__).with_name("ranks_program.py"), heads, tmp_path], check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"{rank}.pt", weights_only=True) for rank in (0, 1))
    assert all(sorted(one + other) == [0, 1, 2, 3] for one, other in zip(first["seen"], second["seen"], strict=True))
    assert not set(first["draws"]) & set(second["draws"])
    assert all(torch.equal(tensor, second["weights"][name]) for name, tensor in first["weights"].items())
    assert (first["report"], first["epochs"][:3]) == (second["report"], [1, 2, 2])
    assert first["report"]["seconds"] >= 3
    assert (first["writes"] >= 2, second["writes"]) == (True, 0)
    # A gloo thread that outlives Python now and then aborts the process.
    assert not any("gloo" in (tmp_path / f"{rank}.threads").read_text() for rank in (0, 1))
    trained, shipped = (
        load_network(Bundle.read(path)) for path in (tmp_path / "bundle", SHIPPED_FOLDER / "fetal_head")
    )
    assert not torch.equal(next(trained.outline.parameters()), next(shipped.outline.parameters()))


@pytest.mark.parametrize("name", shipped_names())
def test_every_bundle_has_the_same_multi_gpu_config(name):
    own, tested = (SHIPPED_FOLDER / each / "configs/multi_gpu_train.json" for each in (name, "fetal_head"))
    assert own.read_bytes() == tested.read_bytes()


def test_the_multi_gpu_config_needs_torchrun(heads, tmp_path):
    with pytest.raises(CalipersError, match="torchrun"):
        train_bundle(get_task("fetal-head").bundle(), heads, tmp_path, overrides={"distributed": True})


def test_a_full_disk_leaves_the_checkpoint_and_no_part_of_a_bundle(heads, tmp_path, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    bundle, out = get_task("fetal-head").bundle(), tmp_path / "mine"
    with monkeypatch.context() as patch, pytest.raises(CalipersError, match="No space left"):
        patch.setattr("calipers.training.publishing.save_weights", no_room)
        train_bundle(bundle, heads, out, overrides=QUICK)
    assert [path.name for path in out.iterdir()] == ["checkpoint.pt"]
    assert train_bundle(bundle, heads, out, overrides=QUICK)["epochs"] == 1
    assert sorted(path.name for path in out.iterdir()) == ["LICENSE", "configs", "docs", "models"]


@pytest.mark.parametrize("command", ["train", "evaluate"])
def test_all_unreadable_cases_are_named_at_once(heads, tmp_path, capsys, command):
    heads = shutil.copytree(heads, tmp_path / "heads")
    for name in ("1.png", "3_mask.png"):
        (heads / name).write_text("text")
    assert main([command, "fetal-head", str(heads), "--out", str(tmp_path / "out")]) == 2
    errors = capsys.readouterr().err
    assert all(words in errors for words in ("2 cases cannot be used", "1.png: not an image", "mask 3_mask.png"))
