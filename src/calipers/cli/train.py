"""Train a new bundle on labelled images."""

from __future__ import annotations

import json
import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calipers.cli.options import MODEL_HELP, add_task
from calipers.tasks import get_task

if TYPE_CHECKING:
    from calipers.bundles.bundle import Bundle
    from calipers.core.task import Task


def add_options(parser: ArgumentParser) -> None:
    add_task(parser)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder of labelled images")
    add("--out", type=Path, required=True, metavar="BUNDLE_FOLDER", help="the new bundle; repeat the command to resume")
    add("--model", metavar="NAME|FOLDER", help=MODEL_HELP)
    add(
        "--recipe",
        default="fine-tune",
        help="fine-tune: from the model's weights (default); scratch: afresh; paper: near to a published method",
    )
    add("--epochs", type=int, help="passes over the data (default: the recipe's)")
    add("--minutes", type=float, help="finish within this time, by shortening the schedule")
    add("--folds", type=int, metavar="K", help="cross-validate by patient: train and score K bundles inside --out")
    add("--device", help="cpu or cuda (default: cuda if there is one)")
    add("--set", type=setting, action="append", default=[], metavar="KEY=VALUE", help="override an item of train.json")


def run(arguments: Namespace) -> int:
    logging.getLogger("ignite").addHandler(logging.NullHandler())  # or its engines print each error a second time
    task = get_task(arguments.task)
    bundle = task.bundle(arguments.model)
    options = {"epochs": arguments.epochs, "minutes": arguments.minutes, "device": arguments.device}
    overrides = {key: value for key, value in options.items() if value is not None} | dict(arguments.set)

    if arguments.folds is not None:
        _cross_validate(task, bundle, arguments, overrides)
        return 0

    from calipers.training.recipes import train_bundle

    train_bundle(bundle, arguments.data, arguments.out, arguments.recipe, overrides)
    return 0


def _cross_validate(task: Task, bundle: Bundle, arguments: Namespace, overrides: dict[str, Any]) -> None:
    from calipers.evaluation.folds import score_folds
    from calipers.evaluation.scoring import scoring_of
    from calipers.training.folds import train_folds

    out = arguments.out
    if held_out := train_folds(bundle, arguments.data, out, arguments.folds, arguments.recipe, overrides):
        for row in score_folds(task, held_out, out, arguments.device):
            figures = (f"{key} {row[key]:.4g}" for key in scoring_of(task).headline if key in row)
            print(f"{row['fold']}: {', '.join(figures)}")
        print(f"Table: {out / 'folds.csv'}")


def setting(text: str) -> tuple[str, Any]:
    key, value = text.split("=", 1)
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value
