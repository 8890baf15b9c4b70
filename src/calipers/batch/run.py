"""Measure many files into one folder of results. The command line and `monai.bundle run` both use this."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from calipers import __version__
from calipers.batch import folder
from calipers.batch.dispatch import Done
from calipers.batch.exam_output import remove_exam_tables
from calipers.batch.exams import Exams
from calipers.batch.finished import Batch
from calipers.batch.jobs import Job, Outcome, Plan, digest, input_stamps
from calipers.batch.journal import JOURNAL_NAME, Journal, open_journal
from calipers.batch.local import on_this_machine
from calipers.bundles.bundle import Bundle
from calipers.core.task import Options, Task
from calipers.errors import CalipersError
from calipers.images import SpacingTable, as_spacing, find_inputs
from calipers.images.names import unique_stems
from calipers.outputs import saving
from calipers.outputs.faults import disk_faults_explained
from calipers.outputs.summary import Summary
from calipers.progress import with_progress


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a batch is calibrated and grouped, where it runs, and what it writes. No `device` means the best there is."""

    out: Path
    save: frozenset[str]
    spacing_mm: float | Sequence[float] | None = None
    spacing_csv: Path | None = None
    exams: Path | None = None
    exam_per_folder: bool = False
    options: Options = field(default_factory=dict)
    device: str | None = None
    cluster: str | None = None


def list_inputs(task: Task, inputs: Sequence[str | Path], out: Path) -> list[Path]:
    """The task's inputs, without an earlier run's masks and overlays."""
    used = any((out / name).exists() for name in (saving.TABLE_NAME, JOURNAL_NAME))
    paths = find_inputs(inputs, task.reads_series, skip=saving.output_folders(task, out) if used else [])
    if not paths:
        raise CalipersError(f"no images found in {', '.join(map(str, inputs))}")
    return paths


def measure_batch(task: Task, bundle: Bundle, paths: Sequence[Path], settings: Settings) -> Summary:
    """Write results.csv, one row an input in the given order, and exams.csv. A file that fails gets an `error` row.

    What an earlier run into the same folder finished, and still holds, is not measured again.
    """
    with open_batch(task, bundle, paths, settings) as batch:
        return batch.summary


@contextmanager
def open_batch(task: Task, bundle: Bundle, paths: Sequence[Path], settings: Settings) -> Iterator[Batch]:
    """Do what `measure_batch` does, and yield the batch while its results can be read."""
    _check(settings)
    exams = Exams(task, paths, task.checked_options(settings.options), settings.exams, settings.exam_per_folder)
    plan = _plan(task, bundle, replace(settings, options=exams.options))
    jobs = _jobs(plan, paths, settings)
    if not (plan.out / JOURNAL_NAME).exists():
        folder.check_ownership(plan, ())  # before leaving a journal in someone else's folder
    with disk_faults_explained(settings.out), open_journal(plan.out) as journal:
        folder.check_ownership(plan, journal.kinds())
        pending, stale = folder.split_work(plan, jobs, journal)
        batch = Batch(plan, jobs, journal, exams, Summary(settings.out, resumed=len(jobs) - len(pending)))
        with _workers(plan, pending, settings.cluster) as finishing:
            folder.clear(plan, pending, stale, journal)
            remove_exam_tables(plan.out, journal, settings.exams)
            batch.write_tables(with_progress(_in_order(plan, jobs, pending, finishing, journal), task.name, len(jobs)))
        folder.sweep(plan, journal)
        if saving.REPORT in plan.save:
            batch.write_report(task.checked_options(settings.options))
        yield batch


def _check(settings: Settings) -> None:
    for table in filter(None, (settings.exams, settings.spacing_csv)):
        if table.resolve() == (settings.out / saving.TABLE_NAME).resolve():
            raise CalipersError(f"this run would replace its own table {table}; give a copy under another name")
    if settings.spacing_mm is not None:
        if settings.spacing_csv:
            raise CalipersError("give a spacing or a spacing table, not both")
        for size_mm in settings.spacing_mm if isinstance(settings.spacing_mm, Sequence) else [settings.spacing_mm]:
            as_spacing(size_mm)


def _plan(task: Task, bundle: Bundle, settings: Settings) -> Plan:
    return Plan(
        version=__version__,
        bundle=bundle,
        shipped=bundle.weights_path == task.bundle_folder.resolve() / bundle.name / "models" / "model.pt",
        weights_sha256=bundle.weights_sha256,
        device=settings.device,
        options=settings.options,
        has_spacing_table=settings.spacing_csv is not None,
        save=settings.save,
        out=settings.out.absolute(),
        working_folder=Path.cwd(),
    )


def _jobs(plan: Plan, paths: Sequence[Path], settings: Settings) -> list[Job]:
    table = SpacingTable(settings.spacing_csv, paths) if settings.spacing_csv else None
    shared = digest(plan.model_digest(), plan.options)
    jobs = []
    for path, stem in zip(paths, unique_stems(paths, saving.file_endings(plan.task, "overlay")), strict=True):
        spacing_mm, fault, stamps = settings.spacing_mm, "", input_stamps(path)
        try:
            spacing_mm = spacing_mm if table is None else table.lookup(path)
        except CalipersError as error:
            fault = str(error)
        key = digest(shared, str(path), stem, stamps, spacing_mm and (spacing_mm, plan.has_spacing_table), fault)
        jobs.append(Job(str(path), stem, key, sum(stamp[0] for stamp in stamps), spacing_mm, fault))
    return jobs


def _workers(plan: Plan, jobs: Sequence[Job], cluster: str | None) -> AbstractContextManager[Iterator[Done]]:
    if not jobs:
        return nullcontext(iter(()))
    if not cluster:
        return on_this_machine(plan, jobs)
    from calipers.batch.cluster import on_cluster

    return on_cluster(plan, jobs, cluster)


def _in_order(
    plan: Plan, jobs: Sequence[Job], pending: Sequence[Job], finishing: Iterator[Done], journal: Journal
) -> Iterator[Outcome]:
    """Yield the outcomes in the jobs' order. Each is recorded as it comes, and waits in the journal for its turn."""
    unfinished = {job.stem for job in pending}
    for job in jobs:
        while job.stem in unfinished:
            done = next(finishing)
            for failed in (each for each, outcome in done if outcome.status == "error"):
                for kind in (*plan.save, saving.TABLES):  # its worker may have died while writing
                    saving.remove_outputs(plan.task, plan.out, kind, failed.stem)
            journal.add(done)
            unfinished.difference_update(each.stem for each, _ in done)
        yield journal[job]
