"""Turn trained weights into a complete bundle."""

import copy
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from torch import Tensor, nn

from calipers.bundles.bundle import Bundle
from calipers.bundles.carrying import with_own_parts
from calipers.bundles.weights import build_network, save_weights
from calipers.errors import CalipersError
from calipers.files import move, write_bytes, write_json
from calipers.runtime.graphs import write_graphs

REPORT_PATH = Path("docs", "training.json")


def changed_configs(
    base: Bundle, network: nn.Module, network_options: Mapping[str, Any], inference_changes: Mapping[str, Any]
) -> dict[str, Any]:
    """The new bundle's configs by their stems. It is an error if they would not describe `network`."""
    if str(build_network(base, network_options)) != str(network):
        raise CalipersError("the network to train is not inference.json's network_def; change it with network_options")
    if missing := [path for path in inference_changes if path not in ConfigParser(base.inference)]:
        raise CalipersError(f"inference_changes names {missing[0]}, which {base.name}'s inference.json does not have")
    configs = copy.deepcopy(base.configs) | {"inference": base.changed(inference_changes).inference}
    for stem in ("inference", "train"):
        configs[stem].get("network_def", {}).update(network_options)
    return configs


def publish_bundle(
    base: Bundle,
    out: Path,
    configs: Mapping[str, Any],
    weights: Mapping[str, Tensor],
    report: Mapping[str, Any],
    weight_bits: int,
    with_graphs: bool,
    finish: Callable[[Path], None] | None = None,
) -> None:
    """Write a copy of `base` with new configs and weights, and a description of its own."""
    origin = f"Fine-tuned from {base.name}" if report["fine_tuned"] else f"Trained afresh by the method of {base.name}"
    cases = f"{report['train_cases']} labelled cases of the user's own"
    metadata = dict(configs.get("metadata", {}))
    metadata.pop("eval_metrics", None)  # they were measured on other weights
    metadata |= {"name": out.name, "description": f"A model for {base.task}. {origin}, on {cases}."}
    metadata |= {"version": "0.1.0", "changelog": {"0.1.0": f"{origin}."}, "data_source": cases}
    licence = f" The licence of `{base.name}` still applies." if report["fine_tuned"] else ""
    card = (
        f"# {out.name}\n\n{metadata['description']}{licence} `{REPORT_PATH.name}` has the record.\n\n"
        f"The accuracy published for `{base.name}` does not describe these weights. "
        f"Measure it with `calipers evaluate {base.task} DATA --model FOLDER`.\n"
    )
    with _drafting(out) as draft:
        for pattern in ("LICENSE", "configs/*", "docs/*license*", "scripts/**/*"):
            for path in base.folder.glob(pattern):
                if path.is_file() and path.suffix != ".pyc":
                    write_bytes(draft / path.relative_to(base.folder), path.read_bytes())
        inference, parts = with_own_parts(replace(base, inference=configs["inference"]))
        for name, content in parts.items():
            write_bytes(draft / name, content)
        for stem, config in {**configs, "inference": inference, "metadata": metadata}.items():
            write_json(draft / "configs" / f"{stem}.json", config)
        write_json(draft / REPORT_PATH, report)
        write_bytes(draft / "docs" / "README.md", card.encode())
        save_weights(weights, draft / "models" / "model.pt", weight_bits)
        if with_graphs:
            write_graphs(Bundle.read(draft))
        if finish:
            finish(draft)


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    """Yield a folder whose files move into `out` if the block succeeds, last the one that makes it a bundle."""
    draft = out / ".draft"
    try:
        yield draft
        for path in sorted(draft.rglob("*"), key=lambda path: path == draft / "configs" / "inference.json"):
            if path.is_file():
                target = out / path.relative_to(draft)
                target.parent.mkdir(parents=True, exist_ok=True)
                move(path, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
