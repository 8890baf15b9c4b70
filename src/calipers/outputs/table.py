"""CSV tables that we write."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from calipers.tables import spreadsheet_text


@contextmanager
def open_table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yield a function that adds a row. Each row is flushed, so an interrupted run keeps what it finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)

        def add_row(row: Mapping[str, Any]) -> None:
            writer.writerow([_cell(row.get(column)) for column in columns])
            file.flush()

        yield add_row


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> Path:
    """Write rows under the union of their keys."""
    with open_table(path, list({column: None for row in rows for column in row})) as add_row:
        for row in rows:
            add_row(row)
    return path


def _cell(value: Any) -> object:
    if isinstance(value, float):
        return round(value, 4) if value == value else None
    return spreadsheet_text(value)
