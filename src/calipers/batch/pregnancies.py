"""Which exams are visits of one pregnancy, for the growth charts. Nothing of this is stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from calipers.batch.exam_facts import read_patient
from calipers.core.exam import Exam

# Two datings of one pregnancy differ by less. An export may also give one made-up ID to everybody.
_MAX_DATING_GAP = timedelta(days=28)


class Pregnancies:
    """Tells them by a table's `patient` or else by the header's, and parts a patient's by when they began."""

    def __init__(self, working_folder: Path) -> None:
        self._working_folder = working_folder
        self._starts: dict[Hashable, list[date]] = defaultdict(list)

    def of(self, exam: Exam, stated: Mapping[str, Any]) -> Hashable | None:
        """The same for the visits of one pregnancy. None where the patient or the age is unknown."""
        if exam.age_days is None:
            return None
        patient, day = stated.get("patient"), stated.get("date")
        if not patient or not day:
            first = next(file.name for file in exam.files if file.result.measured)
            in_header, header_day = read_patient(self._working_folder / first)
            patient, day = patient or in_header, day or header_day
        if not patient or not day:
            return patient or None
        start, known = day - timedelta(exam.age_days), self._starts[patient]
        if all(abs(start - other) > _MAX_DATING_GAP for other in known):
            known.append(start)
        return patient, min(known, key=lambda other: abs(start - other))
