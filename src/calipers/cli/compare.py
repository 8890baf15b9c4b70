"""Compare a run's results with somebody else's numbers."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="the folder that `calipers measure` wrote")
    add("table", type=Path, metavar="TABLE", help="a CSV or .xlsx table with a 'file' or an 'exam' column, and numbers")
    add(
        "--column",
        action="append",
        default=[],
        metavar="OURS[=THEIRS]",
        help='such as hc_mm, or hc_mm="Sonographer HC (cm)"; may be repeated (default: all that the table has)',
    )
    add("--out", type=Path, metavar="DIR", help="for the tables and the plot (default: RESULTS/agreement)")


def run(arguments: Namespace) -> int:
    from calipers.evaluation.agreement_report import compare
    from calipers.outputs.saving import AGREEMENT

    columns = {ours.strip(): theirs.strip() for ours, _, theirs in (each.partition("=") for each in arguments.column)}
    out = arguments.out or arguments.results / AGREEMENT
    print(compare(arguments.results, arguments.table, out, columns))
    print(f"Tables and plot: {out}")
    return 0
