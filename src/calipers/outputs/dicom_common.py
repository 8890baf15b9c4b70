"""What a DICOM segmentation and a DICOM report share: whose they are, and who made them."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR

from calipers import __version__
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.files import replacing
from calipers.images import dicom_tags as tags
from calipers.images.dicom_sources import SourceFrame

PRODUCT = "Calipers"
_LONG_STRING_BYTES = 64
_SERIES_NUMBERS = {"SEG": 9001, "SR": 9002}
# A result is filed under its source's patient and study. These must be there, even if empty.
_REQUIRED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "LossyImageCompression", "LossyImageCompressionMethod")
_AS_THEY_ARE = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "Modality", "Rows", "Columns")


@dataclass(frozen=True)
class Author:
    """The model that drew a mask, if one did, and whether a person has had a hand in it."""

    model: str = ""
    weights: str = ""
    by_person: bool = False

    @property
    def algorithm(self) -> dict[str, Any]:
        return {"name": long_string(self.model or PRODUCT), "version": self.weights or __version__}


def identity_of(source: SourceFrame) -> Dataset:
    """The source's patient, study and UIDs, on the header of a still.

    highdicom refuses clips, retired classes and the malformed values that scanners write, so it is shown this instead.
    Its references to the source then need their true class.
    """
    header = Dataset()
    for keyword in _REQUIRED:
        setattr(header, keyword, "")
    for keyword in (*_REQUIRED, *_OPTIONAL):
        text, kind = tags.text(source.header, keyword), dictionary_VR(keyword)
        text = re.sub(r"[-./]" if kind == "DA" else ":", "", text) if kind in ("DA", "TM") else text
        # An ID that is too long is still the patient's, and archives file by it.
        strictness = config.IGNORE if keyword == "PatientID" else config.RAISE
        with suppress(ValueError, OverflowError):
            if text and kind != "PN" and (keyword != "PatientSex" or text in ("M", "F", "O")):
                header.add(DataElement(keyword, kind, text, validation_mode=strictness))
    for keyword in _AS_THEY_ARE:
        setattr(header, keyword, tags.value(source.header, keyword))
    header.SOPClassUID = uid.UltrasoundImageStorage
    return header


def with_names(dataset: Dataset, source: SourceFrame) -> Dataset:
    """Add people's names. That comes last, because highdicom prints a warning that quotes an unusual one."""
    for keyword in ("PatientName", "ReferringPhysicianName"):
        dataset.add(DataElement(keyword, "PN", tags.text(source.header, keyword), validation_mode=config.IGNORE))
    return dataset


def new_instance(task: Task, result: Result, modality: str) -> dict[str, Any]:
    """The arguments that highdicom takes for any object. Each gets a series of its own."""
    now = datetime.now()
    remark = " (review)" if result.status == "review" else ""
    return {
        "series_instance_uid": uid.generate_uid(None),
        "sop_instance_uid": uid.generate_uid(None),
        "series_number": _SERIES_NUMBERS[modality],
        "instance_number": 1,
        "series_description": f"{PRODUCT} {task.name}{remark}",
        "series_date": now.date(),
        "series_time": now.time(),
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": __version__,
        "device_serial_number": "none",
        "specific_character_set": "ISO_IR 192",
    }


def stable_uid(*names: str) -> str:
    return uid.generate_uid(entropy_srcs=[PRODUCT, *names])


def long_string(text: str) -> str:
    """Text as DICOM's type LO allows it."""
    return re.sub(r"[\\\x00-\x1f]", " ", text).encode(errors="replace")[:_LONG_STRING_BYTES].decode(errors="ignore")


def save_instance(dataset: Dataset, path: Path) -> Path:
    with replacing(path) as partial:
        dataset.save_as(partial)
    return path
