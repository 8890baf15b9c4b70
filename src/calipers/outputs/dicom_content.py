"""The content items of a DICOM report (PS3.3 C.17.3), and the concepts that name them (PS3.16)."""

from __future__ import annotations

from collections.abc import Sequence

from calipers.core.measurement import Code
from calipers.outputs.dicom_encoding import Item

CONTAINS, INFERRED_FROM, SELECTED_FROM = "CONTAINS", "INFERRED FROM", "SELECTED FROM"
MODIFIER, CONTEXT = "HAS CONCEPT MOD", "HAS OBS CONTEXT"

REPORT = Code("126000", "DCM", "Imaging Measurement Report")
LANGUAGE = Code("121049", "DCM", "Language of Content Item and Descendants")
ENGLISH = Code("en-US", "RFC5646", "English (United States)")
OBSERVER_TYPE = Code("121005", "DCM", "Observer Type")
DEVICE = Code("121007", "DCM", "Device")
DEVICE_UID = Code("121012", "DCM", "Device Observer UID")
DEVICE_NAME = Code("121013", "DCM", "Device Observer Name")
DEVICE_MAKER = Code("121014", "DCM", "Device Observer Manufacturer")
DEVICE_MODEL = Code("121015", "DCM", "Device Observer Model Name")
SUBJECT_CLASS = Code("121024", "DCM", "Subject Class")
SUBJECT_ID = Code("121030", "DCM", "Subject ID")
PROCEDURE = Code("121058", "DCM", "Procedure reported")
MEASUREMENTS = Code("126010", "DCM", "Imaging Measurements")
GROUP = Code("125007", "DCM", "Measurement Group")
TRACKING_ID = Code("112039", "DCM", "Tracking Identifier")
TRACKING_UID = Code("112040", "DCM", "Tracking Unique Identifier")
FINDING_SITE = Code("363698007", "SCT", "Finding Site")
LATERALITY = Code("272741003", "SCT", "Laterality")
ALGORITHM_NAME = Code("111001", "DCM", "Algorithm Name")
ALGORITHM_VERSION = Code("111003", "DCM", "Algorithm Version")
METHOD = Code("370129005", "SCT", "Measurement Method")
DERIVATION = Code("121401", "DCM", "Derivation")
IMAGE_VIEW = Code("111031", "DCM", "Image View")
CYCLE_POINT = Code("272518008", "SCT", "Cardiac Cycle Point")
SOURCE = Code("260753009", "SCT", "Source")
SOURCE_OF_MEASUREMENT = Code("121112", "DCM", "Source of Measurement")
REFERENCED_SEGMENT = Code("121191", "DCM", "Referenced Segment")
COMMENT = Code("121106", "DCM", "Comment")


def content_item(relation: str | None, kind: str, name: Code, children: Sequence[Item] = (), **values: object) -> Item:
    """Only a report's root has no relation to a parent."""
    named = {"RelationshipType": relation, "ValueType": kind, "ConceptNameCodeSequence": name}
    return {**named, **values, "ContentSequence": children or None}


def container(relation: str | None, name: Code, children: Sequence[Item], template: str = "") -> Item:
    templates = [{"MappingResource": "DCMR", "TemplateIdentifier": template}] if template else None
    return content_item(
        relation, "CONTAINER", name, children, ContinuityOfContent="CONTINUOUS", ContentTemplateSequence=templates
    )


def code_item(relation: str, name: Code, code: Code, children: Sequence[Item] = ()) -> Item:
    return content_item(relation, "CODE", name, children, ConceptCodeSequence=code)


def text_item(relation: str, name: Code, text: str) -> Item:
    return content_item(relation, "TEXT", name, TextValue=text)


def uid_item(relation: str, name: Code, uid: str) -> Item:
    return content_item(relation, "UIDREF", name, UID=uid)


def image_item(relation: str, name: Code, reference: Item) -> Item:
    return content_item(relation, "IMAGE", name, ReferencedSOPSequence=[reference])
