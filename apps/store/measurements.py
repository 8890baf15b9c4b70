"""Measurements of the annotators' labels: for the save dialog, and as a table of all cases."""

import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from calipers import __version__
from calipers.apps.store.exam_facts import ExamFacts
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.model_versions import ModelVersions
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import NotFoundError, digest, read_cache
from calipers.core.result import Result
from calipers.core.task import Options, Task
from calipers.datasets.submitted import CREDIT, FINAL, TABLE_NAME, Record, StoredLabel, file_name_for
from calipers.errors import CalipersError
from calipers.files import json_bytes, replacing, write_json
from calipers.images import Image, read_mask
from calipers.images.finding import input_exists
from calipers.tables.writing import open_table

logger = logging.getLogger(__name__)

_COMMON_COLUMNS = ("status", "reason", "spacing_source")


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
    """Each label's figures are kept in `folder`, and worked out again when its `key` changes."""

    def __init__(
        self,
        models: ModelVersions,
        studies: Studies,
        labels: LabelStore,
        facts: ExamFacts,
        calibration_key: str,
        folder: Path,
    ) -> None:
        self._models, self._task, self._folder = models, models.task, folder
        self._studies, self._labels, self._facts = studies, labels, facts
        self._rules = digest((__version__, self._task.result.measurements(), calibration_key))
        self._lock = threading.RLock()
        self._figures: dict[Path, dict[str, Any]] = {}
        self._latest: LRUCache = LRUCache(2)  # so that the reply, the table and the archive share one measuring

    def key(self, case: ServedCase, tag: str = FINAL) -> str | None:
        """Changes with anything that a label's figures depend on. None with no label."""
        label = self._labels.find(case, tag)
        return self._key(case, label) if label else None

    def options(self, case: ServedCase, tag: str = FINAL) -> dict[str, Any]:
        """The task's options that were submitted with the label."""
        label = self._labels.find(case, tag)
        return dict(label.record.options) if label else {}

    def measure(self, case: ServedCase, mask: np.ndarray, options: Options | None = None) -> Result:
        """Measure a mask on the case's grid as it would be once submitted."""
        image = self._studies.image(case)
        return self._models.model().measure_mask(image, mask, **{**self._facts.options(case, image), **(options or {})})

    def submit(
        self, case: ServedCase, tag: str, mask: np.ndarray, credit: Mapping[str, str], options: Options
    ) -> dict[str, Any]:
        """Save a label, and return its figures and path. `credit` says who made it, starting from which weights."""
        self._task.checked_options(options)
        image, content = self._studies.image(case.as_stored), self._studies.content_of(case)
        record = Record(content, options=options, **{name: credit.get(name) or "" for name in CREDIT})
        if case.reversed:
            mask = mask[::-1].copy()
        with self._lock:
            label = self._labels.save(case, tag, mask, image, record)
            return self._values(case, tag, label, mask) | {"path": str(label.path)}

    def of(self, case: ServedCase, tag: str = FINAL) -> dict[str, Any]:
        """The figures of a case's present label, with who made it. Empty if it has none."""
        with self._lock:
            label = self._labels.find(case, tag)
            return self._values(case, tag, label) if label else {}

    def measured(self, case: ServedCase, tag: str = FINAL) -> MeasuredLabel:
        """A case's present label on the grid of its file."""
        self._studies.image(case.as_stored)  # an archive's is fetched before the lock is taken
        with self._lock:
            if (label := self._labels.find(case, tag)) is None:
                raise NotFoundError(f"{case.id} has no {tag} label")
            return self._measured(case, label)

    def write_table(self) -> Path:
        """One row a case; one without a final label has the status "unlabelled"."""
        columns = ("id", "file", *_COMMON_COLUMNS, *self._task.columns, *CREDIT)
        path = self._labels.folder / TABLE_NAME
        with self._lock, replacing(path) as partial, open_table(partial, columns) as add_row:
            cases = self._studies.cases()
            labelled, notices = set(self._labels.labelled(cases)), self._labels.notices()
            for case in cases:
                values = self.of(case) if case in labelled and input_exists(case.path) else {}
                values = values or {"status": "unlabelled", "reason": notices.get(file_name_for(case.id))}
                add_row({"id": case.id, "file": str(case.path), **values})
        return path

    def _key(self, case: ServedCase, label: StoredLabel) -> str:
        try:
            files = self._studies.contents.of(case.path).files
        except CalipersError:
            files = ""
        record, stated = label.record, sorted(self._facts.stated(case).items())
        options = json_bytes(record.options)
        return digest((case.id, files, label.checksum, options, record.doubt, stated, self._rules))

    def _measured(self, case: ServedCase, label: StoredLabel, just_saved: np.ndarray | None = None) -> MeasuredLabel:
        image, key = self._studies.image(case.as_stored), self._key(case, label)
        if key not in self._latest:
            mask = read_mask(label.path, image, self._task.labels) if just_saved is None else just_saved
            result = label.measure(self._models.model().measure_mask, image, mask, self._facts.options(case, image))
            self._latest[key] = MeasuredLabel(self._task, image, mask, result)
        return self._latest[key]

    def _values(
        self, case: ServedCase, tag: str, label: StoredLabel, just_saved: np.ndarray | None = None
    ) -> dict[str, Any]:
        path, key = self._folder / f"{digest((tag, case.id))}.json", self._key(case, label)
        kept = self._figures[path] = self._figures.get(path) or read_cache(path)
        if kept.get("key") != key:
            try:
                result = self._measured(case, label, just_saved).result
            except Exception as error:  # the label is saved, and the annotator must hear so
                if not isinstance(error, CalipersError):
                    logger.exception("Measuring %r failed", case.id)
                result = Result(status="error", reason=f"the label cannot be measured: {error}")
            kept = self._figures[path] = {"key": key, "values": reported(self._task, result)}
            write_json(path, kept)
        return kept["values"] | {name: getattr(label.record, name) for name in CREDIT}
