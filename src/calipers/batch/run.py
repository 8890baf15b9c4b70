"""Measure many files into one folder of results. The command line and `monai.bundle run` both use this."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from calipers import __version__
from calipers.batch import exam_sr, folder
from calipers.batch.corrections import EARLIER_MASKS, masks_by_stem
from calipers.batch.dispatch import Done
from calipers.batch.exam_facts import Known
from calipers.batch.exam_output import remove_exam_tables, write_exams
from calipers.batch.exam_report import write_batch_report
from calipers.batch.exams import Exams, Grouping
from calipers.batch.jobs import Job, Outcome, Plan, digest, input_stamps
from calipers.batch.journal import JOURNAL_NAME, Journal, open_journal
from calipers.batch.local import on_this_machine
from calipers.batch.naming import Naming
from calipers.batch.run_record import RunRecord
from calipers.batch.upgrade import KEPT_MASKS
from calipers.bundles.bundle import Bundle
from calipers.core.task import Options, Task
from calipers.datasets.reviewed import REVIEWED_NAME, is_reviewed_table, write_reviewed
from calipers.datasets.submitted import StoredLabel, submitted_labels
from calipers.errors import CalipersError
from calipers.files import is_same, remove
from calipers.images import SpacingTable, as_spacing, find_inputs
from calipers.outputs import saving
from calipers.outputs.faults import disk_faults_explained
from calipers.outputs.summary import Summary, passed_over_lines
from calipers.progress import with_progress
from calipers.tables.writing import open_table


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a batch is calibrated and grouped, where it runs, and what it writes.

    Attributes:
        named: The files and folders in which the inputs were found. The outputs mirror the folder that holds them all.
        device: None means the one that will finish first.
    """

    named: Sequence[Path] = ()
    out: Path
    save: frozenset[str]
    spacing_mm: float | Sequence[float] | None = None
    spacing_csv: Path | None = None
    exams: Path | None = None
    exam_per_folder: bool = False
    options: Options = field(default_factory=dict)
    device: str | None = None
    cluster: str | None = None
    passed_over: Counter[str] = field(default_factory=Counter)  # by `list_inputs`, for the summary


def list_inputs(
    task: Task, inputs: Sequence[str | Path], out: Path, passed_over: Counter[str] | None = None
) -> list[Path]:
    """The task's inputs, without an earlier run's masks and overlays. `passed_over` counts the rest by kind."""
    passed_over = Counter() if passed_over is None else passed_over
    used = any((out / name).exists() for name in (saving.TABLE_NAME, JOURNAL_NAME))
    kinds = (*saving.known_kinds(task), saving.TABLES, saving.AGREEMENT, exam_sr.FOLDER, EARLIER_MASKS)
    ours = [saving.output_folder(out, kind) for kind in kinds]
    paths = find_inputs(inputs, task.reads_series, skip=ours if used else [], passed_over=passed_over)
    if not paths:
        message = f"no images found in {', '.join(map(str, inputs))}"
        raise CalipersError(". ".join([message, *passed_over_lines(passed_over)]))
    return paths


def measure_batch(task: Task, bundle: Bundle, paths: Sequence[Path], settings: Settings) -> Summary:
    """Write results.csv, one row an input in the given order, and exams.csv. A file that fails gets an `error` row.

    What an earlier run into the same folder finished, and still holds, is not measured again.
    """
    with open_batch(task, bundle, paths, settings) as (summary, _):
        return summary


@contextmanager
def open_batch(
    task: Task, bundle: Bundle, paths: Sequence[Path], settings: Settings
) -> Iterator[tuple[Summary, Exams]]:
    """Do what `measure_batch` does, and yield while the results can still be read from the journal."""
    _check(settings)
    grouping = Grouping.of(task, paths, settings.options, settings.exams, settings.exam_per_folder)
    if len(paths) > 1 and (
        own := [each.flag for each in task.options if each.of_outline and each.name in grouping.given]
    ):
        raise CalipersError(f"{own[0]} is about one input, but there are {len(paths)}")
    plan = plan_of(task, bundle, replace(settings, options=grouping.options))
    table = SpacingTable(settings.spacing_csv, paths) if settings.spacing_csv else None
    if not (plan.out / JOURNAL_NAME).exists():
        folder.check_ownership(plan, ())  # before leaving a journal in someone else's folder
    with disk_faults_explained(settings.out), open_journal(plan.out, task.name) as journal:
        folder.check_ownership(plan, journal.kinds())
        naming = Naming(task, paths, settings.named, plan.out, journal)
        jobs, masks = _jobs(plan, naming.stems, settings.spacing_mm, table, grouping), masks_by_stem(plan.out, naming)
        pending = folder.pending_jobs(plan, jobs, journal, masks)
        summary, exams = Summary(settings.out, resumed=len(jobs) - len(pending)), Exams(task, grouping, jobs, journal)
        with folder.swept(plan, journal), _workers(plan, pending, settings.cluster) as finishing:
            naming.save()
            RunRecord.forget(journal)
            folder.clear(plan, pending, journal)
            remove_exam_tables(plan.out, journal, settings.exams)
            outcomes = with_progress(_in_order(plan, jobs, pending, finishing, journal), task.name, len(jobs))
            write_table(plan, exams.noting(outcomes), summary, plan.out / saving.TABLE_NAME)
        summary.passed_over = settings.passed_over
        summary = write_the_rest(plan, jobs, exams, grouping.given, summary)
        _note_unused_masks(summary, [name for stem, names in masks.items() if stem not in naming for name in names])
        _record(plan, jobs, grouping.given, settings).write(journal)
        yield summary, exams


def write_the_rest(plan: Plan, jobs: Sequence[Job], exams: Exams, options: Options, summary: Summary) -> Summary:
    """After results.csv: the exams, the list of reviewed cases and the report. Returns the summary of them all."""
    if exams:
        summary = write_exams(plan, exams, summary, partial(write_table, plan))
    exam_sr.discard_reports_set_aside(plan.out)
    _write_reviewed(plan, exams, summary)
    if saving.REPORT in plan.save:
        write_batch_report(plan, jobs, exams, options, summary)
    return summary


def _record(plan: Plan, jobs: list[Job], options: Options, settings: Settings) -> RunRecord:
    return RunRecord(
        task=plan.task.name,
        model=plan.bundle.name if plan.shipped else str(plan.bundle.folder),
        weights=None if plan.shipped else plan.bundle.weights_path.absolute(),
        weights_sha256=plan.weights_sha256,
        device=plan.device,
        options=options,
        save=plan.save,
        exams=settings.exams,
        exam_per_folder=settings.exam_per_folder,
        has_spacing_table=plan.has_spacing_table,
        passed_over=settings.passed_over,
        out=plan.out.resolve(),
        working_folder=plan.working_folder,
        jobs=jobs,
    )


def _check(settings: Settings) -> None:
    for table in filter(None, (settings.exams, settings.spacing_csv)):
        if is_same(table, settings.out / saving.TABLE_NAME):
            raise CalipersError(f"this run would replace its own table {table}; give a copy under another name")
    if settings.spacing_mm is not None:
        if settings.spacing_csv:
            raise CalipersError("give a spacing or a spacing table, not both")
        for size_mm in settings.spacing_mm if isinstance(settings.spacing_mm, Sequence) else [settings.spacing_mm]:
            as_spacing(size_mm)


def plan_of(task: Task, bundle: Bundle, settings: Settings) -> Plan:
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


def _jobs(
    plan: Plan,
    stems: Mapping[Path, str],
    given_mm: float | Sequence[float] | None,
    table: SpacingTable | None,
    grouping: Grouping,
) -> list[Job]:
    jobs, labels = [], submitted_labels(plan.task, stems)
    known_of = grouping.known_of_files(plan.task)
    for path, stem in stems.items():
        spacing_mm, fault = given_mm, ""
        try:
            spacing_mm = spacing_mm if table is None else table.lookup(path)
        except CalipersError as error:
            fault = str(error)
        jobs.append(job_of(plan, path, stem, spacing_mm, fault, labels.get(path), known_of(str(path))))
    return jobs


def job_of(
    plan: Plan,
    path: Path,
    stem: str,
    spacing_mm: float | Sequence[float] | None,
    fault: str,
    label: StoredLabel | None,
    known: Known | None,
) -> Job:
    stamps = input_stamps(path)
    key = digest(plan.key, str(path), stem, stamps, spacing_mm and (spacing_mm, plan.has_spacing_table), fault)
    if label:
        key = digest(key, label.checksum, label.record._replace(image=None))
    return Job(str(path), stem, key, sum(stamp[0] for stamp in stamps), spacing_mm, fault, known, label=label)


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
            folder.record(plan, done, journal)
            unfinished.difference_update(each.stem for each, _ in done)
        yield journal[job]


def write_table(plan: Plan, files: Iterable[tuple[Job, Outcome]], summary: Summary, path: Path) -> None:
    """Write each row as it comes, so that an interrupted run keeps it, and count it."""
    with open_table(path, saving.table_columns(plan.task)) as add_row:
        for job, outcome in files:
            saved = {kind: outcome.main_file(kind) for kind in plan.save & {"mask", "overlay"}}
            if outcome.failures or outcome.corrections:  # the mask stands in for an export that failed
                saved["mask"] = outcome.main_file("mask")
            if outcome.corrections:
                decision = outcome.row["decision"]
                summary.remarks[f"{decision} in review" if decision else "measured from a corrected mask"] += 1
            elif outcome.row.get("decision"):
                summary.remarks["from the label that was submitted in its studies folder"] += 1
            if outcome.failures:
                summary.unsaved += 1
            add_row({**outcome.row, "reason": outcome.reason, **saved})
            summary.files.add(outcome.status, job.file, outcome.caption, outcome.reason)
            summary.devices.update(filter(None, [outcome.device]))
            if plan.has_spacing_table and job.spacing_mm is None and outcome.status != "error":
                summary.remarks["not in the spacing table; these kept their own calibration, or none"] += 1
            if outcome.measured and outcome.spacing_mm is None:
                summary.remarks["without a pixel size, so no millimetres; see --spacing and --spacing-csv"] += 1
            if not outcome.row.get("exam") and (advice := plan.task.exam_rule.advise_alone(outcome.exam_record)):
                summary.remarks[advice] += 1
            if saved.get("overlay") and "Overlays" not in summary.outputs:
                summary.outputs["Overlays"] = saving.output_folder(summary.out, "overlay")


def _write_reviewed(plan: Plan, exams: Exams, summary: Summary) -> None:
    path = plan.out / REVIEWED_NAME
    if is_reviewed_table(path):
        remove(path)
    if not exams.journal.has_decisions():
        return
    if os.path.lexists(path):
        summary.outputs["Reviewed"] = f"not listed for training, since {path} is yours; move it, and measure again"
        return
    kept = [pair for pair in exams.files() if pair[1].measured and pair[1].corrections]
    write_reviewed(path, (_reviewed_row(plan, job, outcome) for job, outcome in kept))
    summary.outputs["Reviewed"] = summary.out / REVIEWED_NAME


def _reviewed_row(plan: Plan, job: Job, outcome: Outcome) -> dict[str, object]:
    image = os.path.realpath(plan.working_folder / job.file)
    with suppress(ValueError):  # it is on another drive
        image = os.path.relpath(image, plan.out.resolve())
    given_mm = map(str, outcome.spacing_mm or ()) if job.spacing_mm is not None else ()
    spacing = dict(zip(("spacing_x_mm", "spacing_y_mm"), given_mm, strict=False))
    return {**outcome.row, "task": plan.task.name, "image": image, "label": outcome.main_file("mask"), **spacing}


def _note_unused_masks(summary: Summary, names: Sequence[str]) -> None:
    if names:
        summary.outputs["Unused"] = f"{len(names)} in masks/ with no input's name, such as {min(names)}"
    if (summary.out / KEPT_MASKS).is_dir():
        summary.outputs["Earlier"] = f"{summary.out / KEPT_MASKS} has masks of 0.2.0 that the model now draws otherwise"
