"""A DICOM report for each of a batch's exams."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from pathlib import Path

from calipers.batch.jobs import Plan
from calipers.batch.journal import Journal
from calipers.core.exam import Exam, ExamResult
from calipers.files import write_bytes
from calipers.images.names import folded, safe_name

FOLDER = "exam-sr"


class ExamReports:
    """Writes one run's reports, once the earlier run's are gone. A file that is still there is somebody else's."""

    def __init__(self, plan: Plan, journal: Journal) -> None:
        self._plan, self._journal = plan, journal
        self._namesakes: Counter[str] = Counter()

    def write(self, exam: Exam, result: ExamResult) -> str:
        """Report a measured exam, and return the file's path inside the output folder.

        Raises:
            CalipersError: A file that its figures came from is not DICOM, or they are of several patients.
        """
        from calipers.images.dicom_sources import source_instances  # pydicom and highdicom are slow to load
        from calipers.outputs.dicom_common import Author, encoded
        from calipers.outputs.dicom_sr import ExamSource, exam_report

        inputs = [
            ExamSource(used, source_instances(self._plan.working_folder / used.file), Author.of(used).is_checked)
            for used in exam.results_behind(result)
        ]
        content, name = encoded(exam_report(self._plan.task, result, inputs)), self._free_name(exam.name)
        self._journal.write(
            "INSERT OR REPLACE INTO exam_tables VALUES (?, ?)", [(name, hashlib.sha256(content).hexdigest())]
        )
        write_bytes(self._plan.out / name, content)
        return name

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
