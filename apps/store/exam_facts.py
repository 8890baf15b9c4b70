"""What is known of a case's exam, such as the age that a centile needs."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import fingerprint
from calipers.batch.exam_facts import age_from_dates, header_facts
from calipers.batch.exam_table import read_exam_table
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.images import Image


class ExamFacts:
    """From the `table` that `calipers measure --exams` takes, and then from the image's header."""

    def __init__(self, task: Task, studies: Studies, table: Path | None) -> None:
        self._task, self._studies, self._table = task, studies, table
        self._names = [option.name for option in task.options if option.apply and option.name in task.exam_rule.facts]
        self._lock = threading.Lock()
        self._version = ""
        self._stated: dict[Path, Mapping[str, Any]] = {}

    def stated(self, case: ServedCase) -> Mapping[str, Any]:
        """What the table says. It is read again when it changes, and when a case arrives."""
        if self._table is None:
            return {}
        with self._lock:
            if (version := fingerprint(self._table)) != self._version or case.path not in self._stated:
                paths = [each.path for each in self._studies.cases()]
                groups = read_exam_table(self._table, self._task.exam_rule, paths)
                listed = {Path(member.file): group.stated for group in groups for member in group.members}
                self._version, self._stated = version, {path: listed.get(path, {}) for path in paths}
            return self._stated.get(case.path, {})

    def options(self, case: ServedCase, image: Image) -> dict[str, Any]:
        """Those facts that complete a result of the task."""
        stated = self.stated(case)
        facts = header_facts(image.study)
        if stated.keys() & {"lmp", "edd", "date"}:
            facts["age_days"] = None
            with suppress(CalipersError):  # dates that no pregnancy could have give no age
                facts["age_days"] = age_from_dates(stated, image.study)
        facts |= stated
        return {name: facts[name] for name in self._names if facts.get(name) is not None}
