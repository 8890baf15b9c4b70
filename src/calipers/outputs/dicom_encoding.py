"""DICOM objects from plain dictionaries.

A report has hundreds of elements, and a clip's segmentation thousands. Making each a pydicom object and writing that
takes several times as long as measuring, so they are encoded here, with the types in pydicom's dictionary.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Mapping
from functools import cache
from typing import Any

import pydicom
from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, format_number_as_ds

from calipers import __version__
from calipers.core.measurement import Code

# Values by keyword. A sequence is a list of items, and a sequence of one concept is its `Code`. None is left out.
Item = dict[str, Any]

_PREAMBLE = bytes(128) + b"DICM"
_ITEM_TAG = struct.pack("<HH", 0xFFFE, 0xE000)
_NUMBER_FORMATS = {"US": "H", "UL": "L", "FL": "f", "FD": "d"}
_MAX_CODE_VALUE = 16
_IMPLEMENTATION_UID = uid.generate_uid(entropy_srcs=["Calipers", "implementation"])


def dataset_of(instance: Item) -> Dataset:
    """An instance as pydicom reads it from its file."""
    return pydicom.dcmread(io.BytesIO(file_bytes(instance)))


def file_bytes(instance: Item) -> bytes:
    """An instance's file, in explicit little endian and with its text in UTF-8.

    Example:
        >>> file_bytes({"SOPClassUID": kind, "SOPInstanceUID": name, "AnatomicRegionSequence": codes.HEAD})
    """
    meta = _elements(
        {
            "FileMetaInformationVersion": b"\0\1",
            "MediaStorageSOPClassUID": instance["SOPClassUID"],
            "MediaStorageSOPInstanceUID": instance["SOPInstanceUID"],
            "TransferSyntaxUID": uid.ExplicitVRLittleEndian,
            "ImplementationClassUID": _IMPLEMENTATION_UID,
            "ImplementationVersionName": f"CALIPERS {__version__}"[:16],
        }
    )
    meta_length = _elements({"FileMetaInformationGroupLength": len(meta)})
    return _PREAMBLE + meta_length + meta + _elements({**instance, "SpecificCharacterSet": "ISO_IR 192"})


def _elements(item: Mapping[str, Any]) -> bytes:
    parts: list[bytes] = []
    for _, keyword, kind, start, length in sorted(map(_described, item)):
        if (value := item[keyword]) is not None:
            content = _value(kind, value)
            parts += start, length.pack(len(content)), content
    return b"".join(parts)


@cache
def _described(keyword: str) -> tuple[int, str, str, bytes, struct.Struct]:
    """Its tag, itself, its type, the start of its element, and how the length then follows (PS3.5 7.1.2)."""
    tag = Tag(keyword)
    kind = dictionary_VR(tag)[:2]  # pixel data is "OB or OW"
    length = struct.Struct("<2xL" if kind in EXPLICIT_VR_LENGTH_32 else "<H")
    return int(tag), keyword, kind, struct.pack("<HH2s", tag.group, tag.element, kind.encode()), length


def _value(kind: str, value: Any) -> bytes:
    if kind == "SQ":
        return _concept(value) if isinstance(value, Code) else b"".join(map(_item, value))
    if kind == "OB":
        return value
    if kind == "AT":
        return struct.pack("<HH", *divmod(Tag(value), 1 << 16))
    values = value if isinstance(value, list) else [value]
    if kind in _NUMBER_FORMATS:
        return struct.pack(f"<{len(values)}{_NUMBER_FORMATS[kind]}", *values)
    text = "\\".join(map(format_number_as_ds if kind == "DS" else str, values)).encode(errors="replace")
    return text + (b"\0" if kind == "UI" else b" ") * (len(text) % 2)


def _item(item: Item) -> bytes:
    content = _elements(item)
    return _ITEM_TAG + struct.pack("<L", len(content)) + content


@cache
def _concept(code: Code) -> bytes:
    keyword = "CodeValue" if len(code.value) <= _MAX_CODE_VALUE else "LongCodeValue"
    if code.value.startswith("urn:") or "://" in code.value:
        keyword = "URNCodeValue"
    return _item({keyword: code.value, "CodingSchemeDesignator": code.scheme, "CodeMeaning": code.meaning})
