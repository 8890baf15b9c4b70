"""What a DICOM segmentation and a DICOM report share: whose they are, and who made them."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_VR

from calipers import __version__
from calipers.core.result import ACCEPTED, CORRECTED, Result
from calipers.core.task import Task
from calipers.files import replacing
from calipers.images import dicom_tags as tags
from calipers.images.dicom_sources import SourceFrame

PRODUCT = "Calipers"
_LONG_STRING_BYTES = 64
_SERIES_NUMBERS = {"SEG": 9001, "SR": 9002, "exam SR": 9003}
# A result is filed under its source's patient and study. These must be there, even if empty.
_REQUIRED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription", "LossyImageCompression", "LossyImageCompressionMethod")
_AS_THEY_ARE = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "Modality", "Rows", "Columns")


@dataclass(frozen=True)
class Author:
    """The model that drew a mask, if one did, and whether a person has had a hand in it, or has accepted it."""

    model: str = ""
    weights: str = ""
    by_person: bool = False
    accepted: bool = False

    @classmethod
    def of(cls, result: Result) -> Author:
        """The author of a batch's result."""
        return cls(result.model, result.weights, result.outline_source == CORRECTED, result.decision == ACCEPTED)

    @property
    def is_checked(self) -> bool:
        return self.by_person or self.accepted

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


def content_digest(result: Result, mask: np.ndarray | None = None) -> str:
    """The same for results that say the same, whoever made them and when."""
    values = result.values(["status", "reason", "spacing_source", *result.declared()])
    digest = hashlib.sha256(ascii((__version__, values)).encode())
    if mask is not None:
        digest.update(np.ascontiguousarray(mask, np.uint8).data)
    return digest.hexdigest()[:32]


def new_instance(
    task: Task, result: Result, kind: str, sources: Sequence[SourceFrame], content: Sequence[str]
) -> dict[str, Any]:
    """The arguments that highdicom takes for any object. Each gets a series of its own.

    Its UIDs follow from its sources and its `content`, so an archive that is sent it again gains no second copy.
    """
    now, header = datetime.now(), sources[0].header
    patient = [tags.text(header, keyword) for keyword in (*_REQUIRED, "StudyInstanceUID")]
    names = [task.name, kind, *patient, *(source.instance_uid for source in sources), *content]
    remark = (" exam" if kind == "exam SR" else "") + (" (review)" if result.status == "review" else "")
    return {
        "series_instance_uid": stable_uid("series", ascii(names)),
        "sop_instance_uid": stable_uid("instance", ascii(names)),
        "series_number": _SERIES_NUMBERS[kind],
        "instance_number": 1,
        "series_description": long_string(f"{PRODUCT} {task.name}{remark}"),
        "series_date": now.date(),
        "series_time": now.time(),
        "manufacturer": PRODUCT,
        "manufacturer_model_name": PRODUCT,
        "software_versions": __version__,
        "device_serial_number": "none",
        "specific_character_set": "ISO_IR 192",
    }


def is_of_an_exam(dataset: Dataset) -> bool:
    return dataset.get("SeriesNumber") == _SERIES_NUMBERS["exam SR"]


def stable_uid(*names: str) -> str:
    return uid.generate_uid(entropy_srcs=[name.encode(errors="replace").decode() for name in (PRODUCT, *names)])


def tracking_uid(first: SourceFrame, task: Task, label_name: str) -> str:
    """Names one structure of one image, in every segmentation and report of it."""
    return stable_uid(first.instance_uid, task.name, label_name)


def item_of(**values: object) -> Dataset:
    item = Dataset()
    item.update(values)  # type: ignore[arg-type]
    return item


def long_string(text: str) -> str:
    """Text as DICOM's type LO allows it."""
    return re.sub(r"[\\\x00-\x1f]", " ", text).encode(errors="replace")[:_LONG_STRING_BYTES].decode(errors="ignore")


def encoded(dataset: Dataset) -> bytes:
    dataset.save_as(content := io.BytesIO())
    return content.getvalue()


def save_instance(dataset: Dataset, path: Path) -> Path:
    with replacing(path) as partial:
        dataset.save_as(partial)
    return path
