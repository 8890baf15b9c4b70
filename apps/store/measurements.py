"""Measurements of the annotators' labels: for the save dialog, and as a table of all cases."""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from calipers import __version__
from calipers.apps.store.labels import FINAL, LabelStore
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import NotFoundError, digest, fingerprint, read_cache
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.files import replacing, write_json
from calipers.images import Image, read_mask
from calipers.images.finding import input_exists
from calipers.tables.writing import open_table

logger = logging.getLogger(__name__)

_COMMON_COLUMNS = ("status", "reason", "spacing_source")
_CREDIT_COLUMNS = ("annotator", "model", "weights")


def reported(task: Task, result: Result) -> dict[str, Any]:
    """A result for a client: a summary in words, then the figures that are known."""
    values = result.values((*_COMMON_COLUMNS, *task.columns))
    known = {name: value for name, value in values.items() if value is not None}
    summary = result.headline() if result.measured else result.reason
    return {"summary": summary, **known, "calibrated": result.spacing_mm is not None}


class MeasuredLabel(NamedTuple):
    task: Task
    image: Image
    mask: np.ndarray
    result: Result


class LabelMeasurements:
    """Each label's figures are kept beside it, and worked out again when its `key` changes."""

    def __init__(self, task: Task, studies: Studies, labels: LabelStore, calibration_key: str) -> None:
        self._task, self._studies, self._labels = task, studies, labels
        self._rules = __version__, task.result.measurements(), calibration_key
        self._lock = threading.RLock()
        self._records: dict[Path, dict[str, Any]] = {}
        self._latest: LRUCache = LRUCache(2)  # so that the reply, the table and the archive share one measuring

    def key(self, case: ServedCase, tag: str = FINAL) -> str | None:
        """Changes with the label, its image, the calibration, the task's ranges and our version. None with no label."""
        label = self._labels.find(case, tag)
        return digest((fingerprint(label), fingerprint(case.path), self._rules)) if label else None

    def submit(self, case: ServedCase, tag: str, mask: np.ndarray, credit: Mapping[str, str]) -> dict[str, Any]:
        """Save a label, and return its figures and path. `credit` says who made it, starting from which model."""
        image = self._studies.image(case.as_stored)
        if case.reversed:
            mask = mask[::-1].copy()
        with self._lock:
            path = self._labels.save(case, tag, mask, image)
            return self._record(case, tag, credit, mask) | {"path": str(path)}

    def of(self, case: ServedCase, tag: str = FINAL) -> dict[str, Any]:
        """The figures of a case's present label, with who made it. Empty if it has none."""
        with self._lock:
            if (key := self.key(case, tag)) is None:
                return {}
            path = self._labels.path(case, tag, ".json")
            record = self._records[path] = self._records.get(path) or read_cache(path)
            return record["values"] if record.get("key") == key else self._record(case, tag, record.get("values", {}))

    def measured(self, case: ServedCase, tag: str = FINAL, just_saved: np.ndarray | None = None) -> MeasuredLabel:
        """A case's present label on the grid of its file. It is read from the disk unless it was `just_saved`."""
        image = self._studies.image(case.as_stored)
        with self._lock:
            if (label := self._labels.find(case, tag)) is None:
                raise NotFoundError(f"{case.id} has no {tag} label")
            key = self.key(case, tag)
            if just_saved is not None or key not in self._latest:
                mask = read_mask(label, image, self._task.labels) if just_saved is None else just_saved
                self._latest[key] = MeasuredLabel(self._task, image, mask, self._task.measure_mask(image, mask))
            return self._latest[key]

    def write_table(self) -> Path:
        """One row a case; one without a final label has the status "unlabelled"."""
        columns = ("id", "file", *_COMMON_COLUMNS, *self._task.columns, *_CREDIT_COLUMNS)
        path = self._labels.folder / "measurements.csv"
        with self._lock, replacing(path) as partial, open_table(partial, columns) as add_row:
            cases = self._studies.cases()
            labelled = set(self._labels.labelled(cases))
            for case in cases:
                values = self.of(case) if case in labelled and input_exists(case.path) else {}
                add_row({"id": case.id, "file": str(case.path), "status": "unlabelled", **values})
        return path

    def _record(
        self, case: ServedCase, tag: str, credit: Mapping[str, Any], just_saved: np.ndarray | None = None
    ) -> dict[str, Any]:
        key = self.key(case, tag)
        try:
            result = self.measured(case, tag, just_saved).result
        except Exception as error:  # the label is saved, and the annotator must hear so
            if not isinstance(error, CalipersError):
                logger.exception("Measuring %r failed", case.id)
            result = Result(status="error", reason=f"the label cannot be measured: {error}")
        values = reported(self._task, result) | {name: credit.get(name, "") for name in _CREDIT_COLUMNS}
        path = self._labels.path(case, tag, ".json")
        self._records[path] = {"key": key, "values": values}
        write_json(path, self._records[path])
        return values
