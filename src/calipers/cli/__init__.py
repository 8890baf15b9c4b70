"""The `calipers` command.

A subcommand is a module here with `add_options` and `run`, and its docstring is its help. Each imports what it needs
when it runs, so start-up is quick.
"""

from __future__ import annotations

import importlib
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from calipers import __version__, systems, upstream
from calipers.errors import CalipersError
from calipers.tasks import is_own_task, task_names

COMMANDS = (
    "measure",
    "review",
    "compare",
    "train",
    "evaluate",
    "serve",
    "demo",
    "samples",
    "bundle",
    "graphs",
    "check-gpu",
)
EXIT_REFUSED = 2
EXIT_INTERRUPTED = 130


def build_parser(tasks: Sequence[str] = ()) -> ArgumentParser:
    """The parser, with the options that these tasks declare. Each of them is imported."""
    parser = ArgumentParser(prog="calipers", description="Outline and measure anatomy. For research only.")
    parser.add_argument("--version", action="version", version=f"calipers {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
        subparser = subparsers.add_parser(
            name, help=command.__doc__, description=command.__doc__, conflict_handler="resolve"
        )
        subparser.set_defaults(run=command.run)
        command.add_options(subparser)
        for task_name in tasks if hasattr(command, "add_task_options") else ():
            command.add_task_options(subparser, task_name)
    return parser


def parse(argv: Sequence[str]) -> Namespace:
    """The usual command line loads one task. Any other, such as a request for help, needs them all."""
    if not argv or argv[0] != "measure":
        return build_parser().parse_args(argv)
    if len(argv) > 1 and is_own_task(argv[1]):
        arguments, unknown = build_parser([argv[1]]).parse_known_args(argv)
        if not unknown:
            return arguments
    return build_parser(task_names()).parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0, 1 if some files gave errors, 2 if the run was refused, 130 if interrupted."""
    arguments = parse(sys.argv[1:] if argv is None else argv)
    upstream.quiet_pydicom()
    systems.let_output_take_any_name()
    try:
        return arguments.run(arguments)
    except (CalipersError, OSError) as error:
        print(f"calipers: error: {error}", file=sys.stderr)
        return EXIT_REFUSED
    except KeyboardInterrupt:
        print("calipers: interrupted; what was finished is kept", file=sys.stderr)
        return EXIT_INTERRUPTED
