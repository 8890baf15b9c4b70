"""Accept, correct or reject the results of a run, in a browser."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="DIR", help="the --out of `calipers measure`")
    add("--port", type=int, default=8000, help="default: 8000")
    add("--no-browser", action="store_true", help="only print the address")


def run(arguments: Namespace) -> int:
    from calipers.apps.launch import review

    review(arguments.results, port=arguments.port, opens_browser=not arguments.no_browser)
    return 0
