"""Run a bundle's training configs."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai.bundle import ConfigParser
from monai.bundle.utils import merge_kv
from torch import nn

from calipers.bundles.bundle import Bundle
from calipers.bundles.configs import let_scripts_import
from calipers.bundles.weights import build_network, load_weights
from calipers.core.dataset import Case
from calipers.datasets.unreadable import naming_all_unreadable
from calipers.errors import CalipersError
from calipers.outputs.faults import disk_faults_explained
from calipers.tasks import get_task
from calipers.training.clock import clock_of

_STAGES = ("initialize", "run", "finalize")
_REFERENCE = re.compile(r"[@%]#*(\w[\w#]*)")


def train_bundle(
    bundle: Bundle,
    data: Path | Sequence[Case],
    out: Path,
    recipe: str = "fine-tune",
    overrides: Mapping[str, Any] | None = None,
    *,
    epochs: int | None = None,
    minutes: float | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, Any]:
    """Train a new bundle, as `python -m monai.bundle run` does with the recipe's files. Called again, it resumes.

    Args:
        bundle: The one to start from.
        data: A folder of labelled images, or cases as `labelled_cases` gives them.
        out: The new bundle's folder.
        recipe: "scratch" is train.json; any other is a train_NAME.json that overrides it.
        overrides: Values for the config's items, by paths such as "optimizer#weight_decay".
        epochs: With `minutes`, the limits, in place of the recipe's.
        on_progress: Called after each epoch with the share that is done.

    Returns:
        The content of the new bundle's docs/training.json.

    Example:
        >>> train_bundle(get_task("fetal-head").bundle(), Path("my_data"), Path("my_model"), minutes=5)["score_after"]
    """
    limits = {key: value for key, value in (("epochs", epochs), ("minutes", minutes)) if value is not None}
    settings = {"output_dir": _verbatim(str(out.resolve())), **limits, **(overrides or {})}
    parser = read_recipe(bundle, recipe, settings, data)
    if "BundleSaver" not in str(parser.get()):
        raise CalipersError(f"{bundle.name}'s recipe has no BundleSaver, so nothing that it learns would be kept")
    naming = naming_all_unreadable(get_task(bundle.task), data.resolve()) if isinstance(data, Path) else nullcontext()
    with disk_faults_explained(out):
        with naming, faults_unwrapped():
            parser.get_parsed_content("initialize", default=None)
            trainer = parser.get_parsed_content("train#trainer")
        if not isinstance(trainer.state.max_epochs, int) or trainer.state.max_epochs < 1:
            raise CalipersError("the epochs must be a whole number above zero")
        clock = clock_of(trainer, parser.get_parsed_content("minutes", default=None))
        if on_progress:
            trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: on_progress(clock.progress))
        with faults_unwrapped():
            parser.get_parsed_content("run")
            parser.get_parsed_content("finalize", default=None)
    return trainer.state.report


def read_recipe(
    bundle: Bundle, recipe: str, overrides: Mapping[str, Any] | None = None, data: Path | Sequence[Case] = Path()
) -> ConfigParser:
    """train.json, changed by the recipe's file and then by `overrides`. A key that nothing reads is an error."""
    configs = copy.deepcopy(bundle.configs)
    stems = {stem.removeprefix("train_").replace("_", "-"): stem for stem in configs if stem.startswith("train_")}
    if "train" not in configs:
        raise CalipersError(f"{bundle.name} has no configs/train.json")
    if recipe not in ("scratch", *stems):
        raise CalipersError(f"{bundle.name} has no recipe {recipe!r}; choose from {', '.join(['scratch', *stems])}")
    let_scripts_import(bundle.folder)
    parser = ConfigParser()
    _apply(parser, configs["train"], "train.json")
    if recipe != "scratch":
        _apply(parser, configs[stems[recipe]], f"{stems[recipe]}.json")
    parser["_meta_"] = configs.get("metadata", {})
    parser["bundle_root"] = _verbatim(str(bundle.folder))
    if not isinstance(data, Path):
        parser["split#cases"] = _verbatim(data)
    elif data.exists():
        parser["dataset_dir"] = _verbatim(str(data.resolve()))
    else:
        raise CalipersError(f"{data} does not exist")
    _apply(parser, overrides or {}, "the settings")
    return parser


def _apply(parser: ConfigParser, settings: Mapping[str, Any], source: str) -> None:
    values = {}
    for key, value in settings.items():
        key = key.replace("::", "#")
        if key.startswith("network_def#") and "network_options" in parser:  # these reach inference.json too
            key = key.replace("network_def", "network_options", 1)
        try:
            merge_kv(parser, key, value)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise CalipersError(f"{source}: train.json has no item {key!r}") from error
        values[key.removeprefix("+")] = value
    if unread := next(_unread(values, _read_ids(parser)), None):
        raise CalipersError(f"{source}: train.json has no item {unread!r} that anything reads")


def _read_ids(parser: ConfigParser) -> set[str]:
    """The items that running the config leads to. `train_bundle` itself reads `minutes`."""
    found, pending = set(), {*_STAGES, "minutes"}
    while pending:
        found.add(id := pending.pop())
        pending |= set(_REFERENCE.findall(str(parser.get(id)).replace("::", "#"))) - found
    return found


def _unread(values: Mapping[str, Any], read: set[str]) -> Iterator[str]:
    """Keys inside an item that is read are its arguments, and it refuses those that it does not know."""
    for key, value in values.items():
        if any(f"{key}#".startswith(f"{id}#") for id in read) or re.search(r"\$(import|from) ", str(value)):
            continue
        if not any(id.startswith(f"{key}#") for id in read):
            yield key
        elif isinstance(value, Mapping):
            yield from _unread({f"{key}#{name}": part for name, part in value.items()}, read)


def _verbatim(value: object) -> dict[str, Any]:
    """An item that the parser cannot look into. It would run a patient's "$…" as code, and rewrite a path's "#"."""
    return {"_target_": lambda: value}


@contextmanager
def faults_unwrapped() -> Iterator[None]:
    """MONAI wraps whatever an item raises. Raise our own faults bare, and those of a config's values as ours."""
    try:
        yield
    except (RuntimeError, ValueError, ModuleNotFoundError) as error:
        cause: BaseException = error
        while cause.__cause__ and not isinstance(cause, CalipersError):
            cause = cause.__cause__
        if isinstance(cause, CalipersError):
            raise cause from None
        if isinstance(cause, (TypeError, ValueError, ModuleNotFoundError)):
            raise CalipersError(f"the recipe cannot be run: {cause}") from error
        raise


def starting_network(
    device: torch.device, network_def: nn.Module, options: Mapping[str, Any], bundle_root: str, fine_tune: bool
) -> nn.Module:
    """`network_def` on the device, built again if there are `options`, with the bundle's weights if `fine_tune`."""
    bundle = Bundle.read(str(bundle_root))
    network = build_network(bundle, options) if options else network_def
    if fine_tune:
        load_weights(network, bundle.weights_path)
    for layer in network.to(device).modules():
        if isinstance(layer, (nn.Conv2d, nn.ConvTranspose2d)):
            layer.to(memory_format=torch.channels_last)
    return network
