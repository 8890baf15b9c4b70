"""Show the synthetic samples in OHIF, with no PACS."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from calipers.cli.options import add_task


def add_options(parser: ArgumentParser) -> None:
    add_task(parser)
    parser.add_argument("--port", type=int, default=8000, help="default: 8000")
    parser.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="for its files (default: demo)")


def run(arguments: Namespace) -> int:
    from calipers.apps.launch import serve_samples

    serve_samples(arguments.task, arguments.out, arguments.port)
    return 0
