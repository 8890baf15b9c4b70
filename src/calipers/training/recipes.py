"""Start a bundle's training configs."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import nn

from calipers.bundles.bundle import Bundle
from calipers.bundles.weights import build_network, load_weights
from calipers.datasets.unreadable import naming_all_unreadable
from calipers.errors import CalipersError
from calipers.outputs.faults import disk_faults_explained
from calipers.tasks import get_task
from calipers.training.trainer import Trainer


def recipe_files(bundle: Bundle, recipe: str) -> list[Path]:
    """train.json is the recipe "scratch"; any other is a file train_NAME.json that overrides it."""
    configs = bundle.folder / "configs"
    overrides = {path.stem.removeprefix("train_").replace("_", "-"): [path] for path in configs.glob("train_*.json")}
    recipes = {"scratch": [], **overrides}
    if recipe not in recipes:
        raise CalipersError(f"{bundle.name} has no recipe {recipe!r}; choose from {', '.join(sorted(recipes))}")
    return [configs / "train.json", *recipes[recipe]]


def train_bundle(
    bundle: Bundle, data: Path, out: Path, recipe: str = "fine-tune", overrides: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Do what `python -m monai.bundle run` does with the recipe's files. Returns the trainer's report."""
    if not data.exists():
        raise CalipersError(f"{data} does not exist")
    parser = ConfigParser()
    parser.read_config([str(path) for path in recipe_files(bundle, recipe)])
    for key in overrides or {}:
        if key.replace("::", "#").split("#")[0] not in parser:
            raise CalipersError(f"{bundle.name}'s train.json has no item {key!r}")
    paths = {"bundle_root": bundle.folder, "dataset_dir": data, "output_dir": out}
    parser.update({key: str(path.resolve()) for key, path in paths.items()} | dict(overrides or {}))
    with naming_all_unreadable(get_task(bundle.task), data.resolve()):
        trainer = _trainer(parser)
    with disk_faults_explained(out):
        return trainer.run()


def _trainer(parser: ConfigParser) -> Trainer:
    try:
        return parser.get_parsed_content("train#trainer")
    except RuntimeError as error:
        # MONAI wraps whatever a component raises.
        cause: BaseException | None = error
        while cause and not isinstance(cause, CalipersError):
            cause = cause.__cause__
        raise (cause or error) from None


def starting_network(bundle_root: str, options: Mapping[str, Any], fine_tune: bool, seed: int) -> nn.Module:
    """The bundle's `network_def` changed by `options`: with its trained weights, or seeded fresh ones."""
    torch.manual_seed(seed)
    bundle = Bundle.read(str(bundle_root))
    network = build_network(bundle, options)
    if fine_tune:
        load_weights(network, bundle.weights_path)
    return network
