"""A DICOM report for each of a batch's exams."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from calipers.batch.jobs import Plan, digest, input_stamps
from calipers.batch.journal import Journal
from calipers.core.exam import Exam, ExamResult
from calipers.core.result import Result
from calipers.files import move, remove, write_bytes
from calipers.images.names import folded, safe_name
from calipers.outputs.saving import table_row

FOLDER = "exam-sr"


class ExamReports:
    """Writes one run's reports, once the earlier run's are set aside. A file that is still there is somebody else's."""

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self._plan, self._journal = plan, journal
        self._namesakes: Counter[str] = Counter()

    def write(self, exam: Exam, result: ExamResult) -> str:
        """Report a measured exam, and return the file's path inside the output folder.

        Raises:
            CalipersError: A file that its figures came from is not DICOM, or they are of several patients.
        """
        out, used, name = self._plan.out, exam.results_behind(result), self._free_name(exam.name)
        inputs = [(table_row(self._plan.task, each), input_stamps(self._path(each))) for each in used]
        key = digest(self._plan.version, name, result.values(["exam", "status", "reason", *result.declared()]), inputs)
        if (earlier := _set_aside_as(out, key)).exists():
            move(earlier, out / name)
        else:
            content = self._encoded(result, used)
            record = f"{hashlib.sha256(content).hexdigest()} {key}"
            self._journal.write("INSERT OR REPLACE INTO exam_tables VALUES (?, ?)", [(name, record)])
            write_bytes(out / name, content)
        return name

    def _encoded(self, result: ExamResult, used: Sequence[Result]) -> bytes:
        from calipers.images.dicom_sources import source_instances  # pydicom is slow to load
        from calipers.outputs.dicom_common import Author
        from calipers.outputs.dicom_encoding import file_bytes
        from calipers.outputs.dicom_sr import ExamSource, exam_report

        inputs = [ExamSource(each, source_instances(self._path(each)), Author.of(each).is_checked) for each in used]
        return file_bytes(exam_report(self._plan.task, result, inputs))

    def _path(self, result: Result) -> Path:
        return self._plan.working_folder / result.file

    def _free_name(self, exam: str) -> str:
        """After the last part of the exam's name. Namesakes are numbered."""
        last = Path(exam).resolve().name if exam in (".", "..") else Path(exam).name.removesuffix(".dcm")
        stem = safe_name(re.sub(r'[<>:"|?*\\\x00-\x1f]', "_", last))
        while True:
            self._namesakes[folded(stem)] += 1
            number = self._namesakes[folded(stem)]
            name = f"{FOLDER}/{stem}.dcm" if number == 1 else f"{FOLDER}/{stem}-{number}.dcm"
            if not (self._plan.out / name).exists():
                return name


def set_reports_aside(out: Path, journal: Journal) -> None:
    """Hide an earlier run's reports, but for any that a person has changed. Those that still hold come back.

    The journal has each one's checksum, and a key that changes with what it was made from.
    """
    for name, record in journal.connection.execute("SELECT name, sha256 FROM exam_tables").fetchall():
        path, (sha256, _, key) = out / FOLDER / Path(name).name, record.partition(" ")
        if key.isalnum() and path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
            move(path, _set_aside_as(out, key))


def discard_reports_set_aside(out: Path) -> None:
    for path in (out / FOLDER).glob(_set_aside_as(out, "*").name):
        remove(path)


def _set_aside_as(out: Path, key: str) -> Path:
    return out / FOLDER / f".earlier-{key}"
