"""The names that tables give to the two apical views and the two phases."""

from __future__ import annotations

import re
from collections.abc import Mapping

from calipers.errors import CalipersError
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
_OTHER_VIEWS = r"parasternal|subcostal|suprasternal|transgastric|esophag|axis|^p?[ls]ax|(3|5|three|five)c|^ap?[35]$"


def is_another_view(text: str) -> bool:
    """Whether a header's words name a view of the heart that is neither of the two."""
    return bool(re.search(_OTHER_VIEWS, _letters(text)))


def name_view(text: str) -> str:
    """ "4CH", "2CH", or "" for no text."""
    return text and _named(text, "view", _VIEWS, "4CH or 2CH")


def name_phase(text: str) -> str:
    """ "ED", "ES", or "" for a clip."""
    return _named(text, "phase", _PHASES, "ED or ES for a still, and empty for a clip")


def view_of(row: Row) -> str:
    return row.parsed("view", name_view)


def phase_of(row: Row) -> str:
    return row.parsed("phase", name_phase)


def _named(text: str, subject: str, patterns: Mapping[str, str], expected: str) -> str:
    for name, pattern in patterns.items():
        if re.fullmatch(pattern, _letters(text)):
            return name
    raise CalipersError(f"{subject} must be {expected}, not {text!r}")


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
