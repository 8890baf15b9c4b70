"""The command line's options."""

from __future__ import annotations

import json
import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from calipers import __version__
from calipers.cli import commands
from calipers.tasks import task_names

_MODEL_HELP = "a shipped bundle's name or a trained bundle's folder (default: the task's own)"
_DEVICE_HELP = "cpu, or a torch device such as cuda (default: cpu)"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="calipers", description="Outline and measure anatomy. For research only.")
    parser.add_argument("--version", action="version", version=f"calipers {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Any], int], takes_task: bool = True) -> ArgumentParser:
        subparser = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__)
        subparser.set_defaults(run=run)
        if takes_task:
            subparser.add_argument("task", choices=task_names(), metavar="TASK", help=", ".join(task_names()))
        return subparser

    _measure_options(command(commands.measure))
    _train_options(command(commands.train))
    _evaluate_options(command(commands.evaluate))
    _serve_options(command(commands.serve))
    command(commands.graphs, takes_task=False).add_argument("bundle", type=Path, metavar="BUNDLE_FOLDER")
    return parser


def _measure_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="files, or folders to search")
    add("--out", type=Path, required=True, metavar="DIR", help="where results.csv and the saved files go")
    add("--model", metavar="NAME|FOLDER", help=_MODEL_HELP)
    _spacing_options(parser)
    add("--save", metavar="KINDS", help="none, or a list such as mask,overlay,json (default: mask,overlay)")
    add("--age", type=age_days, metavar="WEEKS", help="fetal-head: the known age, such as 20+3; gives the centile")
    add("--exams", type=Path, metavar="TABLE", help="left-ventricle: groups views; columns exam, file, view, phase")
    add("--seed", type=point, action="append", default=[], metavar="I,J,K", help="carotid-wall: a voxel in a lumen")
    add("--device", default="cpu", help=_DEVICE_HELP)


def _spacing_options(parser: ArgumentParser) -> None:
    calibration = parser.add_mutually_exclusive_group().add_argument
    calibration("--spacing", type=spacing, metavar="MM", help="the pixel size, such as 0.12 or 0.12x0.15")
    calibration("--spacing-csv", type=Path, metavar="FILE", help="a table of file names and pixel sizes in mm")


def _train_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder of labelled images")
    add("--out", type=Path, required=True, metavar="BUNDLE_FOLDER", help="the new bundle; repeat the command to resume")
    add("--model", metavar="NAME|FOLDER", help=_MODEL_HELP)
    add(
        "--recipe",
        default="fine-tune",
        help="fine-tune: from the model's weights (default); scratch: as those were trained; paper: as published",
    )
    add("--epochs", type=int, help="passes over the data (default: the recipe's)")
    add("--minutes", type=float, help="finish within this time, by shortening the schedule")
    add("--device", help="cpu or cuda (default: cuda if there is one)")
    add("--set", type=setting, action="append", default=[], metavar="KEY=VALUE", help="override an item of train.json")


def _evaluate_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="a folder of labelled images")
    add("--model", action="append", metavar="NAME|FOLDER", help=f"{_MODEL_HELP}; repeat it to compare models")
    add(
        "--out", type=Path, default=Path("evaluation"), metavar="DIR", help="for tables and plots (default: evaluation)"
    )
    add("--device", default="cpu", help=_DEVICE_HELP)


def _serve_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--studies", required=True, metavar="DIR", help="the images to annotate")
    add("--port", type=int, default=8000, help="default: 8000")
    add("--host", default="127.0.0.1", help="default: 127.0.0.1")
    add("--model", action="append", default=[], metavar="NAME|FOLDER", help="serve only this; may be repeated")
    _spacing_options(parser)


def spacing(text: str) -> list[float]:
    # Axes are parted by "x" because a comma may be a decimal mark.
    sizes = [float(part.replace(",", ".")) for part in text.lower().removesuffix("mm").split("x")]
    if len(sizes) > 3:
        raise ArgumentTypeError("give one, two or three sizes")
    return sizes


def age_days(text: str) -> float:
    if match := re.fullmatch(r"(\d+)\s*(?:\+|w\s*\+?)\s*([0-6])d?", text.strip().lower()):
        return 7.0 * int(match[1]) + int(match[2])
    if re.fullmatch(r"\d+w?", text.strip().lower()):
        return 7.0 * int(text.strip().lower().removesuffix("w"))
    # Clinics write 20.3 both for 20.3 weeks and for 20 weeks and 3 days.
    raise ArgumentTypeError(f"give whole weeks or weeks+days, such as 20 or 20+3, not {text!r}")


def point(text: str) -> tuple[float, float, float]:
    column, row, slice_ = map(float, text.split(","))
    return column, row, slice_


def setting(text: str) -> tuple[str, Any]:
    key, value = text.split("=", 1)
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value
