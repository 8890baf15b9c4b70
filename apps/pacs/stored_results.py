"""Our results that are in the archive, whoever stored them, read back for a viewer."""

import io
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pydicom
from cachetools import LRUCache, cached
from pydicom import Dataset

from calipers.apps.pacs.archive import Archive, UnavailableError
from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.pacs.attributes import INSTANCE, SERIES, first_value
from calipers.apps.pacs.proxy import Proxy
from calipers.apps.store.studies import ServedCase
from calipers.errors import CalipersError
from calipers.images.dicom_sources import source_frames
from calipers.outputs.dicom_common import is_of_an_exam
from calipers.outputs.dicom_reading import mask_of, referenced_instances, report_lines
from calipers.outputs.dicom_sr import WITHDRAWN


class StoredResult(NamedTuple):
    """The latest result for a case.

    Attributes:
        mask: On the case's grid; None if there is only a report, or the result was withdrawn.
        lines: The report in words, if there is one.
        date: When it was made, as YYYYMMDD.
    """

    mask: np.ndarray | None
    lines: list[str]
    date: str


class StoredResults:
    def __init__(self, archive: Archive, studies: ArchiveStudies, proxy: Proxy) -> None:
        self._archive, self._studies, self._proxy = archive, studies, proxy
        # Each of our series holds one instance, and never changes.
        self._header = cached(LRUCache(512), lock=threading.Lock())(self._fetch_header)

    def of(self, case: ServedCase) -> StoredResult | None:
        """None if the archive has none.

        Raises:
            UnavailableError: The archive is down.
        """
        study, image = self._studies.uids(case)["StudyInstanceUID"], self._studies.image(case.as_stored)
        instances = {source.instance_uid for source in source_frames(image)}
        ours = [each for each in self._headers(study) if instances & referenced_instances(each)]
        replaced = {uid for each in ours for uid in referenced_instances(each, "PredecessorDocumentsSequence")}
        standing = sorted((each for each in ours if each.SOPInstanceUID not in replaced), key=_made_at, reverse=True)
        report = next((each for each in standing if each.Modality == "SR"), None)
        segmentations = [each for each in standing if each.Modality == "SEG"]
        if report:  # one from before reports named their segmentations has the latest
            linked = [each for each in segmentations if each.SOPInstanceUID in referenced_instances(report)]
            segmentations = [] if report.SeriesDescription.endswith(WITHDRAWN) else linked or segmentations
        if not (report or segmentations):
            return None
        mask = None
        for header in segmentations[:1]:
            content = self._archive.retrieve(study, header.SeriesInstanceUID, header.SOPInstanceUID)
            mask = mask_of(pydicom.dcmread(io.BytesIO(content)), image)
        return StoredResult(mask, report_lines(report) if report else [], (report or segmentations[0]).ContentDate)

    def case_of(self, study: str, series: str) -> str | None:
        """The id of the case that one of our series is about, or else of the first that the series holds."""
        cases = self._studies.listed_in(study)
        ours = (header for header in self._headers(study) if header.SeriesInstanceUID == series)
        named = {uid for header in ours for uid in referenced_instances(header)}
        return next((uid for uid, listed in cases.items() if uid in named or listed.series == series), None)

    def _headers(self, study: str) -> Iterator[Dataset]:
        for series in self._proxy.own_series(study):
            try:
                header = self._header(study, first_value(series, SERIES))
            except UnavailableError:
                raise
            except CalipersError:  # it costs only itself
                continue
            if not is_of_an_exam(header):
                yield header

    def _fetch_header(self, study: str, series: str) -> Dataset:
        for instance in self._archive.search(study, series, expected=1):
            content = self._archive.retrieve(study, series, first_value(instance, INSTANCE))
            with suppress(Exception):  # pydicom fails in many ways
                return pydicom.dcmread(io.BytesIO(content), stop_before_pixels=True)
        raise CalipersError(f"the series {series} cannot be read")


def _made_at(header: Dataset) -> tuple[str, str]:
    return str(header.get("ContentDate", "")), str(header.get("ContentTime", ""))
