"""What is written of a batch as a whole: its tables, its summary and its report."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from calipers.batch.exam_output import write_exam_table
from calipers.batch.exam_report import charted_rows, exam_items, shown_name
from calipers.batch.exams import Exams
from calipers.batch.jobs import Job, Outcome, Plan
from calipers.batch.journal import Journal
from calipers.core.exam import ExamResult
from calipers.core.task import Options
from calipers.drawing.plain import pictures_of
from calipers.files import replacing
from calipers.outputs import saving
from calipers.outputs.report import ReportItem, write_report
from calipers.outputs.summary import Summary
from calipers.tables.writing import open_table


@dataclass
class Batch:
    """A batch's results, which stay in its journal and are read from there each time."""

    plan: Plan
    jobs: Sequence[Job]
    journal: Journal
    grouping: Exams
    summary: Summary

    def files(self) -> Iterator[tuple[Job, Outcome]]:
        return ((job, self.grouping.completed(job, self.journal[job])) for job in self.jobs)

    def exams(self) -> Iterator[ExamResult]:
        return self.grouping.results(self.journal)

    def write_tables(self, outcomes: Iterable[Outcome]) -> None:
        """Write each row as it comes, so that an interrupted run keeps it, and again once the exams are known."""
        table = self.plan.out / saving.TABLE_NAME
        self._write_results(table, self.grouping.noting(zip(self.jobs, outcomes, strict=True)))
        if self.grouping:
            self.summary = Summary(self.summary.out, resumed=self.summary.resumed)
            write_exam_table(self.plan.task.exam_rule, self.exams(), self.journal, self.summary)
            with replacing(table) as partial:
                self._write_results(partial, self.files())

    def write_report(self, options: Options) -> None:
        """Write the page, without the folders that all the inputs share: they tell nothing, and may name a person."""
        plan, task = self.plan, self.plan.task
        shared = os.path.commonprefix([job.file for job in self.jobs])  # noqa: RUF071
        shared = shared[: shared.rfind(os.sep) + 1]

        def item(job: Job, outcome: Outcome) -> ReportItem:
            name, exam = job.file.removeprefix(shared), shown_name(outcome.row["exam"], shared)
            figures = plan.out / saved if (saved := outcome.main_file(saving.REPORT)) else None
            return ReportItem(name, outcome.status, outcome.headline, outcome.reason, exam, figures)

        charted = charted_rows(task, self.exams(), (outcome for _, outcome in self.files()))
        overview = chart(charted, options) if (chart := pictures_of(task).batch_figures) else []
        facts = {"Task": task.name, "Model": plan.bundle.name, "Weights": plan.weights_sha256[:12]}
        files = (item(job, outcome) for job, outcome in self.files())
        write_report(
            facts | {"Calipers": plan.version}, self.summary, overview, exam_items(self.exams(), shared), files
        )

    def _write_results(self, path: Path, files: Iterable[tuple[Job, Outcome]]) -> None:
        with open_table(path, saving.table_columns(self.plan.task)) as add_row:
            for job, outcome in files:
                saved = {kind: outcome.main_file(kind) for kind in ("mask", "overlay") if kind in self.plan.save}
                if outcome.failures:  # the mask stands in for an export that failed
                    saved["mask"] = outcome.main_file("mask")
                add_row({**outcome.row, "reason": outcome.reason, **saved})
                self._count(job, outcome)

    def _count(self, job: Job, outcome: Outcome) -> None:
        summary = self.summary
        summary.files.add(outcome.status, job.file.rpartition(os.sep)[2], outcome.headline, outcome.reason)
        summary.devices.update(filter(None, [outcome.device]))
        if outcome.failures:
            summary.unsaved += 1
        if self.plan.has_spacing_table and job.spacing_mm is None and outcome.status != "error":
            summary.remarks["not in the spacing table; these kept their own calibration, or none"] += 1
        if outcome.measured and outcome.spacing_mm is None:
            summary.remarks["without a pixel size, so no millimetres; see --spacing and --spacing-csv"] += 1
        if summary.exams.statuses and not outcome.row["exam"]:
            summary.remarks["in no exam; see --exams and --exam-per-folder"] += 1
        if "overlay" in self.plan.save and "Overlays" not in summary.outputs and outcome.main_file("overlay"):
            summary.outputs["Overlays"] = saving.output_folder(summary.out, "overlay")
