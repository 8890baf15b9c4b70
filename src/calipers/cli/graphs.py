"""Export a bundle's networks to ONNX, beside its weights."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from calipers.tasks import get_task


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE_FOLDER")


def run(arguments: Namespace) -> int:
    from calipers.bundles.bundle import Bundle
    from calipers.runtime.graphs import write_graphs
    from calipers.runtime.model import sample_inputs

    bundle = Bundle.read(arguments.bundle)
    write_graphs(bundle, partial(sample_inputs, get_task(bundle.task), bundle))
    print(f"Graphs: {bundle.weights_path.parent}")
    return 0
