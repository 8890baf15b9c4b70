"""exams.csv, which never takes the place of a table of the user's."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from calipers.batch.exam_sr import ExamReports, set_reports_aside
from calipers.batch.exams import Exams
from calipers.batch.jobs import Job, Outcome, Plan
from calipers.batch.journal import Journal
from calipers.core.exam import Exam, ExamResult
from calipers.files import remove, replacing
from calipers.outputs.faults import describe, disk_fault
from calipers.outputs.saving import TABLE_NAME
from calipers.outputs.summary import Summary
from calipers.tables.writing import open_table


def exam_row(result: ExamResult) -> dict[str, Any]:
    """An exam's cells."""
    return {**result.values(_columns(type(result))), "files": "; ".join(result.files)}


def remove_exam_tables(out: Path, journal: Journal, given_table: Path | None) -> None:
    """Remove an earlier run's exams.csv and exams' reports.

    One that a person has edited, or now gives as the run's table, is theirs.
    """
    set_reports_aside(out, journal)
    for name, sha256 in journal.connection.execute("SELECT name, sha256 FROM exam_tables").fetchall():
        path = out / Path(name).name
        if path.is_file() and _sha256(path) == sha256 and not (given_table and path.samefile(given_table)):
            remove(path)


def write_exams(
    plan: Plan,
    exams: Exams,
    so_far: Summary,
    write_results: Callable[[Iterable[tuple[Job, Outcome]], Summary, Path], None],
) -> Summary:
    """Write exams.csv, and then results.csv again, whose rows now have their exams. Returns the summary of both."""
    summary = Summary(so_far.out, resumed=so_far.resumed, passed_over=so_far.passed_over)
    _write_exam_table(exams, summary, ExamReports(plan, exams.journal) if "sr" in plan.save else None)
    with replacing(summary.out.absolute() / TABLE_NAME) as partial:
        write_results(exams.files(), summary, partial)
    summary.remarks["in no exam; see --exams and --exam-per-folder"] = exams.ungrouped_count
    return summary


def _write_exam_table(exams: Exams, summary: Summary, reports: ExamReports | None) -> None:
    """Write exams.csv, or exams-2.csv and so on if that name is taken, and count the exams in the summary."""
    out = summary.out.absolute()
    path = next(out / name for name in _names() if not (out / name).exists() and not (out / name).is_symlink())
    with replacing(path) as partial:
        with open_table(partial, _columns(exams.rule.result) + (["sr"] if reports else [])) as add_row:
            for exam, result in exams.measured():
                row = exam_row(result)
                if reports and result.measured:
                    row |= _reported(reports, exam, result, summary)
                add_row(row)
                summary.exams.add(result.status, result.exam, headline_of(result), row["reason"])
        exams.journal.write("INSERT OR REPLACE INTO exam_tables VALUES (?, ?)", [(path.name, _sha256(partial))])
    summary.outputs["Exams"] = summary.out / path.name
    if path.name != "exams.csv":
        summary.outputs["Exams"] = f"{summary.out / path.name}, since exams.csv there is yours, or you have edited it"


def _reported(reports: ExamReports, exam: Exam, result: ExamResult, summary: Summary) -> dict[str, str]:
    """Write an exam's DICOM report. Returns the cell that names it, or the one that says why there is none."""
    try:
        name = reports.write(exam, result)
    except Exception as error:  # it costs only itself, unless the disk is at fault
        if fault := disk_fault(error):
            raise fault from None
        summary.unsaved += 1
        return {"reason": "; ".join(filter(None, [result.reason, f"sr not saved: {describe(error)}"]))}
    return {"sr": name}


def headline_of(result: ExamResult) -> str:
    """An exam's figures in a few words, if it has any, and who reviewed its files."""
    decided = result.decision and f"{result.decision} by {result.decided_by}"
    return "; ".join(filter(None, [result.headline() if result.measured else "", decided]))


def _columns(result: type[ExamResult]) -> list[str]:
    credit = ("files", "spacing_source", "decision", "decided_by", "model", "weights")
    return ["exam", "status", "reason", *result.measurements(), *credit]


def _names() -> Iterator[str]:
    yield "exams.csv"
    yield from (f"exams-{number}.csv" for number in count(2))


def _sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
