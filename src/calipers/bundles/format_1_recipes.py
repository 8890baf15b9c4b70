"""Carrying the training recipes of a format-1 bundle over to today's."""

import copy
from collections.abc import Iterator
from typing import Any

_SAVER_KEYS = ("weight_bits", "with_graphs", "checkpoint_seconds")
_MOVED = {
    "train#trainer#max_epochs": "epochs",
    "train#trainer#minutes": "minutes",
    "train#trainer#batch_size": "batch_size",
    "train#trainer#learning_rate": "learning_rate",
    "train#trainer#distributed": "distributed",
    "train#trainer#weight_decay": "weight_decay",
    "train#trainer#average": "average#decay",
    "train#objective#dice_weight": "loss#dice_weight",
    **{f"train#trainer#{key}": f"saver#{key}" for key in _SAVER_KEYS},
}
_PLATEAU = {
    "lr_scheduler": {"_target_": "torch.optim.lr_scheduler.ReduceLROnPlateau", "optimizer": "@optimizer"},
    "schedule#epoch_level": True,
    "schedule#step_transform": "$lambda engine: engine.state.metrics['loss']",
}
_CHOICES: dict[str, dict[str, dict[str, Any]]] = {
    "train#trainer#optimizer": {
        "adam": {"optimizer#_target_": "torch.optim.Adam"},
        "sgd": {"optimizer#_target_": "torch.optim.SGD", "optimizer#momentum": 0.9},
    },
    "train#trainer#schedule": {"constant": {"lr_scheduler#lr_lambda": "$lambda step: 1"}, "plateau": _PLATEAU},
}
# Format 1's own wiring. Its handlers were called in a way that MONAI's engines do not call them.
_WIRING = (
    "network",
    "run",
    "split",
    "train#inferer",
    "train#handlers",
    "train#trainer",
    "train#objective#loss_options",
    "train#objective#checker_from",
    "train#dataset#not_heads",
)
_CONTAINERS = ("train", "validate", "train#trainer", "train#dataset", "train#objective", "validate#dataset")


def upgraded_recipes(old: dict[str, dict], shipped: dict[str, dict]) -> dict[str, dict]:
    """Today's recipes, with the values of a format-1 bundle's.

    Args:
        old: That bundle's configs by their stems, such as "train_fine_tune". Its "inference" gives the `network_def`.
        shipped: Those of the shipped bundle that has the same network class.
    """
    train = copy.deepcopy(shipped["train"])
    follows_network = "side" in train["network_def"]
    recipes = {stem: _upgraded(each, follows_network) for stem, each in old.items() if stem.startswith("train_")}
    for key, value in _upgraded(old.get("train", {}), follows_network).items():
        *parents, last = key.split("#")
        block = train
        for parent in parents:
            block = block[parent]
        block[last] = value
    if "inference" in old:
        train["network_def"] = copy.deepcopy(old["inference"]["network_def"])
    if train["network_def"].get("own_checker"):
        train["train"]["objective"]["checker_from"] = "@bundle_root"
    return {"train": train, "multi_gpu_train": shipped["multi_gpu_train"], **recipes}


def _upgraded(recipe: dict[str, Any], follows_network: bool) -> dict[str, Any]:
    """The recipe's values by today's paths. The size of the views is left out where it now `follows_network`."""
    values: dict[str, Any] = {}
    for key, value in _flattened(recipe):
        if key in _CHOICES:
            values |= copy.deepcopy(_CHOICES[key].get(value, {}))
        elif key in _MOVED:
            if value != f"@{_MOVED[key]}":
                values[_MOVED[key]] = value
        elif key == "train#trainer#pipeline_changes" and isinstance(value, dict):
            if steps := {f"pipeline#{path}": each for path, each in value.items() if path.startswith("steps#")}:
                values["saver#inference_changes"] = steps
        elif key == "train#dataset#wide_side" and follows_network:
            continue
        elif not any(f"{key}#".startswith(f"{wiring}#") for wiring in _WIRING):
            values[key] = value
    return values


def _flattened(block: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in block.items():
        key = prefix + name.replace("::", "#")
        if key in _CONTAINERS and isinstance(value, dict):
            yield from _flattened(value, f"{key}#")
        else:
            yield key, copy.deepcopy(value)
