"""What `calipers compare` writes and prints."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from calipers.errors import CalipersError
from calipers.evaluation.agreement import LEAST_CASES, Agreement, Estimate, agreement
from calipers.evaluation.pairing import Pair, Pairing, pair_up
from calipers.evaluation.plots import plot_agreement
from calipers.evaluation.saved_results import read_results
from calipers.files import is_same
from calipers.tables.writing import write_table

_FILES = "agreement.csv", "pairs.csv", "bland_altman.png"
_NAMES_SHOWN = 3


def compare(results: Path, table: Path, out: Path, columns: Mapping[str, str] | None = None) -> str:
    """Compare a finished run with a table of other numbers. Writes the figures, the pairs and the plot.

    Args:
        results: The folder that `calipers measure` wrote.
        table: Names files or exams, and has a column for at least one of our figures.
        out: A folder for the three files.
        columns: Our columns to compare, each with its heading in the table, or "" for a usual one. By default, all.

    Returns:
        The figures in words.

    Example:
        >>> print(compare(Path("results"), Path("clinic.xlsx"), Path("agreement"), {"hc_mm": "Sonographer HC (cm)"}))
    """
    figures_path, pairs_path, plot_path = paths = [out / name for name in _FILES]
    if any(is_same(table, path) for path in paths):
        raise CalipersError(f"the comparison would replace its own table {table}; give another --out")
    task, saved = read_results(results)
    pairing = pair_up(saved, table, columns or {})
    found = {name: _agreements(pairs) for name, pairs in pairing.pairs.items()}
    if not any(found.values()):
        raise CalipersError(
            f"agreement needs at least {LEAST_CASES} {pairing.key}s with both numbers. {_summary(pairing, found)}"
        )
    write_table(
        figures_path,
        [_row(name, cases, each, pairing.pairs[name]) for name in found for cases, each in found[name].items()],
    )
    write_table(pairs_path, [_pair_row(pairing.key, name, pair) for name in found for pair in pairing.pairs[name]])
    charted = {
        name: [{"status": pair.status, name: pair.ours, f"reference_{name}": pair.theirs} for pair in pairs]
        for name, pairs in pairing.pairs.items()
        if found[name]
    }
    plot_agreement(charted, f"{task.name} against {table.name}", plot_path)
    return f"Calipers less {table.name}, by {pairing.key}, with 95% intervals.\n{_summary(pairing, found)}"


def _agreements(pairs: Sequence[Pair]) -> dict[str, Agreement]:
    """Of all the cases that have our figure and, if some are for review, of the others."""
    measured = [pair for pair in pairs if pair.ours is not None]
    passed = [pair for pair in measured if pair.status == "ok"]
    subsets = {"all": measured} if len(passed) == len(measured) else {"all": measured, "ok": passed}
    return {
        cases: agreement([pair.ours or 0.0 for pair in chosen], [pair.theirs for pair in chosen])
        for cases, chosen in subsets.items()
        if len(chosen) >= LEAST_CASES
    }


def _row(name: str, cases: str, found: Agreement, pairs: Sequence[Pair]) -> dict[str, Any]:
    row: dict[str, Any] = {"column": name, "cases": cases, "left_out": len(pairs) - found.case_count}
    for key, value in found._asdict().items():
        is_estimate = isinstance(value, Estimate)
        row |= dict(zip((key, f"{key}_low", f"{key}_high"), value, strict=True)) if is_estimate else {key: value}
    return row


def _pair_row(key: str, name: str, pair: Pair) -> dict[str, Any]:
    difference = None if pair.ours is None else pair.ours - pair.theirs
    numbers = {"calipers": pair.ours, "reference": pair.theirs, "difference": difference}
    return {key: pair.case, "status": pair.status, "column": name, **numbers}


def _summary(pairing: Pairing, found: Mapping[str, Mapping[str, Agreement]]) -> str:
    lines = []
    for name, pairs in pairing.pairs.items():
        missing = sum(pair.ours is None for pair in pairs)
        lines.append(f"{name}: {len(pairs) - missing} with both numbers, {missing} without ours")
        for cases, each in found[name].items():
            digits = _decimals(found[name]["all"].sd)
            limits = f"{each.lower_limit.value:.{digits}f} to {each.upper_limit.value:.{digits}f}"
            lines.append(
                f"  {cases} {each.case_count}: bias {_text(each.bias, digits)}, limits of agreement {limits}, "
                f"ICC {_text(each.icc, 4)}"
            )
    if unmatched := pairing.unmatched:
        lines.append(f"Not among the results: {len(unmatched)}, such as {', '.join(unmatched[:_NAMES_SHOWN])}")
    return "\n".join(lines)


def _decimals(sd: float) -> int:
    """Enough for three figures of the differences' spread."""
    return min(4, max(0, 2 - math.floor(math.log10(sd)))) if sd else 2


def _text(estimate: Estimate, digits: int) -> str:
    if math.isnan(estimate.value):
        return "undefined"
    value, low, high = (f"{each:.{digits}f}" for each in estimate)
    return value if math.isnan(estimate.low) else f"{value} ({low} to {high})"
