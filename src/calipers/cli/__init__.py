"""The `calipers` command.

A subcommand is a module here with `add_options` and `run`, and its docstring is its help. Each imports what it needs
when it runs, so start-up is quick.
"""

from __future__ import annotations

import importlib
import sys
from argparse import ArgumentParser
from collections.abc import Sequence

from calipers import __version__
from calipers.errors import CalipersError

COMMANDS = ("measure", "train", "evaluate", "serve", "demo", "samples", "bundle", "graphs")
EXIT_REFUSED = 2
EXIT_INTERRUPTED = 130


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="calipers", description="Outline and measure anatomy. For research only.")
    parser.add_argument("--version", action="version", version=f"calipers {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = importlib.import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(run=command.run)
        command.add_options(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0, 1 if some files gave errors, 2 if the run was refused, 130 if interrupted."""
    arguments = build_parser().parse_args(argv)
    try:
        return arguments.run(arguments)
    except (CalipersError, OSError) as error:
        print(f"calipers: error: {error}", file=sys.stderr)
        return EXIT_REFUSED
    except KeyboardInterrupt:
        print("calipers: interrupted; what was finished is kept", file=sys.stderr)
        return EXIT_INTERRUPTED
