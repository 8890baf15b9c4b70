"""The options that several subcommands share."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

MODEL_HELP = "a shipped bundle's name or a trained bundle's folder (default: the task's own)"
DEVICE_HELP = "cpu, or a torch device such as cuda (default: the quicker, once `calipers check-gpu` has passed)"


def add_task(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help="such as fetal-head; `calipers measure --help` lists them")


def explaining(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """`parse` for argparse, which shows only its own exception's message."""

    def parse_argument(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from error

    return parse_argument


def add_spacing(parser: ArgumentParser) -> None:
    calibration = parser.add_mutually_exclusive_group().add_argument
    calibration("--spacing", type=spacing, metavar="MM", help="the pixel size, such as 0.12 or 0.12x0.15")
    calibration("--spacing-csv", type=Path, metavar="FILE", help="a table of file names and pixel sizes in mm")


def spacing(text: str) -> list[float]:
    # Axes are parted by "x" because a comma may be a decimal mark.
    sizes = [float(part.replace(",", ".")) for part in text.lower().removesuffix("mm").split("x")]
    if len(sizes) > 3:
        raise ArgumentTypeError("give one, two or three sizes")
    return sizes
