"""Copy the synthetic sample images into a folder."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="gets a subfolder for each task")


def run(arguments: Namespace) -> int:
    from calipers.samples import copy_samples

    copy_samples(arguments.folder)
    print(f"Samples: {arguments.folder}")
    return 0
