"""What a DICOM header says of the exam that its image belongs to."""

from __future__ import annotations

import re
from datetime import date

from pydicom import Dataset
from pydicom.tag import BaseTag, Tag

from calipers.images import dicom_tags as tags
from calipers.images.image import Study

_UID, _DATE, _LMP = Tag("StudyInstanceUID"), Tag("StudyDate"), Tag("LastMenstrualDate")
_HEIGHT_M, _WEIGHT_KG = Tag("PatientSize"), Tag("PatientWeight")
_NO_ID = re.compile(r"0*|anon\D*|unknown|none|removed", re.IGNORECASE)
_VIEW_CODES, _VIEW_NAME = Tag("ViewCodeSequence"), Tag("ViewName")


def study_of(dataset: Dataset) -> Study:
    """What the header states. A tag that is absent or malformed is left unknown."""
    return Study(
        uid=_ascii(dataset, _UID),
        date=_date(_ascii(dataset, _DATE)),
        lmp=_date(_ascii(dataset, _LMP)),
        height_cm=_positive(_ascii(dataset, _HEIGHT_M), scale=100),
        weight_kg=_positive(_ascii(dataset, _WEIGHT_KG)),
        view=_view(dataset),
    )


def patient_of(dataset: Dataset) -> tuple[str, ...] | None:
    """The patient's ID, name and date of birth. None without an ID, or with one that only says that it was removed."""
    patient = tuple(tags.text(dataset, keyword) for keyword in ("PatientID", "PatientName", "PatientBirthDate"))
    return None if _NO_ID.fullmatch(patient[0]) else patient


def _ascii(dataset: Dataset, tag: BaseTag) -> str:
    """A UID's, date's or number's text. pydicom's parsing of it would take several times as long, for every file."""
    element = dataset.get_item(tag, keep_deferred=True)
    value = None if element is None else element.value
    text = value.decode("latin-1") if isinstance(value, bytes) else str(value or "")
    return text.strip(" \0")


def _view(dataset: Dataset) -> str:
    if _VIEW_CODES in dataset and (codes := tags.items(dataset, "ViewCodeSequence")):
        return tags.text(codes[0], "CodeMeaning")
    return tags.text(dataset, "ViewName") if _VIEW_NAME in dataset else ""


def _date(text: str) -> date | None:
    digits = text.replace(".", "").replace("-", "")
    try:
        return date(int(digits[:4]), int(digits[4:6]), int(digits[6:])) if len(digits) == 8 else None
    except ValueError:
        return None


def _positive(text: str, scale: float = 1) -> float | None:
    try:
        value = float(text or 0)
    except ValueError:
        return None
    return round(scale * value, 2) if value > 0 else None
