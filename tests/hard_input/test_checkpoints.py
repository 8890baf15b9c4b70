"""A checkpoint is data, and never runs."""

import ast
from pathlib import Path

import pytest
import torch

from calipers import CalipersError
from calipers.bundles.weights import load_weights


class TouchesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickled_object_is_refused_without_running(tmp_path):
    network, witness = torch.nn.Linear(2, 2), tmp_path / "witness"
    torch.save({"model": network.state_dict(), "extra": TouchesAFile(witness)}, tmp_path / "model.pt")
    with pytest.raises(CalipersError, match="more than weights"):
        load_weights(network, tmp_path / "model.pt")
    assert not witness.exists()
    torch.load(tmp_path / "model.pt", weights_only=False)
    assert witness.exists()


def test_every_load_in_the_project_is_of_weights_only(root):
    folders = ("src", "apps", "networks", "transforms", "benchmarks")
    trees = [ast.parse(path.read_bytes()) for folder in folders for path in (root / folder).rglob("*.py")]
    calls = [ast.unparse(node) for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    loads = [call for call in calls if call.startswith("torch.load(")]
    assert loads and all("weights_only=True" in call for call in loads)
