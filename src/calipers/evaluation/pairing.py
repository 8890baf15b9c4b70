"""Pair a run's figures with somebody else's numbers for the same files or exams."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from calipers.errors import CalipersError
from calipers.evaluation.reference_table import Column, read_reference
from calipers.evaluation.saved_results import SavedTable
from calipers.tables.reading import Row

# Nearly all pairs differing by this much, or in sign, means another unit or convention, and no disagreement.
_OTHER_UNIT_RATIO, _NEARLY_ALL = 5, 0.9
_RANKS = ("_centile", "_z_score")  # these may truly differ so


class Pair(NamedTuple):
    """One case's two numbers. Ours is None where the case was declined, or the figure was left out."""

    case: str
    status: str
    ours: float | None
    theirs: float


@dataclass(frozen=True)
class Pairing:
    """A table's numbers beside ours.

    Attributes:
        key: "file" or "exam", whichever the table is about.
        pairs: By our column's name.
        unmatched: The table's names that are none of the run's.
    """

    key: str
    pairs: dict[str, list[Pair]]
    unmatched: list[str]


class _Reading(NamedTuple):
    """The table as if it were about files, or about exams: each of its rows, with its name and our row for that.

    Attributes:
        is_meant: Whether the table's layout says that it is about those.
    """

    saved: SavedTable
    is_meant: bool
    columns: list[Column]
    rows: list[tuple[Row, str, Row | None]]

    @property
    def has_matches(self) -> bool:
        return any(ours is not None for _, _, ours in self.rows)


def pair_up(tables: Sequence[SavedTable], path: Path, named: Mapping[str, str]) -> Pairing:
    """Pair the table at `path` with whichever of a run's `tables` it is about.

    `named` has our columns to compare, each with its heading in the table or "". If empty, all that it has are.
    """
    if unknown := [name for name in named if not any(name in table.measurements for table in tables)]:
        offered = dict.fromkeys(name for table in tables for name in table.figures)
        raise CalipersError(f"the results have no column {unknown[0]!r}; choose from {', '.join(offered)}")
    suited = [table for table in tables if named.keys() <= table.measurements.keys()]
    if not suited:
        raise CalipersError("those columns are in different tables; compare the files' and the exams' separately")
    reading = _choose(path, [_read(table, path, named) for table in suited], named)
    pairs = {column.ours: _pairs(reading, column) for column in reading.columns}
    for column in reading.columns:
        _check_scale(path, column, pairs[column.ours])
    return Pairing(reading.saved.key, pairs, [name for _, name, ours in reading.rows if ours is None])


def _read(saved: SavedTable, path: Path, named: Mapping[str, str]) -> _Reading:
    figures = [saved.measurements[name] for name in named or saved.figures]
    rows, columns = read_reference(path, figures, {name: heading for name, heading in named.items() if heading})
    key = saved.key if any(row[saved.key] for row in rows) else {"file": "exam", "exam": "file"}[saved.key]
    is_meant = _is_about_exams(rows, columns) == (saved.key == "exam")
    # Rows without a name are totals and notes.
    rows = [row for row in rows if row[key] and any(row.has(column.heading) for column in columns)]
    if key == "exam" and saved.key == "file":  # it may be a patient's name for several files, and then is no file's
        found = [(row, row[key], _lone_fit(saved, row, row[key])) for row in rows]
    else:
        found = [(row, row[key], saved.find(row, row[key])) for row in rows]
    return _Reading(saved, is_meant, columns, found)


def _lone_fit(saved: SavedTable, row: Row, name: str) -> Row | None:
    try:
        return saved.find(row, name)
    except CalipersError:
        return None


def _choose(path: Path, readings: Sequence[_Reading], named: Mapping[str, str]) -> _Reading:
    """The reading that the table's layout suggests, unless it matches no row."""
    usable = [reading for reading in readings if len(reading.columns) >= max(1, len(named))]
    if not usable:
        wanted = [name for name in named if not named[name]] or readings[0].saved.figures
        raise CalipersError(
            f"{path.name} has no numbers under {' or '.join(wanted[:4])}; "
            f'name its column, as in --column {wanted[0]}="Its heading"'
        )
    best = max(usable, key=lambda reading: (reading.has_matches, reading.is_meant))
    if not best.has_matches:
        theirs, ours = ", ".join(name for _, name, _ in best.rows[:2]), best.saved.rows[0][best.saved.key]
        raise CalipersError(f"no name in {path.name}, such as {theirs}, is among the results, such as {ours}")
    return best


def _is_about_exams(rows: Sequence[Row], columns: Sequence[Column]) -> bool:
    """Whether it names no files, or lists several for an exam and gives each exam one number in each column."""
    if not any(row["file"] for row in rows):
        return True
    exams = defaultdict(list)
    for row in filter(lambda row: row["exam"], rows):
        exams[row["exam"]].append(row)
    return any(len(listed) > 1 for listed in exams.values()) and all(
        len({row[column.heading] for row in listed if row.has(column.heading)}) <= 1
        for listed in exams.values()
        for column in columns
    )


def _pairs(reading: _Reading, column: Column) -> list[Pair]:
    pairs: dict[str, tuple[Pair, Row]] = {}
    for row, name, ours in reading.rows:
        figure = ours.number(column.ours) if ours and ours[column.ours] else None
        if (theirs := column.value(row, figure)) is None or ours is None:
            continue
        case = ours[reading.saved.key]
        pair, first = pairs.setdefault(case, (Pair(case, ours["status"], figure, theirs), row))
        if pair.theirs != theirs:
            raise row.error(
                f"{name} already has {first[column.heading]} for {column.heading}, on line {first.line}; "
                f"give one number for each {reading.saved.key}"
            )
    return [pair for pair, _ in pairs.values()]


def _check_scale(path: Path, column: Column, pairs: Sequence[Pair]) -> None:
    both = [(pair.ours, pair.theirs) for pair in pairs if pair.ours and pair.theirs]
    if not both or column.ours.endswith(_RANKS):
        return
    ratios = [ours / theirs for ours, theirs in both]
    where = f"{path.name} has {both[0][1]:g} for {column.heading} where {column.ours} is {both[0][0]:.4g}"
    if sum(ratio < 0 for ratio in ratios) >= _NEARLY_ALL * len(ratios):
        raise CalipersError(f"{where}, and so throughout; give its numbers our sign")
    is_far = [not 1 / _OTHER_UNIT_RATIO < abs(ratio) < _OTHER_UNIT_RATIO for ratio in ratios]
    if sum(is_far) >= _NEARLY_ALL * len(ratios):
        raise CalipersError(
            f"{where}, and so throughout; put its unit in its heading, as in 'HC (cm)' or 'EF (fraction)', "
            "or check the run's pixel size"
        )
