"""The cells of an Excel workbook, as the text that a person would type for them."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import openpyxl

from calipers.errors import CalipersError

MAX_WORKBOOK_BYTES = 20_000_000  # once unzipped
MAX_WORKBOOK_CELLS = 5_000_000


def read_sheets(path: Path) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, by its name. A formula gives the value that Excel saved for it."""
    try:
        with zipfile.ZipFile(path) as archive:
            unzipped_bytes = sum(part.file_size for part in archive.infolist())
        if unzipped_bytes > MAX_WORKBOOK_BYTES:
            raise CalipersError(f"{path.name} is too large: the limit is {MAX_WORKBOOK_BYTES:,} bytes once unzipped")
        with path.open("rb") as file:
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            sheets: dict[str, list[list[str]]] = {}
            for name, cells in _rows(workbook, path):
                sheets.setdefault(name, []).append(cells)
            return sheets
    except CalipersError:
        raise
    except Exception as error:  # openpyxl fails in many ways
        raise CalipersError(
            f"{path.name} is damaged, or is not an .xlsx workbook; save it as one, or as CSV"
        ) from error


def _rows(workbook: Any, path: Path) -> Iterator[tuple[str, list[str]]]:
    count = 0
    for sheet in workbook.worksheets:
        sheet.reset_dimensions()  # the size that a sheet states is often wrong
        for row in sheet.iter_rows() if sheet.sheet_state == "visible" else ():
            count += len(row) or 1
            if count > MAX_WORKBOOK_CELLS:
                raise CalipersError(f"{path.name} is too large: the limit is {MAX_WORKBOOK_CELLS:,} cells")
            yield sheet.title, ["" if cell.value is None else _typed(cell) for cell in row]


def _typed(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    digits = f"{value:.15g}"  # all that Excel keeps
    if set(cell.number_format) == {"0"}:  # shown with leading zeros, as in a patient's number
        return digits.zfill(len(cell.number_format))
    return digits
