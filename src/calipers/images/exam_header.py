"""What a DICOM header says of the exam that its image belongs to."""

from __future__ import annotations

from datetime import date

from pydicom import Dataset

from calipers.images import dicom_tags as tags
from calipers.images.image import Study


def study_of(dataset: Dataset) -> Study:
    """A tag that is absent or malformed is left unknown."""
    view_codes = tags.items(dataset, "ViewCodeSequence")
    return Study(
        uid=tags.text(dataset, "StudyInstanceUID"),
        date=_date(dataset, "StudyDate"),
        lmp=_date(dataset, "LastMenstrualDate"),
        height_cm=_positive(dataset, "PatientSize", scale=100),
        weight_kg=_positive(dataset, "PatientWeight"),
        view=tags.text(view_codes[0], "CodeMeaning") if view_codes else tags.text(dataset, "ViewName"),
    )


def _date(dataset: Dataset, keyword: str) -> date | None:
    digits = tags.text(dataset, keyword).replace(".", "").replace("-", "")
    try:
        return date(int(digits[:4]), int(digits[4:6]), int(digits[6:])) if len(digits) == 8 else None
    except ValueError:
        return None


def _positive(dataset: Dataset, keyword: str, scale: float = 1) -> float | None:
    try:
        value = float(tags.value(dataset, keyword) or 0)
    except (TypeError, ValueError):
        return None
    return round(scale * value, 2) if value > 0 else None
