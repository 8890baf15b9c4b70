"""Read tables as spreadsheets save them, and keep text as text when writing one."""

from __future__ import annotations

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

from calipers.errors import CalipersError

MAX_TABLE_BYTES = 100_000_000
MAX_TABLE_LINES = 2_000_000
MAX_LINE_CHARACTERS = 100_000
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods", ".numbers")
_SEPARATORS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_UNKNOWN = ("", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "–", "—", "?", ".")

_Columns = Mapping[str, Sequence[str]]
_Records = Iterable[tuple[int, Sequence[str]]]  # each row's line and cells


@dataclass(frozen=True, slots=True)
class Row:
    """One row's cells under the caller's column names. An absent optional column reads as ""."""

    cells: Mapping[str, str]
    path: Path
    line: int

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def has(self, column: str) -> bool:
        """Whether a cell says anything, as against being empty or a mark such as "NA"."""
        return self[column].lower() not in _UNKNOWN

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


def read_table(path: str | Path, columns: _Columns, optional: Collection[str] = ()) -> list[Row]:
    """The rows of an .xlsx workbook, or of text that is separated by commas, semicolons, tabs or bars.

    `columns` maps each wanted name to its other accepted headings, best first. Headings match
    whatever their case, spaces and punctuation. Titles above the header, repeated headers and empty
    rows are passed over. Every column not in `optional` must be there.
    """
    path = Path(path)
    is_workbook = path.suffix.lower() in _WORKBOOK_SUFFIXES
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise CalipersError(f"{path.name} is too large: the limit is {MAX_TABLE_BYTES:,} bytes")
        (header_line, header), records = (_read_workbook if is_workbook else _read_text)(path, columns)
    except OSError as error:
        raise CalipersError(f"the table {path} cannot be opened: {error.strerror}") from error
    required = [name for name in columns if name not in optional]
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
    for line, record in records:
        cells = [cell.strip() for cell in record]
        if line <= header_line or not any(cells) or cells == header:
            continue
        row = Row({name: cells[at] for name, at in positions.items() if at < len(cells)}, path, line)
        if any(cells[len(header) :]) and not is_workbook:
            raise row.error("there are more cells than headings; put quotes around a cell that holds the separator")
        if any(row.cells.values()):
            rows.append(row)
    return rows


def table_in(folder: Path, name: str) -> Path | None:
    """The CSV table of that name in a folder, or the workbook with its stem."""
    found = [path for path in (folder / name, (folder / name).with_suffix(".xlsx")) if path.is_file()]
    if len(found) > 1:
        raise CalipersError(f"{folder} holds both {found[0].name} and {found[1].name}; keep only the one to use")
    return found[0] if found else None


def name_key(name: str) -> str:
    """The same for all the ways to type one name: in another case, with other spaces, or with accents apart."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def spreadsheet_text(value: object) -> object:
    """A cell that a spreadsheet will not run as a formula. Numbers pass unchanged."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _read_workbook(path: Path, columns: _Columns) -> tuple[tuple[int, list[str]], _Records]:
    """The header and rows of the sheet that names the most wanted columns."""
    from calipers.tables.workbooks import read_sheets

    sheets = read_sheets(path) or {"": []}
    headers = {name: _find_header(enumerate(rows, start=1), columns) for name, rows in sheets.items()}
    counts = {name: len(_positions(header, columns)) for name, (_, header) in headers.items()}
    best, *others = (name for name, count in counts.items() if count == max(counts.values()))
    if others and counts[best]:
        raise CalipersError(f"{path.name} has the same columns on the sheets {best!r} and {others[0]!r}; hide one")
    return headers[best], enumerate(sheets[best], start=1)


def _read_text(path: Path, columns: _Columns) -> tuple[tuple[int, list[str]], _Records]:
    """The header and rows with the separator that names the most wanted columns."""
    from ftfy import guess_bytes

    try:
        text = guess_bytes(path.read_bytes())[0].removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        raise CalipersError(f"{path.name} is damaged: its text is cut short") from error
    if "\0" in text:
        raise CalipersError(f"{path.name} is not a table of text; save it as CSV, or as a workbook named .xlsx")
    lines = list(islice(io.StringIO(text, newline=None), MAX_TABLE_LINES + 1))
    if len(lines) > MAX_TABLE_LINES or max(map(len, lines), default=0) > MAX_LINE_CHARACTERS:
        limit = f"{MAX_TABLE_LINES:,} lines of {MAX_LINE_CHARACTERS:,} characters"
        raise CalipersError(f"{path.name} is too large: the limit is {limit}")
    headers = {each: _find_header(_records(lines, each, path), columns) for each in _SEPARATORS}
    separator = max(headers, key=lambda each: (len(_positions(headers[each][1], columns)), -headers[each][0]))
    return headers[separator], _records(lines, separator, path)


def _records(lines: Sequence[str], separator: str, path: Path) -> _Records:
    # Only an open quote takes in both of the added lines.
    reader = csv.reader(chain(lines, "\n\n"), delimiter=separator, skipinitialspace=True)
    first_line = 1
    try:
        for cells in reader:
            if cells and reader.line_num > len(lines) + 1:
                raise csv.Error("a quotation mark is never closed")
            first_line = reader.line_num + 1
            yield reader.line_num, cells
    except csv.Error as error:
        raise CalipersError(f"{path.name}, line {first_line}: {error}") from error


def _find_header(records: _Records, columns: _Columns) -> tuple[int, list[str]]:
    """The line and cells of the earliest row that names the most wanted columns."""
    rows = []
    with suppress(CalipersError):  # the separator may be the wrong one; if not, reading the rows says so
        for line, cells in islice(records, _HEADER_SEARCH_LINES):
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((line, stripped))
    return max(rows, key=lambda row: len(_positions(row[1], columns)), default=(0, []))


def _positions(header: Sequence[str], columns: _Columns) -> dict[str, int]:
    headings = [_plain(cell) for cell in header]
    positions = {}
    for name, aliases in columns.items():
        if present := [heading for heading in map(_plain, [name, *aliases]) if heading in headings]:
            positions[name] = headings.index(present[0])
    return positions


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())
