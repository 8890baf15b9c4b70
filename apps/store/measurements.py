"""Measurements of the annotators' labels: for the save dialog, and as a table of all cases."""

from __future__ import annotations

import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from calipers.apps.store.labels import FINAL, LabelStore
from calipers.apps.store.studies import Case, Studies
from calipers.apps.store.workspace import digest, fingerprint, read_cache
from calipers.apps.submissions import read_submission
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.files import replacing, write_json
from calipers.tables.writing import open_table

logger = logging.getLogger(__name__)

_COMMON_COLUMNS = ("status", "reason", "spacing_source")
_CREDIT_COLUMNS = ("annotator", "model", "weights")


def reported(task: Task, result: Result) -> dict[str, Any]:
    """A result for a client: a summary in words, then the figures that are known."""
    values = result.values((*_COMMON_COLUMNS, *task.columns))
    return {"summary": result.headline() if result.measured else result.reason} | {
        name: value for name, value in values.items() if value is not None
    }


class Measurements:
    """Each label's figures are kept beside it, and worked out again if it or its image or calibration changes."""

    def __init__(self, task: Task, studies: Studies, labels: LabelStore, calibration_key: str) -> None:
        self._task, self._studies, self._labels, self._calibration_key = task, studies, labels, calibration_key
        self._lock = threading.RLock()
        self._records: dict[tuple[str, str], dict[str, Any]] = {}
        self.table_path = labels.folder / "measurements.csv"

    def of(self, case: Case, tag: str = FINAL, credit: Mapping[str, str] | None = None) -> dict[str, Any]:
        """The figures of a case's present label. `credit` says who has just saved it, starting from which model."""
        with self._lock:
            label = self._labels.find(case, tag)
            if label is None:
                return {}
            path = self._labels.path(case, tag, ".json")
            record = self._records.get((case.id, tag)) or read_cache(path)
            key = digest((fingerprint(label), fingerprint(case.path), self._calibration_key))
            if record.get("key") != key or credit is not None:
                known = record.get("values", {}) if credit is None else credit
                credited = {name: known.get(name, "") for name in _CREDIT_COLUMNS}
                record = {"key": key, "values": self._measure(case.as_stored, label) | credited}
                write_json(path, record)
            self._records[case.id, tag] = record
            return record["values"]

    def write_table(self) -> Path:
        """One row a case; one without a final label has the status "unlabelled"."""
        columns = ("id", "file", *_COMMON_COLUMNS, *self._task.columns, *_CREDIT_COLUMNS)
        with self._lock, replacing(self.table_path) as partial, open_table(partial, columns) as add_row:
            cases = self._studies.cases()
            labelled = set(self._labels.labelled(cases))
            for case in cases:
                values = self.of(case) if case in labelled and case.path.exists() else {}
                add_row({"id": case.id, "file": str(case.path), "status": "unlabelled", **values})
        return self.table_path

    def _measure(self, case: Case, label: Path) -> dict[str, Any]:
        try:
            image = self._studies.image(case)
            result = self._task.measure_mask(image, read_submission(label, image, self._task.labels))
        except Exception as error:  # the label is saved, and the annotator must hear so
            if not isinstance(error, CalipersError):
                logger.exception("Measuring %r failed", case.id)
            result = Result(status="error", reason=f"the label cannot be measured: {error}")
        return reported(self._task, result)
