"""The names that tables give to the two apical views and the two phases."""

from __future__ import annotations

import re
from collections.abc import Mapping

from calipers.tables.reading import Row

VIEW_HEADINGS = ("plane",)
PHASE_HEADINGS = ("instant",)

_VIEWS = {
    "4CH": r"(a|ap|apical)?(4|four)(c|ch|chambers?)?(view)?",
    "2CH": r"(a|ap|apical)?(2|two)(c|ch|chambers?)?(view)?",
}
_PHASES = {
    "ED": r"ed|(end)?diastol(e|ic)",
    "ES": r"es|(end)?systol(e|ic)",
    "": r"clip|cine|video|loop|sequence|all|na|",
}


def view_of(row: Row) -> str:
    """ "4CH", "2CH", or "" for an empty cell."""
    return row["view"] and _named(row, "view", _VIEWS, "4CH or 2CH")


def phase_of(row: Row) -> str:
    """ "ED", "ES", or "" for a clip."""
    return _named(row, "phase", _PHASES, "ED or ES for a still, and empty for a clip")


def _named(row: Row, column: str, patterns: Mapping[str, str], expected: str) -> str:
    text = re.sub(r"[\W_]", "", row[column].casefold())
    for name, pattern in patterns.items():
        if re.fullmatch(pattern, text):
            return name
    raise row.error(f"{column} must be {expected}, not {row[column]!r}")
