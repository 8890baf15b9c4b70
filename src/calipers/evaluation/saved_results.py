"""A finished run's tables, read back as its files' and its exams' figures."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from calipers.core.measurement import NO_UNITS, PIXELS, Measurement
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.images.folders import natural_key
from calipers.images.formats import image_stem
from calipers.images.matching import FileMatcher
from calipers.outputs.saving import TABLE_NAME
from calipers.tables.reading import Row, name_key, read_table
from calipers.tasks import get_task, task_names

_MAX_NAMED = 3


@dataclass(frozen=True)
class SavedTable:
    """results.csv or exams.csv.

    Attributes:
        key: "file" or "exam", the column that names a row.
        measurements: Its columns of numbers.
        figures: Those that say something of the anatomy, as against a place in the picture or a given fact.
    """

    key: str
    rows: Sequence[Row]
    measurements: dict[str, Measurement]
    figures: Sequence[str]

    def find(self, theirs: Row, name: str) -> Row | None:
        """The row that another table's row means by `name`. One that fits several is an error that names them."""
        if self._on_disk:
            fits = [self._on_disk[path] for path in self._matcher.fits(Row({"file": name}, theirs.path, theirs.line))]
        else:
            fits = self._fitting(name)
        if len(fits) > 1:
            named = ", ".join(row[self.key] for row in fits[:_MAX_NAMED])
            raise theirs.error(f"{name} fits {len(fits)} {self.key}s, such as {named}; give more of its path")
        return fits[0] if fits else None

    @cached_property
    def _on_disk(self) -> dict[Path, Row]:
        """The rows by their files, if those are still where the run found them. Folders then tell namesakes apart."""
        paths = {Path(_unescaped(row["file"])): row for row in self.rows} if self.key == "file" else {}
        return paths if all(path.exists() for path, row in paths.items() if row["status"] != "error") else {}

    @cached_property
    def _matcher(self) -> FileMatcher:
        return FileMatcher(self._on_disk)

    def _fitting(self, name: str) -> list[Row]:
        """The rows of that name, or else those whose names end in it, or else the one whose name is most of its end."""
        parts = _parts(name)
        for spelling in dict.fromkeys([parts, _without_suffix(parts)] if self.key == "file" else [parts]):
            if fits := self._by_name.get(spelling) or self._by_end.get(spelling):
                return fits
        return next(filter(None, (self._by_name.get(parts[start:]) for start in range(1, len(parts)))), [])

    @cached_property
    def _by_name(self) -> dict[tuple[str, ...], list[Row]]:
        rows = defaultdict(list)
        for row in self.rows:
            parts = _parts(row[self.key])
            for spelling in {parts, _without_suffix(parts) if self.key == "file" else parts}:
                rows[spelling].append(row)
        return rows

    @cached_property
    def _by_end(self) -> dict[tuple[str, ...], list[Row]]:
        rows: dict[tuple[str, ...], list[Row]] = defaultdict(list)
        for parts, named in self._by_name.items():
            for start in range(1, len(parts)):
                rows[parts[start:]] += named
        return rows


def read_results(folder: Path) -> tuple[Task, list[SavedTable]]:
    """The run's task, the table of its files, and that of its exams if it has any."""
    if not (folder / TABLE_NAME).is_file():
        raise CalipersError(f"{folder} has no {TABLE_NAME}; give the folder that `calipers measure` wrote")
    tasks = [get_task(name) for name in task_names()]
    rows = _rows(folder / TABLE_NAME, "file", [column for task in tasks for column in task.columns])
    present = {column for row in rows for column in row.cells} - {"file", "status"}
    task = max(tasks, key=lambda task: len(present & {*task.columns}) / len(present | {*task.columns}))
    if not present:
        raise CalipersError(f"{folder / TABLE_NAME} has no figures of any installed task")
    tables = [_saved(task, "file", task.result, rows)]
    if exams := _exams_table(folder):
        result = task.exam_rule.result
        tables.append(_saved(task, "exam", result, _rows(exams, "exam", [*result.measurements()])))
    return task, tables


def _exams_table(folder: Path) -> Path | None:
    """A run writes exams-2.csv and so on where a table of the user's has the name."""
    names = sorted((path.stem for path in folder.glob("exams*.csv") if _is_ours(path)), key=natural_key)
    return folder / f"{names[-1]}.csv" if names else None


def _is_ours(path: Path) -> bool:
    number = path.stem.removeprefix("exams").removeprefix("-")
    try:
        return (not number or number.isdigit()) and bool(read_table(path, {"exam": (), "status": (), "weights": ()}))
    except CalipersError:
        return False


def _rows(path: Path, key: str, columns: Sequence[str]) -> list[Row]:
    return read_table(path, dict.fromkeys([key, "status", *columns], ()), optional=columns)


def _saved(task: Task, key: str, result: type[Result], rows: Sequence[Row]) -> SavedTable:
    measurements = result.measurements()
    figures = [
        name
        for name, each in measurements.items()
        if (each.code or each.unit not in (NO_UNITS, PIXELS)) and name not in task.exam_rule.facts
    ]
    return SavedTable(key, rows, measurements, figures)


def _unescaped(name: str) -> str:
    """Without the mark that keeps a spreadsheet from running a name as a formula."""
    return name[1:] if name.startswith(("'=", "'+", "'-", "'@")) else name


def _parts(name: str) -> tuple[str, ...]:
    parts = name_key(_unescaped(name)).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", "..")) or (".",)


def _without_suffix(parts: tuple[str, ...]) -> tuple[str, ...]:
    return (*parts[:-1], image_stem(Path(parts[-1])))
