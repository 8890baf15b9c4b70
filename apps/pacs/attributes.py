"""Attributes in DICOM's JSON, as searches return them, and how a search's filters match them."""

import re
from collections.abc import Mapping
from typing import Any

from pydicom.tag import Tag

from calipers.errors import CalipersError

Attributes = Mapping[str, Any]


def tag_of(name: str) -> str:
    """The key of an attribute that is named by its keyword or by its tag."""
    try:
        return f"{Tag(name):08X}"
    except (ValueError, OverflowError) as error:
        raise CalipersError(f"{name[:100]!r} is not the keyword or the tag of a DICOM attribute") from error


STUDY, SERIES, INSTANCE = map(tag_of, ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"))
MODALITY, MODALITIES, DESCRIPTION = map(tag_of, ("Modality", "ModalitiesInStudy", "SeriesDescription"))
SERIES_IN_STUDY, INSTANCES_IN_STUDY, INSTANCES_IN_SERIES = map(
    tag_of, ("NumberOfStudyRelatedSeries", "NumberOfStudyRelatedInstances", "NumberOfSeriesRelatedInstances")
)
# A UID names a file here. Some archives hold UIDs with letters, which the standard forbids.
PLAIN_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,119}")


def values(attributes: Attributes, tag: str) -> list[str]:
    listed = (attributes.get(tag) or {}).get("Value") or []
    return [str(each.get("Alphabetic", "") if isinstance(each, dict) else each) for each in listed if each is not None]


def first_value(attributes: Attributes, tag: str) -> str:
    return next(iter(values(attributes, tag)), "")


def count_in(attributes: Attributes, tag: str) -> int:
    """0 if the archive does not say."""
    return int(text) if (text := first_value(attributes, tag)).isdecimal() else 0


def matches(attributes: Attributes, filters: Mapping[str, str]) -> bool:
    """As PS3.4 C.2.2.2 has it, by tag: ranges of dates and times, lists of UIDs and codes, and * and ? in text."""
    return all(
        not wanted.strip("*")
        or any(_fits(value, wanted, attributes[tag].get("vr", "")) for value in values(attributes, tag))
        for tag, wanted in filters.items()
    )


def _fits(value: str, wanted: str, kind: str) -> bool:
    if kind in ("DA", "TM", "DT"):
        digits = re.sub(r"\D", "", value)
        first, dash, last = wanted.partition("-")
        last = last if dash else first
        return bool(digits) and first <= digits and digits[: len(last)] <= last
    choices = re.split(r"[,\\]", wanted) if kind in ("UI", "CS") else [wanted]
    patterns = (re.escape(choice.strip()).replace(r"\*", ".*").replace(r"\?", ".") for choice in choices)
    # A list of studies shows Doe^Jane as "Doe, Jane". An ID's case matters, since it may tell two patients apart.
    spellings = [value, value.replace("^", " "), value.replace("^", ", ")] if kind == "PN" else [value]
    flags = re.IGNORECASE if kind == "PN" or "*" in wanted else 0
    return any(re.fullmatch(pattern, each.strip(), flags) for pattern in patterns for each in spellings)
