"""CSV tables that we write."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calipers.files import patiently, write_bytes
from calipers.tables.reading import spreadsheet_text


@contextmanager
def open_table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yield a function that adds a row. Each is written at once, and whole even if the disk fills."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with patiently(lambda: path.open("wb", buffering=0)) as file:

        def add_row(row: Mapping[str, Any]) -> None:
            line, end = _line(_cell(row.get(column)) for column in columns), file.tell()
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError:
                file.truncate(end)
                raise

        add_row(dict(zip(columns, columns, strict=True)))
        yield add_row


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
    """Write rows under the union of their keys."""
    columns = list({column: None for row in rows for column in row})
    lines = (_line(_cell(row.get(column)) for column in columns) for row in rows)
    write_bytes(path, _line(columns) + b"".join(lines))
    return path


def _line(cells: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> object:
    if isinstance(value, float):
        return round(value, 4) if value == value else None
    return spreadsheet_text(value)
