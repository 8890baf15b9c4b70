"""The ONNX graphs derived from a bundle's weights: in the bundle, or exported once into the user's cache."""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from calipers.bundles.bundle import Bundle
from calipers.bundles.configs import items_needed
from calipers.files import json_bytes, write_bytes
from calipers.machine import cache_folder

INDEX_NAME = "graphs.json"

SampleInputs = Callable[[], Mapping[str, Any]] | None  # see `export_graphs`


def load_graphs(bundle: Bundle, sample_inputs: SampleInputs = None) -> dict[str, bytes]:
    """Each network's graph by name. A graph made from other weights, or changed since, is never used."""
    source = _source_sha256(bundle)
    if graphs := _read(bundle.weights_path.parent, source):
        return graphs
    folder = cache_folder() / "graphs" / source[:24]
    if graphs := _read(folder, source):
        return graphs
    print(f"Preparing {bundle.name} for its first use…", file=sys.stderr)
    graphs = _export(bundle, sample_inputs)
    try:
        _write(graphs, folder, source)
    except OSError as error:
        print(f"This will be repeated next time: {error}. CALIPERS_CACHE names another folder.", file=sys.stderr)
    return graphs


def write_graphs(bundle: Bundle, sample_inputs: SampleInputs = None) -> None:
    """Export the graphs into the bundle itself, so that it starts quickly on any machine."""
    _write(_export(bundle, sample_inputs), bundle.weights_path.parent, _source_sha256(bundle))


def graph_files(bundle: Bundle, sample_inputs: SampleInputs) -> dict[str, bytes]:
    """The files, by name, that give a copy of the bundle its graphs."""
    return _files(load_graphs(bundle, sample_inputs), _source_sha256(bundle))


def _export(bundle: Bundle, sample_inputs: SampleInputs) -> dict[str, bytes]:
    from calipers.runtime.export import export_graphs

    return export_graphs(bundle, sample_inputs)


def _source_sha256(bundle: Bundle) -> str:
    _, *referred_to = items_needed(bundle.inference, ["network_def"]).values()
    parts = [bundle.weights_sha256, bundle.network_def, bundle.pipeline.get("networks"), *referred_to]
    design = json.dumps(parts, sort_keys=True, default=repr)
    return hashlib.sha256(design.encode()).hexdigest()


def _index(graphs: Mapping[str, bytes], source: str) -> dict[str, object]:
    return {"source": source, "sha256": {name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()}}


def _read(folder: Path, source: str) -> dict[str, bytes] | None:
    try:
        index = json.loads((folder / INDEX_NAME).read_bytes())
        graphs = {name: (folder / f"{name}.onnx").read_bytes() for name in index["sha256"]}
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return graphs if index == _index(graphs, source) else None


def _files(graphs: Mapping[str, bytes], source: str) -> dict[str, bytes]:
    return {f"{name}.onnx": graph for name, graph in graphs.items()} | {INDEX_NAME: json_bytes(_index(graphs, source))}


def _write(graphs: Mapping[str, bytes], folder: Path, source: str) -> None:
    for name, content in _files(graphs, source).items():
        write_bytes(folder / name, content)
