"""The `calipers` command. Each subcommand imports what it needs when it runs, so start-up is quick."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from calipers.cli.arguments import build_parser
from calipers.errors import CalipersError

EXIT_REFUSED = 2
EXIT_INTERRUPTED = 130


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
