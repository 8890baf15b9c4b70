"""What a DICOM segmentation and a DICOM report share: whose they are, and who made them."""

from __future__ import annotations

import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, config, uid
from pydicom.datadict import dictionary_VR
from pydicom.valuerep import validate_value

from calipers import __version__
from calipers.core.result import ACCEPTED, CORRECTED, Result
from calipers.core.task import Task
from calipers.files import replacing
from calipers.images import dicom_tags as tags
from calipers.images.dicom_sources import SourceFrame
from calipers.outputs.dicom_encoding import Item

PRODUCT = "Calipers"
_LONG_STRING_BYTES = 64
_SERIES_NUMBERS = {"SEG": 9001, "SR": 9002, "exam SR": 9003}
# A result is filed under its source's patient and study. These must be there, even if empty.
_REQUIRED = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")
_AS_THEY_ARE = ("PatientID", "PatientName", "ReferringPhysicianName")  # one that is malformed is still the patient's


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
    def algorithm(self) -> tuple[str, str]:
        """Its name and version."""
        return long_string(self.model or PRODUCT), self.weights or __version__


def valid_text(header: Dataset, keyword: str) -> str:
    """A source's value in its standard form. Scanners write malformed ones, which count as empty."""
    text = tags.text(header, keyword)
    if not text or keyword in _AS_THEY_ARE:
        return text
    kind = dictionary_VR(keyword)
    text = re.sub(r"[-./]" if kind == "DA" else ":", "", text) if kind in ("DA", "TM") else text
    try:
        validate_value(kind, text, config.RAISE)
    except ValueError:
        return ""
    return text if keyword != "PatientSex" or text in ("M", "F", "O") else ""


def reference_to(header: Dataset, **more: object) -> Item:
    """What names an instance."""
    return {
        "ReferencedSOPClassUID": tags.text(header, "SOPClassUID"),
        "ReferencedSOPInstanceUID": tags.text(header, "SOPInstanceUID"),
        **more,
    }


def frame_reference(source: SourceFrame, **more: object) -> Item:
    return reference_to(source.header, ReferencedFrameNumber=source.number if source.is_multi_frame else None, **more)


def instances_of(sources: Sequence[SourceFrame]) -> list[Dataset]:
    """The header of each instance that the frames are in, once."""
    return list({source.instance_uid: source.header for source in sources}.values())


def content_digest(result: Result, mask: np.ndarray | None = None) -> str:
    """The same for results that say the same, whoever made them and when."""
    values = result.values(["status", "reason", "spacing_source", *result.declared()])
    digest = hashlib.sha256(ascii((__version__, values)).encode())
    if mask is not None:
        digest.update(np.ascontiguousarray(mask, np.uint8).data)
    return digest.hexdigest()[:32]


def new_instance(task: Task, result: Result, kind: str, sources: Sequence[SourceFrame], content: Sequence[str]) -> Item:
    """The patient, study, series and equipment of any object. Each gets a series of its own.

    Its UIDs follow from its sources and its `content`, so an archive that is sent it again gains no second copy.
    """
    header = sources[0].header
    patient = [tags.text(header, keyword) for keyword in (*_REQUIRED, "StudyInstanceUID")]
    names = ascii([task.name, kind, *patient, *(source.instance_uid for source in sources), *content])
    remark = (" exam" if kind == "exam SR" else "") + (" (review)" if result.status == "review" else "")
    return {
        **{keyword: valid_text(header, keyword) for keyword in _REQUIRED},
        **{keyword: valid_text(header, keyword) or None for keyword in _OPTIONAL},
        **dated_now(),
        "StudyInstanceUID": patient[-1],
        "SeriesInstanceUID": stable_uid("series", names),
        "SOPInstanceUID": stable_uid("instance", names),
        "Modality": kind.removeprefix("exam "),
        "SeriesNumber": _SERIES_NUMBERS[kind],
        "InstanceNumber": 1,
        "SeriesDescription": long_string(f"{PRODUCT} {task.name}{remark}"),
        "Manufacturer": PRODUCT,
        "ManufacturerModelName": PRODUCT,
        "SoftwareVersions": __version__,
        "DeviceSerialNumber": "none",
    }


def dated_now() -> Item:
    """When a series, its one instance and that instance's content were made."""
    now, starts = datetime.now(), ("Series", "Content", "InstanceCreation")
    parts = {"Date": f"{now:%Y%m%d}", "Time": f"{now:%H%M%S.%f}"}
    return {start + part: value for start in starts for part, value in parts.items()}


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
