"""Submitted labels as DICOM, and their way to the archive."""

import logging
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path

import pydicom
from pydicom import Dataset

from calipers.apps.pacs.archive import Archive, ArchiveError
from calipers.apps.store.measurements import LabelMeasurements, MeasuredLabel
from calipers.apps.store.studies import ServedCase, Studies
from calipers.errors import CalipersError
from calipers.outputs.dicom_common import Author, save_instance
from calipers.outputs.dicom_seg import segmentation
from calipers.outputs.dicom_sr import measurement_report

logger = logging.getLogger(__name__)

KINDS = ("seg", "sr")


def dicom_results(
    label: MeasuredLabel, credit: Mapping[str, str], replaces: Dataset | None = None
) -> dict[str, Dataset]:
    """A label's "seg" and "sr". An empty label has neither, and one that cannot be measured no "sr"."""
    task, image, mask, result = label
    if not mask.any():
        return {}
    author = Author(credit.get("model", ""), credit.get("weights", ""), by_person=True)
    objects = {"seg": segmentation(task, image, result, mask, author)}
    if result.measured:
        objects["sr"] = measurement_report(task, image, result, author, replaces)
    return objects


class Outbox:
    """A case has a folder in outbox/ from its submission until the archive has its results, and then in sent/.

    The results are kept for as long as the label's figures hold, so sending them again never duplicates them.
    """

    def __init__(self, archive: Archive, studies: Studies, measurements: LabelMeasurements, state: Path) -> None:
        self._archive, self._studies, self._measurements = archive, studies, measurements
        self._waiting, self._sent = state / "outbox", state / "sent"
        self._lock = threading.Lock()

    def unsent(self) -> list[str]:
        return sorted(folder.name for folder in self._waiting.glob("*"))

    def send(self, case: ServedCase) -> list[str]:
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

    def _send(self, case: ServedCase, folder: Path) -> list[str]:
        folder.mkdir(parents=True, exist_ok=True)
        key, sent = self._measurements.key(case), self._sent / case.id
        if key is None:  # the label was removed meanwhile
            shutil.rmtree(folder)
            return []
        made_from = folder / f"label-{key}"
        if not made_from.exists():
            for stale in folder.iterdir():
                stale.unlink()
            replaces = pydicom.dcmread(sent / "sr.dcm") if (sent / "sr.dcm").exists() else None
            results = dicom_results(self._measurements.measured(case), self._measurements.of(case), replaces)
            for kind, dataset in results.items():
                save_instance(dataset, folder / f"{kind}.dcm")
            made_from.touch()
        kinds = [kind for kind in KINDS if (folder / f"{kind}.dcm").exists()]
        for kind in kinds:
            self._archive.store(pydicom.dcmread(folder / f"{kind}.dcm"))
        self._sent.mkdir(exist_ok=True)
        shutil.rmtree(sent, ignore_errors=True)
        folder.rename(sent)
        return kinds
