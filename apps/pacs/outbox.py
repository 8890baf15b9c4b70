"""Keeping the archive's results in step with the final labels, whatever fails on the way."""

import logging
import shutil
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import pydicom
from pydicom import Dataset

from calipers.apps.pacs.archive import Archive, ArchiveError, UnavailableError
from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.pacs.dicom_results import LabelledExams, dicom_results
from calipers.apps.store.measurements import LabelMeasurements
from calipers.apps.store.studies import ServedCase
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.files import patiently, remove, write_bytes
from calipers.outputs.dicom_common import content_digest, save_instance
from calipers.outputs.dicom_encoding import dataset_of
from calipers.outputs.dicom_sr import WITHDRAWN, exam_digest, exam_report, withdrawal

logger = logging.getLogger(__name__)

_KINDS = ("seg", "sr")
_CONTENT = "content"  # written last, it holds the digest of what a folder's objects say


class Outbox:
    """A case has a folder in outbox/ from a change of its label until the archive has its and its exam's results."""

    def __init__(
        self, archive: Archive, studies: ArchiveStudies, task: Task, measurements: LabelMeasurements, state: Path
    ) -> None:
        self._archive, self._studies, self._task, self._measurements = archive, studies, task, measurements
        self._state, self._exams = state, LabelledExams(task, measurements)
        self._lock = threading.Lock()

    def unsent(self) -> list[str]:
        return sorted(folder.name for folder in (self._state / "outbox").glob("*"))

    def send(self, case: ServedCase) -> list[str]:
        """Bring the archive up to date with a case's final label, or with its having none.

        Returns:
            What is new there: "seg" and "sr", or "withdrawal"; and "exam" if the exam's report has changed.
        """
        waiting = self._state / "outbox" / case.id
        with self._lock:
            try:
                waiting.mkdir(parents=True, exist_ok=True)
                stored = self._send_label(case.as_stored, waiting) + self._send_exam(case.as_stored)
                patiently(shutil.rmtree, waiting)
            except Exception as error:  # whatever it was, the annotator must hear that the label is safe
                if not isinstance(error, (CalipersError, OSError)):
                    logger.exception("Exporting %s failed", case.id)
                raise ArchiveError(self._left_waiting(case, error)) from error
        return stored

    def send_unsent(self) -> dict[str, str]:
        """Try those that wait. Returns why each that still waits does."""
        faults, outage = {}, ""
        for case_id in self.unsent():
            try:
                if outage:
                    faults[case_id] = outage
                else:
                    self.send(self._studies.case(case_id))
            except CalipersError as error:
                faults[case_id] = str(
                    cause := error.__cause__ if type(error) is ArchiveError and error.__cause__ else error
                )
                outage = str(cause) if isinstance(cause, UnavailableError) else ""
        return faults

    def _send_label(self, case: ServedCase, waiting: Path) -> list[str]:
        delivery = _Delivery(self._archive, waiting, self._state / "sent" / case.id)
        label = self._measurements.measured(case) if self._measurements.key(case) else None
        if label is None or not label.mask.any():
            return ["withdrawal"] if delivery.withdraw() else []
        make = partial(dicom_results, label, self._measurements.of(case))
        return delivery.deliver(content_digest(label.result, label.mask), make)

    def _send_exam(self, case: ServedCase) -> list[str]:
        folder = self._state / "exam-reports" / self._studies.uids(case)["StudyInstanceUID"]
        delivery = _Delivery(self._archive, folder / "waiting", folder / "sent")
        if (exam := self._exams.measure(self._studies.in_study_of(case))) is None:
            return ["exam"] if delivery.withdraw() else []
        stored = delivery.deliver(
            exam_digest(*exam), lambda earlier: {"sr": dataset_of(exam_report(self._task, *exam, earlier))}
        )
        return ["exam"] if stored else []

    def _left_waiting(self, case: ServedCase, error: Exception) -> str:
        with suppress(CalipersError, OSError):
            if not self._measurements.key(case):
                return (
                    f"the label is withdrawn, but the archive has not been told: {error}. That goes with the next label"
                )
        return (
            f"the label is saved and will be trained on, but it is not in the archive: {error}. "
            "Submit again to send it; it also goes with the next label that gets through"
        )


class _Delivery:
    """One line of results, each of which succeeds the last. Objects are kept from before they are sent."""

    def __init__(self, archive: Archive, waiting: Path, sent: Path) -> None:
        self._archive, self._waiting, self._sent = archive, waiting, sent

    def deliver(self, content: str, make: Callable[[Dataset | None], Mapping[str, Dataset]]) -> list[str]:
        """Have the archive hold the objects that say `content`, and return the kinds that it lacked.

        `make` gives them by kind, from the report that they succeed.
        """
        if _content_of(self._waiting) != content:
            self._settle()
            if _content_of(self._sent) == content:
                lost = {kind: each for kind, each in _objects(self._sent).items() if not self._archive.has(each)}
                return self._store(lost)
            _keep(make(_objects(self._sent).get("sr")), content, self._waiting)
        return self._finish()

    def withdraw(self) -> list[str]:
        """Record that the last result no longer holds, if the archive has one that stands."""
        if _content_of(self._waiting) != WITHDRAWN:
            self._settle()
            report = _objects(self._sent).get("sr")
            if report is None or _content_of(self._sent) == WITHDRAWN:
                return []
            _keep({"sr": withdrawal(report)}, WITHDRAWN, self._waiting)
        return self._finish()

    def _settle(self) -> None:
        """Outdated objects that wait are dropped, unless one got through: then they are the result to succeed."""
        if any(map(self._archive.has, _objects(self._waiting).values())):
            self._finish()
        _empty(self._waiting)

    def _finish(self) -> list[str]:
        objects = _objects(self._waiting)
        kinds = self._store(objects)
        _keep(objects, _content_of(self._waiting), self._sent)
        _empty(self._waiting)
        return kinds

    def _store(self, objects: Mapping[str, Dataset]) -> list[str]:
        for dataset in objects.values():
            self._archive.store(dataset)
        return [*objects]


def _objects(folder: Path) -> dict[str, Dataset]:
    return {kind: pydicom.dcmread(path) for kind in _KINDS if (path := folder / f"{kind}.dcm").exists()}


def _content_of(folder: Path) -> str:
    return (folder / _CONTENT).read_text("utf-8") if (folder / _CONTENT).exists() else ""


def _keep(objects: Mapping[str, Dataset], content: str, folder: Path) -> None:
    _empty(folder)
    for kind, dataset in objects.items():
        save_instance(dataset, folder / f"{kind}.dcm")
    write_bytes(folder / _CONTENT, content.encode())


def _empty(folder: Path) -> None:
    """The digest goes first, so that it never vouches for only some of the objects."""
    remove(folder / _CONTENT)
    for path in folder.glob("*"):
        remove(path)
