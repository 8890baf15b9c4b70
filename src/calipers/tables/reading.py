"""Read CSV tables as spreadsheets save them, and keep text as text when writing one."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from calipers.errors import CalipersError

MAX_TABLE_BYTES = 100_000_000
MAX_TABLE_LINES = 2_000_000
MAX_LINE_CHARACTERS = 100_000
_WORKBOOK_STARTS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_SAVE_AS = 'save it from the spreadsheet as "CSV UTF-8"'
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 50


@dataclass(frozen=True, slots=True)
class Row:
    """One row's cells under the caller's column names. An absent optional column reads as ""."""

    cells: Mapping[str, str]
    path: Path
    line: int

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str, unit: str = "") -> float:
        """A cell as a finite number, with a decimal point or comma, and optionally followed by `unit`."""
        text = name_key(self[column]).removesuffix(unit).replace(",", ".").replace("\N{MINUS SIGN}", "-")
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} must be a number, not {self[column]!r}")
        return value

    def parsed(self, column: str, parse: Callable[[str], Any]) -> Any:
        """What `parse` makes of a cell. Its error is given the table's name and the line."""
        try:
            return parse(self[column])
        except CalipersError as error:
            raise self.error(str(error)) from error

    def require(self, *columns: str) -> None:
        for column in columns:
            if not self[column]:
                raise self.error(f"{column} is empty")

    def error(self, message: str) -> CalipersError:
        return CalipersError(f"{self.path.name}, line {self.line}: {message}")


def read_table(path: str | Path, columns: Mapping[str, Sequence[str]], optional: Collection[str] = ()) -> list[Row]:
    """The rows of a UTF-8 table, separated by commas, semicolons, tabs or bars.

    `columns` maps each wanted name to its other accepted headings, best first. Headings match
    whatever their case, spaces and punctuation. Titles above the header, repeated headers and empty
    rows are passed over. Every column not in `optional` must be there.
    """
    path = Path(path)
    lines = _read_lines(path)
    required = [name for name in columns if name not in optional]
    separator, header_line, header = _find_header(lines, columns)
    positions = _positions(header, columns)
    if missing := [name for name in required if name not in positions]:
        accepted = "; ".join(" or ".join(map(repr, dict.fromkeys([name, *columns[name][:3]]))) for name in missing)
        found = f"Its header is: {', '.join(header)[:200]}" if header else "It is empty"
        raise CalipersError(f"{path.name} has no column named {accepted}. {found}")
    headings = [_plain(cell) for cell in header]
    for position in positions.values():
        if headings.count(headings[position]) > 1:
            raise CalipersError(f"{path.name} has two columns named {header[position]!r}; remove one")

    rows = []
    reader = _reader([*lines, "\n", "\n"], separator)  # only an open quote takes in both of the added lines
    first_line = 1
    try:
        for cells in reader:
            if cells and reader.line_num > len(lines) + 1:
                raise csv.Error("a quotation mark is never closed")
            first_line = reader.line_num + 1
            cells = [cell.strip() for cell in cells]
            if reader.line_num <= header_line or not any(cells) or cells == header:
                continue
            row = Row({name: cells[at] for name, at in positions.items() if at < len(cells)}, path, reader.line_num)
            if any(cells[len(header) :]):
                raise row.error(
                    f"there are more cells than headings; put quotes around a cell that holds {separator!r}"
                )
            if any(row.cells.values()):
                rows.append(row)
    except csv.Error as error:
        raise CalipersError(f"{path.name}, line {first_line}: {error}") from error
    return rows


def name_key(name: str) -> str:
    """The same for all the ways to type one name: in another case, with other spaces, or with accents apart."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def spreadsheet_text(value: object) -> object:
    """A cell that a spreadsheet will not run as a formula. Numbers pass unchanged."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _read_lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise CalipersError(f"{path.name} is too large: the limit is {MAX_TABLE_BYTES:,} bytes")
        with path.open("rb") as raw, io.TextIOWrapper(raw, encoding="utf-8-sig") as file:
            if raw.peek().startswith(_WORKBOOK_STARTS):
                raise CalipersError(f"{path.name} is an Excel or other workbook, not a CSV table; {_SAVE_AS}")
            lines = list(islice(file, MAX_TABLE_LINES + 1))
    except OSError as error:
        raise CalipersError(f"the table {path} cannot be opened: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise CalipersError(f"{path.name} is not UTF-8 text; {_SAVE_AS}") from error
    if len(lines) > MAX_TABLE_LINES or max(map(len, lines), default=0) > MAX_LINE_CHARACTERS:
        limit = f"{MAX_TABLE_LINES:,} lines of {MAX_LINE_CHARACTERS:,} characters"
        raise CalipersError(f"{path.name} is too large: the limit is {limit}")
    if any("\0" in line for line in lines):
        raise CalipersError(f"{path.name} is not UTF-8 text; {_SAVE_AS}")
    return lines


def _reader(lines: Iterable[str], separator: str):  # type: ignore[no-untyped-def]  # csv does not export its reader's type
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_header(lines: Sequence[str], columns: Mapping[str, Sequence[str]]) -> tuple[str, int, list[str]]:
    """The separator, line and cells of the earliest line that names the most wanted columns."""
    best: tuple[str, int, list[str]] = (",", 0, [])
    best_count = -1
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES], start=1):
        for separator in _SEPARATORS:
            cells = [cell.strip() for cell in next(_reader([line], separator), [])]
            count = len(_positions(cells, columns))
            if any(cells) and count > best_count:
                best, best_count = (separator, number, cells), count
    return best


def _positions(header: Sequence[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = [_plain(cell) for cell in header]
    positions = {}
    for name, aliases in columns.items():
        if present := [heading for heading in map(_plain, [name, *aliases]) if heading in headings]:
            positions[name] = headings.index(present[0])
    return positions


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())
