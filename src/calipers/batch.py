"""Measure many files into one folder of results. The command line and `monai.bundle run` both use this."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import cv2

from calipers.bundles.bundle import Bundle
from calipers.bundles.model import Model
from calipers.errors import CalipersError
from calipers.images import Image, SpacingTable, as_spacing, find_inputs, read_image
from calipers.machine import core_count
from calipers.outputs import saving
from calipers.outputs.table import open_table
from calipers.progress import with_progress
from calipers.tasks.result import STATUSES, Result
from calipers.tasks.task import Prompts, Task

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_ROWS_SHOWN = 12


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a batch is calibrated, and what it writes."""

    out: Path
    save: frozenset[str]
    spacing_mm: float | Sequence[float] | None = None
    spacing_csv: Path | None = None
    exams: Path | None = None
    prompts: Prompts = field(default_factory=Prompts)
    device: str = "cpu"


@dataclass
class Summary:
    """What a batch did, for the person who started it."""

    out: Path
    statuses: Counter[str] = field(default_factory=Counter)
    unsaved: int = 0
    unlisted: int = 0
    uncalibrated: int = 0
    has_overlays: bool = False
    first_rows: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        more = self.statuses.total() - len(self.first_rows)
        lines = [*self.first_rows, *([f"… and {more} more"] if more else [])]
        lines.append(", ".join(f"{self.statuses[status]} {status}" for status in STATUSES if self.statuses[status]))
        if self.unsaved:
            lines.append(f"{self.unsaved} with an output that could not be saved; see their reason")
        if self.unlisted:
            lines.append(f"{self.unlisted} not in the spacing table; these kept their own calibration, or none")
        if self.uncalibrated:
            lines.append(
                f"{self.uncalibrated} without a pixel size, so no millimetres; see --spacing and --spacing-csv"
            )
        lines.append(f"Results:  {self.out / saving.TABLE_NAME}")
        if self.has_overlays:
            lines.append(f"Overlays: {self.out / 'overlays'}")
        return "\n".join(lines)


class _Outcome(NamedTuple):
    result: Result
    saved: dict[str, str]
    unlisted: bool = False


def list_inputs(task: Task, inputs: Sequence[str | Path], out: Path) -> list[Path]:
    """The task's inputs, without an earlier run's masks and overlays."""
    earlier = saving.output_folders(task, out) if (out / saving.TABLE_NAME).exists() else []
    paths = find_inputs(inputs, task.reads_series, skip=earlier)
    if not paths:
        raise CalipersError(f"no images found in {', '.join(map(str, inputs))}")
    return paths


def measure_batch(task: Task, bundle: Bundle, paths: Sequence[Path], settings: Settings) -> Summary:
    """Write results.csv, one row an input in the given order. A file that fails gets an `error` row."""
    _check(task, settings)
    spacing_table = SpacingTable(settings.spacing_csv) if settings.spacing_csv else None
    exams = task.read_exams(settings.exams) if task.read_exams and settings.exams else None
    workers = max(1, min(core_count(), len(paths), task.files_at_once or len(paths)))
    model = Model(bundle, threads=core_count() // workers, device=settings.device)

    earlier = [folder for folder in saving.output_folders(task, settings.out) if folder.is_dir()]

    def measure_file(job: tuple[Path, str]) -> _Outcome:
        path, stem = job
        for folder in earlier:
            saving.remove_outputs(task, folder, stem)
        try:
            image = read_image(path)
            calibrated = _calibrated(image, settings, spacing_table)
            result = task.measure(calibrated, model, settings.prompts)
            saved = saving.save_outputs(task, calibrated, result, settings.out, stem, settings.save)
            cells = {
                kind: paths[0].relative_to(settings.out).as_posix() for kind, paths in saved.paths.items() if paths
            }
            if saved.failures:
                cells["reason"] = "; ".join(filter(None, [result.reason, *saved.failures]))
            return _Outcome(result, cells, spacing_table is not None and calibrated is image)
        except Exception as error:  # one file must never end a cohort's run
            reason = str(error) if isinstance(error, CalipersError) else f"{type(error).__name__}: {error}"
            return _Outcome(Result(status="error", reason=reason, file=str(path), model=bundle.name), {})

    summary = Summary(settings.out)
    with open_table(settings.out / saving.TABLE_NAME, saving.table_columns(task)) as add_row:
        outcomes = map_in_order(measure_file, zip(paths, saving.unique_stems(paths), strict=True), workers)
        for outcome in with_progress(outcomes, task.name, len(paths)):
            _record(task, outcome, add_row, summary)
            if exams:
                exams.add(Path(outcome.result.file), outcome.result)
        for result in exams.results() if exams else ():
            _record(task, _Outcome(result, {}), add_row, summary)
    return summary


def map_in_order(function: Callable[[Item], Answer], items: Iterable[Item], workers: int) -> Iterator[Answer]:
    """Like `map` on several threads, with few answers waiting so that memory stays flat."""
    if workers == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # the cores are taken
    waiting: deque[Future[Answer]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)


def _check(task: Task, settings: Settings) -> None:
    task.check_prompts(settings.prompts)
    if settings.exams and not task.read_exams:
        raise CalipersError(f"{task.name} does not group files into exams")
    if settings.spacing_mm is not None:
        if settings.spacing_csv:
            raise CalipersError("give a spacing or a spacing table, not both")
        for size_mm in settings.spacing_mm if isinstance(settings.spacing_mm, Sequence) else [settings.spacing_mm]:
            as_spacing(size_mm)
    table = settings.out / saving.TABLE_NAME
    if table.exists():
        with table.open("rb") as file:
            if not b"file,status,reason,".startswith(file.read(19)):
                raise CalipersError(f"{table} was not written by Calipers, and would be lost; choose another folder")
        return
    for folder in saving.output_folders(task, settings.out):
        if folder.is_dir() and any(folder.iterdir()):
            raise CalipersError(f"{folder} holds files that Calipers did not write; choose another output folder")


def _calibrated(image: Image, settings: Settings, table: SpacingTable | None) -> Image:
    if settings.spacing_mm is not None:
        return image.with_spacing(settings.spacing_mm, "given")
    return table.apply(image) if table else image


def _record(task: Task, outcome: _Outcome, add_row: Callable[[dict[str, Any]], None], summary: Summary) -> None:
    result = outcome.result
    add_row({**saving.table_row(task, result), **outcome.saved})
    measured = result.status in ("ok", "review")
    summary.statuses[result.status] += 1
    summary.unsaved += "reason" in outcome.saved
    summary.unlisted += outcome.unlisted
    summary.uncalibrated += measured and result.spacing_source.startswith("none")
    summary.has_overlays |= "overlay" in outcome.saved
    if len(summary.first_rows) < _ROWS_SHOWN:
        words = "; ".join(filter(None, [task.headline(result) if measured else "", result.reason]))
        line = f"{result.status:8} {Path(result.file).name}: {words}"
        summary.first_rows.append("".join(letter if letter.isprintable() else "?" for letter in line))
