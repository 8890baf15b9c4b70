"""Turn trained weights into a complete bundle."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from calipers.bundles.bundle import Bundle
from calipers.bundles.weights import save_weights
from calipers.files import write_json
from calipers.runtime.graphs import write_graphs

REPORT_PATH = Path("docs", "training.json")


def publish_bundle(
    base: Bundle,
    out: Path,
    state: Mapping[str, Tensor],
    report: Mapping[str, Any],
    *,
    network_options: Mapping[str, Any],
    pipeline_changes: Mapping[str, Any],
    weight_bits: int,
    with_graphs: bool,
) -> None:
    """Write a copy of `base` with new weights. `pipeline_changes` maps paths such as "steps#a#b" to values."""
    with _drafting(out) as draft:
        for folder in ("configs", "docs"):
            (draft / folder).mkdir(parents=True, exist_ok=True)
        for path in [*base.folder.glob("LICENSE"), *base.folder.glob("configs/*"), *base.folder.glob("docs/*license*")]:
            shutil.copyfile(path, draft / path.relative_to(base.folder))

        inference = json.loads((draft / "configs" / "inference.json").read_bytes())
        inference["network_def"].update(network_options)
        for key, value in pipeline_changes.items():
            *parents, last = key.split("#")
            block = inference["pipeline"]
            for parent in parents:
                block = block[parent]
            block[last] = value
        write_json(draft / "configs" / "inference.json", inference)

        metadata = json.loads((draft / "configs" / "metadata.json").read_bytes())
        metadata.pop("eval_metrics", None)  # they were measured on other weights
        metadata |= {"name": out.name, "data_source": f"{report['train_cases']} cases of the user's own"}
        write_json(draft / "configs" / "metadata.json", metadata)

        write_json(draft / REPORT_PATH, report)
        (draft / "docs" / "README.md").write_text(_model_card(base, out, report), encoding="utf-8")
        save_weights(state, draft / "models" / "model.pt", weight_bits)
        if with_graphs:
            write_graphs(Bundle.read(draft))


@contextmanager
def _drafting(out: Path) -> Iterator[Path]:
    """Yield a folder whose files move into `out` if the block succeeds, last the one that makes it a bundle."""
    draft = out / ".draft"
    try:
        yield draft
        for path in sorted(draft.rglob("*"), key=lambda path: path.name == "inference.json"):
            if path.is_file():
                target = out / path.relative_to(draft)
                target.parent.mkdir(exist_ok=True)
                path.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _model_card(base: Bundle, out: Path, report: Mapping[str, Any]) -> str:
    origin = f"fine-tuned from `{base.name}`, whose licence still applies" if report["fine_tuned"] else "trained afresh"
    return (
        f"# {out.name}\n\n"
        f"A Calipers model for `{base.task}`, with the method of `{base.name}`. Its weights were {origin}. "
        f"It was trained on {report['train_cases']} cases; `{REPORT_PATH.name}` has the record.\n\n"
        f"The accuracy published for `{base.name}` does not describe these weights. "
        f"Measure it with `calipers evaluate {base.task} DATA --model FOLDER`.\n"
    )
