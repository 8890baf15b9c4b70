"""What is known of the patient at an exam, from its table, the run's options and its files' headers, in that order."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from calipers.core.gestation import checked_age_days
from calipers.errors import CalipersError
from calipers.images import source_files
from calipers.images.formats import is_dicom
from calipers.images.image import Study

BODY_RANGES = {"height_cm": (20.0, 260.0), "weight_kg": (0.2, 500.0)}
_TERM_DAYS = 280


class Known(NamedTuple):
    """What a table has `stated` of a file's exam, and the options that the run was `given`."""

    stated: Mapping[str, Any]
    given: Mapping[str, Any]


def header_facts(study: Study | None) -> dict[str, Any]:
    """What the journal keeps of a header, which is neither a UID nor a date. What no patient could have is left out."""
    if study is None:
        return {}
    facts: dict[str, Any] = {"view": study.view}
    if study.uid:
        facts["study"] = hashlib.sha256(study.uid.encode(errors="replace")).hexdigest()[:24]
    if study.date and study.lmp:
        with suppress(CalipersError):
            facts["age_days"] = checked_age_days((study.date - study.lmp).days)
    for name, (lowest, highest) in BODY_RANGES.items():
        if (value := getattr(study, name)) and lowest <= value <= highest:
            facts[name] = value
    return facts


def read_study(path: Path) -> Study | None:
    """The study of a DICOM image or a series' folder, without its pixels. None for anything else."""
    if (dataset := _read_header(path)) is None:
        return None
    from calipers.images.exam_header import study_of

    return study_of(dataset)


def read_patient(path: Path) -> tuple[tuple[str, ...] | None, date | None]:
    """What tells a DICOM image's patient from others, if anything does, and its study's date."""
    if (dataset := _read_header(path)) is None:
        return None, None
    from calipers.images.exam_header import patient_of, study_of

    return patient_of(dataset), study_of(dataset).date


def _read_header(path: Path) -> Any:
    try:
        file = source_files(path)[0]
        if not file.is_file() or not is_dicom(file):
            return None
        from calipers.images.dicom_tags import open_dicom

        dataset = open_dicom(file, leave_pixels=True)
    except Exception:  # whoever reads the pixels reports what is wrong with the file
        return None
    return dataset if "Rows" in dataset else None


def facts_of_file(names: Collection[str], known: Known, study: Study | None) -> dict[str, Any]:
    """The named facts as far as one file can know them, before the other files of its exam have been read."""
    stated, given = known
    try:
        dated = age_from_dates(stated, study) if stated.keys() & {"lmp", "edd", "date"} else None
    except CalipersError:
        return {}
    facts = {**header_facts(study), **given, **({} if dated is None else {"age_days": dated}), **stated}
    return {name: facts[name] for name in names if name in facts}


def age_from_dates(stated: Mapping[str, Any], study: Study | None = None) -> float | None:
    """The gestational age in days from a table's dates, and a header's for those that it lacks.

    A due date goes before a last period, since it is the one that a clinic corrects.
    """
    header = study or Study()
    day: date | None = stated.get("date") or header.date
    if day and "edd" in stated:
        return checked_age_days(_TERM_DAYS - (stated["edd"] - day).days)
    lmp = stated.get("lmp") or header.lmp
    return checked_age_days((day - lmp).days) if day and lmp else None


def agreed_facts(names: Collection[str], sources: Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], list[str]]:
    """The named facts on which the files that state them agree, and a doubt for each on which they do not."""
    facts, doubts = {}, []
    for name in names:
        values = sorted({source[name] for source in sources if source.get(name) is not None})
        if len(values) == 1:
            facts[name] = values[0]
        elif values:
            doubts.append(f"its files' headers disagree on {name}, from {values[0]:g} to {values[-1]:g}")
    return facts, doubts
