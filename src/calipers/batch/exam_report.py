"""What a batch gives the report: its exams, its files and the rows for its charts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from calipers.batch.exam_output import exam_row, headline_of
from calipers.batch.exams import Exams
from calipers.batch.jobs import Job, Plan
from calipers.batch.pregnancies import Pregnancies
from calipers.core.exam import ExamFile
from calipers.core.task import Options, Task
from calipers.drawing.plain import pictures_of
from calipers.outputs import saving
from calipers.outputs.report import ReportExam, ReportFile, write_report
from calipers.outputs.summary import Summary


def write_batch_report(plan: Plan, jobs: Sequence[Job], exams: Exams, options: Options, summary: Summary) -> None:
    """Write report.html, once the tables are written."""
    pictures, shared = pictures_of(plan.task), shared_folders(jobs)
    rows = _charted_rows(plan.task, exams, plan.working_folder)
    overview = pictures.batch_figures(rows, options) if pictures.batch_figures else []
    facts = {"Task": plan.task.name, "Model": plan.bundle.name, "Weights": plan.weights_sha256[:12]}
    write_report(
        facts, pictures.terms, summary, overview, _exams(plan.task, exams, shared), _files(plan.out, exams, shared)
    )


def shared_folders(jobs: Sequence[Job]) -> str:
    """The folders that all the inputs share, which tell the reader nothing and may name a person."""
    shared = os.path.commonprefix([job.file for job in jobs])  # noqa: RUF071
    return shared[: shared.rfind(os.sep) + 1]


def _exams(task: Task, exams: Exams, shared: str) -> Iterator[ReportExam]:
    """The exams, without the folders `shared` by all the inputs."""
    exam_figures = pictures_of(task).exam_figures
    for exam, result in exams.measured():
        figures = exam_figures(result) if exam_figures and result.measured else []
        yield ReportExam(
            name=_shown_name(result.exam, shared),
            status=result.status,
            headline=headline_of(result),
            reason=result.reason.replace(shared, "") if len(shared) > 1 else result.reason,
            figures=[figure for figure in figures if figure.get("rows") != []],
            files=[file.name.removeprefix(shared) for file in sorted(exam.files, key=_is_unmeasured)],
            used=[file.removeprefix(shared) for file in result.files],
        )


def _is_unmeasured(file: ExamFile) -> bool:
    return not file.result.measured


def _files(out: Path, exams: Exams, shared: str) -> Iterator[ReportFile]:
    for job, outcome in exams.files():
        name, exam = job.file.removeprefix(shared), _shown_name(outcome.row["exam"], shared)
        figures = out / saved if (saved := outcome.main_file(saving.REPORT)) else None
        yield ReportFile(name, outcome.status, outcome.caption, outcome.reason, exam, figures)


def _shown_name(exam: str, shared: str) -> str:
    """An exam's name without the `shared` folders, which end in a separator."""
    if exam and (exam == os.curdir or exam + os.sep == shared):
        return "(top folder)"
    return exam.removeprefix(shared)


def _charted_rows(task: Task, exams: Exams, working_folder: Path) -> Iterator[Mapping[str, Any]]:
    """The measured rows for the batch's charts. Where a task has its own rule, an exam stands for its files."""
    if task.exams:
        pregnancies = Pregnancies(working_folder)
        for group, exam, result in exams.with_groups():
            if result.measured:
                yield {**exam_row(result), "pregnancy": pregnancies.of(exam, group.stated)}
    for _, outcome in exams.files():
        if outcome.measured and not (task.exams and outcome.row["exam"]):
            yield outcome.row
