"""The Python interface to many files and their exams."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from calipers.batch.exams import restored
from calipers.batch.run import Settings, list_inputs, open_batch
from calipers.errors import CalipersError
from calipers.outputs.saving import DEFAULT_SAVE, parse_save
from calipers.tasks import get_task

_Path = str | PathLike[str]


class MeasuredExams(NamedTuple):
    """The rows of results.csv and of exams.csv, as results with an attribute for each column."""

    files: list[Any]
    exams: list[Any]


def measure_exams(
    task: str,
    inputs: _Path | Iterable[_Path],
    *,
    exams: _Path | None = None,
    exam_per_folder: bool = False,
    out: _Path | None = None,
    save: str | Iterable[str] | None = None,
    spacing_mm: float | Sequence[float] | None = None,
    spacing_csv: _Path | None = None,
    model: str | Path | None = None,
    device: str | None = None,
    cluster: str | None = None,
    **options: Any,
) -> MeasuredExams:
    """Measure files and folders, and group them into exams, as `calipers measure` does.

    Args:
        task: Such as "fetal-head".
        inputs: One or more files, or folders to search.
        exams: A table with the columns `exam` and `file`. Without it, DICOM files are grouped by their study.
        exam_per_folder: Group by the folder that holds each file, unless there is a table.
        out: A folder for the command's tables and files, from which a later call resumes. By default nothing is kept.
        save: With `out`, the kinds of file to write, such as "mask,report". The default is masks and overlays.
        spacing_mm: The pixel size of every input, in place of its own.
        spacing_csv: A table of pixel sizes by file.
        model: A shipped bundle's name or a trained bundle's folder.
        device: "cpu", or a torch device such as "cuda".
        cluster: The address of a Dask scheduler to run on. It needs an `out` that its workers can see.
        options: The task's own, such as `age_days`.

    Returns:
        Two lists of results, `files` and `exams`. A file that cannot be read has the status "error". The results hold
        no masks, so that a cohort fits in memory. `calipers.measure` gives a mask, and `out` saves them all.

    Raises:
        CalipersError: If a table, an option, the model or the output folder cannot be used.

    Example:
        >>> files, exams = calipers.measure_exams("fetal-head", "export", exams="visits.csv")
        >>> [(exam.exam, exam.status, exam.hc_mm, exam.hc_centile) for exam in exams]
    """
    chosen = get_task(task)
    if out is None and (save or cluster):
        raise CalipersError("give `out`, the folder to write to, with `save` or `cluster`")
    if save is None:
        save = "none" if out is None else DEFAULT_SAVE
    named = [Path(each) for each in ([inputs] if isinstance(inputs, (str, PathLike)) else inputs)]
    with TemporaryDirectory(prefix="calipers-", ignore_cleanup_errors=True) as scratch:
        settings = Settings(
            named=named,
            out=Path(scratch if out is None else out),
            save=parse_save(save, chosen),
            spacing_mm=spacing_mm,
            spacing_csv=None if spacing_csv is None else Path(spacing_csv),
            exams=None if exams is None else Path(exams),
            exam_per_folder=exam_per_folder,
            options=options,
            device=device,
            cluster=cluster,
        )
        paths = list_inputs(chosen, named, settings.out, settings.passed_over)
        with open_batch(chosen, chosen.bundle(model), paths, settings) as (_, batch):
            return MeasuredExams([restored(chosen, outcome) for _, outcome in batch.files()], [*batch.results()])
