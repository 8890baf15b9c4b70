"""Measure many files into one folder of results. The command line and `monai.bundle run` both use this."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from calipers import __version__
from calipers.batch import folder
from calipers.batch.dispatch import Done
from calipers.batch.jobs import Job, Outcome, Plan, digest, input_stamps
from calipers.batch.journal import JOURNAL_NAME, Journal, open_journal
from calipers.batch.local import on_this_machine
from calipers.bundles.bundle import SHIPPED_FOLDER, Bundle
from calipers.core.result import MEASURED, Result
from calipers.core.task import Options, Task
from calipers.drawing.plain import pictures_of
from calipers.errors import CalipersError
from calipers.images import SpacingTable, as_spacing, find_inputs
from calipers.images.names import unique_stems
from calipers.images.spacing_table import TABLE_SOURCE
from calipers.outputs import saving
from calipers.outputs.faults import disk_faults_explained
from calipers.outputs.report import Case, write_report
from calipers.outputs.summary import ROWS_SHOWN, Summary
from calipers.progress import with_progress
from calipers.tables.writing import open_table


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a batch is calibrated, where it runs, and what it writes. No `device` means the best there is."""

    out: Path
    save: frozenset[str]
    spacing_mm: float | Sequence[float] | None = None
    spacing_csv: Path | None = None
    exams: Path | None = None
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
    """Write results.csv, one row an input in the given order. A file that fails gets an `error` row.

    What an earlier run into the same folder finished, and still holds, is not measured again.
    """
    _check(task, settings)
    exams = task.read_exams(settings.exams) if task.read_exams and settings.exams else None
    plan = _plan(task, bundle, settings)
    jobs = _jobs(plan, paths, settings)
    if not (plan.out / JOURNAL_NAME).exists():
        folder.check_ownership(plan, ())  # before leaving a journal in someone else's folder
    with disk_faults_explained(settings.out), open_journal(plan.out) as journal:
        folder.check_ownership(plan, journal.kinds())
        pending, stale = folder.split_work(plan, jobs, journal)
        summary = Summary(settings.out, resumed=len(jobs) - len(pending))
        with _workers(plan, pending, settings.cluster) as finishing:
            folder.clear(plan, pending, stale, journal)
            outcomes = with_progress(_in_order(plan, jobs, pending, finishing, journal), task.name, len(jobs))
            exam_outcomes = _write_table(plan, zip(jobs, outcomes, strict=True), exams, summary)
        folder.sweep(plan, journal)
        if saving.REPORT in plan.save:
            _write_report(plan, jobs, journal, exam_outcomes, summary)
    return summary


def _check(task: Task, settings: Settings) -> None:
    if settings.exams and not task.read_exams:
        raise CalipersError(f"{task.name} does not group files into exams")
    if settings.spacing_mm is not None:
        if settings.spacing_csv:
            raise CalipersError("give a spacing or a spacing table, not both")
        for size_mm in settings.spacing_mm if isinstance(settings.spacing_mm, Sequence) else [settings.spacing_mm]:
            as_spacing(size_mm)


def _plan(task: Task, bundle: Bundle, settings: Settings) -> Plan:
    return Plan(
        version=__version__,
        bundle=bundle,
        shipped=bundle.folder.parent == SHIPPED_FOLDER.resolve(),
        weights_sha256=bundle.weights_sha256,
        device=settings.device,
        options=task.checked_options(settings.options),
        save=settings.save,
        out=settings.out.absolute(),
        working_folder=Path.cwd(),
    )


def _jobs(plan: Plan, paths: Sequence[Path], settings: Settings) -> list[Job]:
    table = SpacingTable(settings.spacing_csv, paths) if settings.spacing_csv else None
    shared, source = digest(plan.model_digest(), plan.options), "given" if table is None else TABLE_SOURCE
    jobs = []
    for path, stem in zip(paths, unique_stems(paths, saving.file_endings(plan.task, "overlay")), strict=True):
        spacing_mm, fault, stamps = settings.spacing_mm, "", input_stamps(path)
        try:
            spacing_mm = spacing_mm if table is None else table.lookup(path)
        except CalipersError as error:
            fault = str(error)
        key = digest(shared, str(path), stem, stamps, spacing_mm and (spacing_mm, source), fault)
        jobs.append(Job(str(path), stem, key, sum(stamp[0] for stamp in stamps), spacing_mm, source, fault))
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
    """Jobs finish in any order. Each is recorded at once, and waits in the journal for its turn."""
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


def _write_table(plan: Plan, outcomes: Iterable[tuple[Job, Outcome]], exams: Any, summary: Summary) -> list[Outcome]:
    """Returns the exams' outcomes, whose rows come last."""
    task = plan.task
    with open_table(plan.out / saving.TABLE_NAME, saving.table_columns(task)) as add_row:
        for job, outcome in outcomes:
            saved: dict[str, str | None] = {
                kind: outcome.main_file(kind) for kind in ("mask", "overlay") if kind in plan.save
            }
            if outcome.failures:  # the mask stands in for an export that failed
                saved["mask"] = outcome.main_file("mask")
            add_row({**outcome.row, "reason": outcome.reason, **saved})
            _count(outcome, summary)
            summary.has_overlays |= bool(saved.get("overlay"))
            unlisted = job.spacing_source == TABLE_SOURCE and job.spacing_mm is None
            summary.unlisted += unlisted and outcome.status != "error"
            if exams:
                exams.add(Path(job.file), _for_exam(task, outcome))
        exam_outcomes = [Outcome.of(task, result) for result in (exams.results() if exams else ())]
        for outcome in exam_outcomes:
            add_row(outcome.row)
            _count(outcome, summary)
    return exam_outcomes


def _for_exam(task: Task, outcome: Outcome) -> Result:
    if task.from_exam_record and outcome.exam_record:
        return task.from_exam_record(outcome.row, outcome.exam_record)
    return Result(status=outcome.row["status"], reason=outcome.reason)


def _count(outcome: Outcome, summary: Summary) -> None:
    summary.statuses[outcome.status] += 1
    summary.unsaved += bool(outcome.failures)
    summary.uncalibrated += outcome.status in MEASURED and outcome.row["spacing_source"].startswith("none")
    summary.devices.update(filter(None, [outcome.device]))
    if len(summary.first_rows) < ROWS_SHOWN:
        words = "; ".join(filter(None, [outcome.headline, outcome.reason]))
        line = f"{outcome.status:8} {Path(outcome.row['file']).name}: {words}"
        summary.first_rows.append("".join(letter if letter.isprintable() else "?" for letter in line))


def _write_report(plan: Plan, jobs: Sequence[Job], journal: Journal, exams: list[Outcome], summary: Summary) -> None:
    # Folders that all the inputs share tell the reader nothing, and may name a person.
    common = os.path.commonprefix([job.file for job in jobs]).rfind(os.sep) + 1  # noqa: RUF071

    def case(outcome: Outcome, name: str) -> Case:
        figures = outcome.main_file(saving.REPORT)
        return Case(name, outcome.status, outcome.headline, outcome.reason, plan.out / figures if figures else None)

    measured = (outcome.row for job in jobs if (outcome := journal[job]).status in MEASURED)
    batch_figures = pictures_of(plan.task).batch_figures
    overview = batch_figures(measured, plan.options) if batch_figures else []
    cases = chain(
        (case(outcome, f"Exam {outcome.row['file']}") for outcome in exams),
        (case(journal[job], job.file[common:]) for job in jobs),
    )
    facts = {"Task": plan.task.name, "Model": plan.bundle.name, "Weights": plan.weights_sha256[:12]}
    write_report(facts, summary, overview, cases)
    summary.has_report = True
