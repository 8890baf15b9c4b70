"""Score one or more models on labelled images."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from calipers.cli.options import DEVICE_HELP, MODEL_HELP, add_task
from calipers.tasks import get_task


def add_options(parser: ArgumentParser) -> None:
    add_task(parser)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder of labelled images")
    add("--model", action="append", metavar="NAME|FOLDER", help=f"{MODEL_HELP}; repeat it to compare models")
    add(
        "--out", type=Path, default=Path("evaluation"), metavar="DIR", help="for tables and plots (default: evaluation)"
    )
    add("--device", help=DEVICE_HELP)


def run(arguments: Namespace) -> int:
    from calipers.evaluation.comparison import evaluate_models, format_comparison

    task = get_task(arguments.task)
    bundles = [task.bundle(name) for name in arguments.model or [None]]
    print(format_comparison(evaluate_models(task, arguments.data, bundles, arguments.out, arguments.device)))
    print(f"Tables and plots: {arguments.out}")
    return 0
