"""A table of somebody else's numbers: which of its columns are our figures, and their values in our units."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from calipers.core.gestation import parse_age_days
from calipers.core.measurement import Measurement
from calipers.errors import CalipersError
from calipers.images.matching import EXAM_HEADINGS, FILE_HEADINGS
from calipers.tables.reading import Row, name_key, read_table

# By the ending of our column's name: the ways to write a unit, and how many of ours it is.
_UNITS: dict[str, dict[str, float]] = {
    "mm": {"mm": 1, "cm": 10},
    "mm2": {"mm2": 1, "cm2": 100},
    "mm3": {"mm3": 1, "cm3": 1000, "ml": 1000},
    "ml": {"ml": 1, "cm3": 1, "cc": 1},
    "g": {"g": 1, "grams": 1, "kg": 1000},
    "m2": {"m2": 1},
    "percent": {"percent": 1, "%": 1, "fraction": 100},
    "days": {"days": 1, "weeks": 7},
    "bpm": {"bpm": 1},
    "px": {"px": 1, "pixels": 1},
}
_NEVER_ASSUMED = ("px", "days")  # a bare "HC" is not in pixels, and a bare "GA" is seldom the picture's
_OTHER_NAMES = {
    "ef": ("lvef", "ejection fraction"),
    "edv": ("lvedv",),
    "esv": ("lvesv",),
    "edv_index": ("edvi", "lvedvi"),
    "esv_index": ("esvi", "lvesvi"),
    "la_volume": ("lav",),
    "la_volume_index": ("lavi",),
    "lv_mass_index": ("lvmi",),
    "gls": ("global longitudinal strain",),
    "efw": ("estimated fetal weight",),
    "heart_rate": ("hr",),
}
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_THOUSANDS_MARK = re.compile(r"(?<=\d)(?:[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}\b)|,(?=\d{3}\.\d)|\.(?=\d{3},\d))")


class Column(NamedTuple):
    """Their column for one of ours.

    Attributes:
        heading: Its name among a row's cells.
        unit: What its heading says of its numbers, or "".
    """

    ours: str
    heading: str
    unit: str = ""

    def value(self, row: Row, near: float | None) -> float | None:
        """A cell in our unit. Our own figure, `near`, tells 1,234 from 1.234, which are a thousand times apart."""
        if not row.has(self.heading):
            return None
        text, units = name_key(row[self.heading]), _units_of(self.ours)
        if "weeks" in units and (self.unit == "weeks" or re.search("[+w]", text)):
            return row.parsed(self.heading, parse_age_days)
        typed = next((unit for unit in units if re.search(rf"\d\s*{unit}$", text)), "")
        digits = _THOUSANDS_MARK.sub("", text.removesuffix(typed).strip())
        if not re.fullmatch(r"[-+−]?[\d.,]+(e[-+]?\d+)?", digits):
            raise row.error(f"{self.heading} must be a number or empty, not {row[self.heading]!r}")
        value = Row({self.heading: digits}, row.path, row.line).number(self.heading) * units.get(typed or self.unit, 1)
        is_thousands = near is not None and _THOUSANDS.fullmatch(digits) and near > 1000**0.5 * value
        return 1000 * value if is_thousands else value


def read_reference(
    path: Path, figures: Sequence[Measurement], named: Mapping[str, str]
) -> tuple[list[Row], list[Column]]:
    """A table's rows, with their `file` and `exam`, and its columns for the figures.

    Args:
        figures: Those to look for, by their usual headings.
        named: The headings that the user gave, by our columns' names. Each must be there.
    """
    meanings = Counter(each.code.meaning for each in figures if each.code and _ending(each.name) != "px")
    offered: dict[Column, Sequence[str]] = {}
    for each in figures:
        if heading := named.get(each.name):
            offered[Column(each.name, heading, _unit_in(heading, each.name))] = ()
        else:
            offered |= _usual_columns(each, bool(each.code and meanings[each.code.meaning] == 1))
    wanted = {"file": FILE_HEADINGS, "exam": (*EXAM_HEADINGS, "folder", "id", "subject", "subject id", "case id")}
    wanted |= {column.heading: tuple(aliases) for column, aliases in offered.items()}
    rows = read_table(path, wanted, optional=wanted.keys() - named.values())
    present = {heading for row in rows for heading, cell in row.cells.items() if cell}
    if not present & {"file", "exam"}:
        raise CalipersError(f"{path.name} needs rows, and a column named 'file' or 'exam' to say what each is about")
    found: dict[str, Column] = {}
    for column in offered:
        if column.heading in present:
            found.setdefault(column.ours, column)
    return rows, list(found.values())


def _usual_columns(figure: Measurement, by_meaning: bool) -> dict[Column, Sequence[str]]:
    """A column for each unit, ours first, with its other headings: "hc_mm", "HC (cm)", "Head circumference"."""
    ending = _ending(figure.name)
    stem = figure.name.removesuffix(f"_{ending}") if ending in _UNITS else figure.name
    names = [stem, *_OTHER_NAMES.get(stem, ()), *([figure.code.meaning] if figure.code and by_meaning else [])]
    columns: dict[Column, Sequence[str]] = {}
    for unit in filter(str.isalnum, _units_of(figure.name)):
        spellings = unit, unit.replace("2", "²").replace("3", "³"), f"in {unit}"
        columns[Column(figure.name, f"{stem}_{unit}", unit)] = [f"{name} {end}" for name in names for end in spellings]
    if ending not in _NEVER_ASSUMED:
        columns[Column(figure.name, stem)] = names
    return columns


def _unit_in(heading: str, ours: str) -> str:
    words = re.findall(r"[^\W_]+", name_key(heading))
    return next((word for word in reversed(words) if word in _units_of(ours)), "")


def _units_of(ours: str) -> Mapping[str, float]:
    return _UNITS.get(_ending(ours), {})


def _ending(ours: str) -> str:
    return ours.rpartition("_")[2]
