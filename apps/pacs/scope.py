"""Which of an archive's images are cases: those of the task's modality that pass the user's filter."""

import json
import os
import re
from typing import NamedTuple

from pydicom.datadict import keyword_for_tag

from calipers.apps.pacs.archive import Archive
from calipers.apps.pacs.attributes import (
    DESCRIPTION,
    INSTANCE,
    INSTANCES_IN_SERIES,
    INSTANCES_IN_STUDY,
    MODALITIES,
    MODALITY,
    PLAIN_UID,
    SERIES,
    SERIES_IN_STUDY,
    STUDY,
    Attributes,
    count_in,
    first_value,
    matches,
    tag_of,
    values,
)
from calipers.apps.pacs.web_archive import FILTER_SETTING
from calipers.core.task import Task
from calipers.errors import CalipersError

_DATE, _SERIES_NUMBER, _INSTANCE_NUMBER = map(tag_of, ("StudyDate", "SeriesNumber", "InstanceNumber"))
# Every archive can search by these, for one value or a range of dates. Any other filter is applied here alone. So is
# the modality: when Orthanc 1.10 searches by ModalitiesInStudy, every page after the first is empty.
_SEARCHABLE = {STUDY, _DATE, *map(tag_of, ("PatientID", "AccessionNumber"))}
_OF_A_STUDY = re.compile(r"Study|Patient(?!Position|Orientation)|Accession|Referring|IssuerOfPatient|ModalitiesIn")
_STUDY_FIELDS = {
    *_SEARCHABLE,
    *(MODALITIES, SERIES_IN_STUDY, INSTANCES_IN_STUDY),
    *map(tag_of, ("StudyDescription", "StudyTime", "StudyID", "ReferringPhysicianName")),
    *map(tag_of, ("PatientName", "PatientSex", "PatientBirthDate")),
}
SERIES_FIELDS = {MODALITY, DESCRIPTION, INSTANCES_IN_SERIES, _SERIES_NUMBER, *map(tag_of, ("SeriesDate", "SeriesTime"))}


class Listed(NamedTuple):
    """Where a case is in the archive. Its `title` has its date, series and number, and nothing of the patient."""

    study: str
    series: str
    instance_count: int
    title: str = ""


class Scope:
    """Every match is checked here, since an archive may pass over a filter that it does not support."""

    def __init__(self, archive: Archive, task: Task) -> None:
        self._archive, self._task = archive, task
        self.filters = _filters()
        self._of_study = {tag: text for tag, text in self.filters.items() if _OF_A_STUDY.match(keyword_for_tag(tag))}
        self._of_image = {tag: text for tag, text in self.filters.items() if tag not in self._of_study}

    def studies(self, uid: str = "") -> dict[str, Attributes]:
        """Those that may hold cases, or just the one of that UID."""
        sent = {tag: text for tag, text in self._of_study.items() if tag in _SEARCHABLE and _is_plain(text)}
        sent |= {STUDY: uid} if uid else {}
        found = self._archive.search(filters=sent, fields={*_STUDY_FIELDS, *self._of_study}, expected=bool(uid))
        passed = {first_value(study, STUDY): study for study in found if self._may_hold_cases(study)}
        return {key: passed[key] for key in sorted(passed) if PLAIN_UID.fullmatch(key) and uid in ("", key)}

    def cases(self, study: Attributes) -> dict[str, Listed]:
        """One of those studies' cases by their UIDs: its instances, or its series where the task reads series."""
        uid, fields = first_value(study, STUDY), {*SERIES_FIELDS, *self._of_image}
        cases: dict[str, Listed] = {}
        for series in self._archive.search(uid, fields=fields, expected=count_in(study, SERIES_IN_STUDY)):
            if first_value(series, MODALITY) == self._task.modality and PLAIN_UID.fullmatch(
                first_value(series, SERIES)
            ):
                cases |= self._in_series(uid, {**study, **series})
        return cases

    def _may_hold_cases(self, study: Attributes) -> bool:
        modalities = values(study, MODALITIES)
        return matches(study, self._of_study) and (not modalities or self._task.modality in modalities)

    def _in_series(self, study: str, series: Attributes) -> dict[str, Listed]:
        uid, count = first_value(series, SERIES), count_in(series, INSTANCES_IN_SERIES)
        if self._task.reads_series and count and self._of_image.keys() <= series.keys():
            return {uid: Listed(study, uid, count, _title(series))} if matches(series, self._of_image) else {}
        instances = self._archive.search(study, uid, fields={_INSTANCE_NUMBER, *self._of_image}, expected=count)
        passed = [{**series, **each} for each in instances if matches({**series, **each}, self._of_image)]
        if self._task.reads_series:
            return {uid: Listed(study, uid, len(instances), _title(series))} if passed else {}
        return {
            first_value(each, INSTANCE): Listed(study, uid, 1, _title(each, first_value(each, _INSTANCE_NUMBER)))
            for each in sorted(passed, key=lambda each: (count_in(each, _INSTANCE_NUMBER), first_value(each, INSTANCE)))
            if PLAIN_UID.fullmatch(first_value(each, INSTANCE)) and first_value(each, MODALITY) == self._task.modality
        }


def _filters() -> dict[str, str]:
    try:
        given = json.loads(os.environ.get(FILTER_SETTING) or "{}")
        return {tag_of(name): str(text) for name, text in given.items() if tag_of(name) != MODALITY}
    except (ValueError, AttributeError) as error:
        example = '{"StudyDate": "20260101-"}'
        raise CalipersError(f"{FILTER_SETTING} must be JSON, such as {example}: {error}") from error


def _is_plain(text: str) -> bool:
    return bool(text) and not set(text) & set("*?,\\")


def _title(series: Attributes, image_number: str = "") -> str:
    date = re.sub(r"^(\d{4})\.?(\d\d)\.?(\d\d)$", r"\1-\2-\3", first_value(series, _DATE))
    number = first_value(series, _SERIES_NUMBER)
    name = first_value(series, DESCRIPTION) or (number and f"series {number}")
    return ", ".join(filter(None, [date, name, image_number and f"image {image_number}"]))
