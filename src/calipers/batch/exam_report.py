"""A batch's exams on the report's page."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from calipers.batch.exam_output import exam_row, headline_of
from calipers.batch.exams import Exams
from calipers.batch.jobs import Job
from calipers.batch.pregnancies import Pregnancies
from calipers.core.task import Task
from calipers.outputs.report import ReportItem

_FILES_SHOWN = 4


def shared_folders(jobs: Sequence[Job]) -> str:
    """The folders that all the inputs share, which tell the reader nothing and may name a person."""
    shared = os.path.commonprefix([job.file for job in jobs])  # noqa: RUF071
    return shared[: shared.rfind(os.sep) + 1]


def exam_items(exams: Exams, shared: str) -> Iterator[ReportItem]:
    """The exams, without the folders `shared` by all the inputs."""
    for exam in exams.results():
        names = [file.removeprefix(shared) for file in exam.files]
        if len(names) > _FILES_SHOWN:
            names[_FILES_SHOWN:] = [f"and {len(names) - _FILES_SHOWN} more"]
        reason = exam.reason.replace(shared, "") if len(shared) > 1 else exam.reason
        yield ReportItem(shown_name(exam.exam, shared), exam.status, headline_of(exam), reason, ", ".join(names))


def shown_name(exam: str, shared: str) -> str:
    """An exam's name without the `shared` folders, which end in a separator."""
    if exam and (exam == os.curdir or exam + os.sep == shared):
        return "(top folder)"
    return exam.removeprefix(shared)


def charted_rows(task: Task, exams: Exams, working_folder: Path) -> Iterator[Mapping[str, Any]]:
    """The measured rows for the batch's charts. Where a task has its own rule, an exam stands for its files."""
    if task.exams:
        pregnancies = Pregnancies(working_folder)
        for group, exam, result in exams.with_groups():
            if result.measured:
                yield {**exam_row(result), "pregnancy": pregnancies.of(exam, group.stated)}
    for _, outcome in exams.files():
        if outcome.measured and not (task.exams and outcome.row["exam"]):
            yield outcome.row
