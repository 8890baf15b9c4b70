"""Submitted labels as DICOM, and their way to the archive."""

from __future__ import annotations

import logging
import shutil
import threading
from pathlib import Path

import pydicom
from pydicom import Dataset

from calipers.apps.pacs.archive import Archive, ArchiveError
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.measurements import Measurements
from calipers.apps.store.studies import Case, Studies
from calipers.apps.store.workspace import NotFoundError, fingerprint
from calipers.apps.submissions import read_submission
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.outputs.dicom_common import Author, save_instance
from calipers.outputs.dicom_seg import segmentation
from calipers.outputs.dicom_sr import measurement_report

logger = logging.getLogger(__name__)

KINDS = ("seg", "sr")


class DicomResults:
    def __init__(self, task: Task, studies: Studies, labels: LabelStore, measurements: Measurements) -> None:
        self._task, self._studies, self._labels, self._measurements = task, studies, labels, measurements

    def label_of(self, case: Case) -> Path | None:
        return self._labels.find(case)

    def of(self, case: Case, replaces: Dataset | None = None) -> dict[str, Dataset]:
        """The final label's "seg" and "sr". An empty label has neither, and one that cannot be measured no "sr"."""
        if (label := self.label_of(case)) is None:
            raise NotFoundError(f"{case.id} has no final label")
        image, credit = self._studies.image(case.as_stored), self._measurements.of(case)
        mask = read_submission(label, image, self._task.labels)
        if not mask.any():
            return {}
        result = self._task.measure_mask(image, mask)
        author = Author(credit.get("model", ""), credit.get("weights", ""), by_person=True)
        objects = {"seg": segmentation(self._task, image, result, mask, author)}
        if result.status != "declined":
            objects["sr"] = measurement_report(self._task, image, result, author, replaces)
        return objects


class Outbox:
    """A case has a folder in outbox/ from its submission until the archive has its results, and then in sent/.

    The results are made once for each label and kept, so sending them again never duplicates them.
    """

    def __init__(self, archive: Archive, results: DicomResults, studies: Studies, state: Path) -> None:
        self._archive, self._results, self._studies = archive, results, studies
        self._waiting, self._sent = state / "outbox", state / "sent"
        self._lock = threading.Lock()

    def unsent(self) -> list[str]:
        return sorted(folder.name for folder in self._waiting.glob("*"))

    def send(self, case: Case) -> list[str]:
        """Store a case's label in the archive, and return the kinds that were stored."""
        with self._lock:
            try:
                return self._send(case, self._waiting / case.id)
            except Exception as error:  # whatever it was, the annotator must hear that the label is safe
                if not isinstance(error, (CalipersError, OSError)):
                    logger.exception("Exporting %s failed", case.id)
                raise ArchiveError(
                    f"the label is saved and will be trained on, but it is not in the archive: {error}. "
                    "Submit again to send it; it also goes with the next label that gets through"
                ) from error

    def send_unsent(self) -> dict[str, str]:
        """Try those that wait. Returns why each that still waits does."""
        faults = {}
        for case_id in self.unsent():
            try:
                self.send(self._studies.case(case_id))
            except CalipersError as error:
                faults[case_id] = str(error.__cause__ or error)
        return faults

    def _send(self, case: Case, folder: Path) -> list[str]:
        folder.mkdir(parents=True, exist_ok=True)
        label, sent = self._results.label_of(case), self._sent / case.id
        if label is None:  # it was removed meanwhile
            shutil.rmtree(folder)
            return []
        made_from = folder / f"label-{fingerprint(label)}"
        if not made_from.exists():
            for stale in folder.iterdir():
                stale.unlink()
            replaces = pydicom.dcmread(sent / "sr.dcm") if (sent / "sr.dcm").exists() else None
            for kind, dataset in self._results.of(case, replaces).items():
                save_instance(dataset, folder / f"{kind}.dcm")
            made_from.touch()
        kinds = [kind for kind in KINDS if (folder / f"{kind}.dcm").exists()]
        for kind in kinds:
            self._archive.store(pydicom.dcmread(folder / f"{kind}.dcm"))
        self._sent.mkdir(exist_ok=True)
        shutil.rmtree(sent, ignore_errors=True)
        folder.rename(sent)
        return kinds
