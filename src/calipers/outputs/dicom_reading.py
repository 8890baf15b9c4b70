"""Our own segmentations and reports, read back."""

from __future__ import annotations

import numpy as np
from pydicom import Dataset

from calipers.errors import CalipersError
from calipers.images import Image
from calipers.images.dicom_sources import source_frames
from calipers.outputs.dicom_content import DERIVATION, FINDING_SITE, METHOD
from calipers.outputs.dicom_sr import is_comment, measurement_groups

_SOURCES = ("ReferencedSeriesSequence", "CurrentRequestedProcedureEvidenceSequence")
_TOLD = {DERIVATION.value, METHOD.value}  # these tell figures of one name apart
_UNIT_WORDS = {"1": "", "{pixels}": "px", "{H.B.}/min": "bpm", "ml": "mL", "d": "days"}


def mask_of(segmentation: Dataset, image: Image) -> np.ndarray:
    """Label values on the grid of the image that the segmentation refers to.

    Raises:
        CalipersError: It is of another image.
    """
    places = {(source.instance_uid, source.number): index for index, source in enumerate(source_frames(image))}
    mask = np.zeros(image.pixels.shape, np.uint8)
    planes = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns)
    for plane, group in zip(planes, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
        source = group.DerivationImageSequence[0].SourceImageSequence[0]
        index = places.get((source.ReferencedSOPInstanceUID, int(source.get("ReferencedFrameNumber", 1))))
        if index is None or plane.shape != mask.shape[1:]:
            raise CalipersError("the stored segmentation does not fit the image")
        mask[index][plane > 0] = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
    return mask


def referenced_instances(dataset: Dataset, *sequences: str) -> set[str]:
    """The UIDs that those sequences name; by default, of the images and the segmentation that a result rests on."""
    items = [item for keyword in sequences or _SOURCES for item in dataset.get(keyword, ())]
    return {each.value for item in items for each in item.iterall() if each.keyword == "ReferencedSOPInstanceUID"}


def report_lines(report: Dataset) -> list[str]:
    """A line for each structure and each of its figures, and then the report's comment."""
    lines, comments = [], []
    for group in measurement_groups(report):
        for item in group.ContentSequence:
            if item.ConceptNameCodeSequence[0].CodeValue == FINDING_SITE.value:
                lines.append(" ".join(map(_meaning, [*item.get("ContentSequence", ()), item])))
            elif item.ValueType == "NUM":
                lines.append(_figure(item))
            elif is_comment(item):
                comments.append(item.TextValue)
    return [*lines, *dict.fromkeys(comments)]


def _figure(item: Dataset) -> str:
    (measured,) = item.MeasuredValueSequence
    unit = measured.MeasurementUnitsCodeSequence[0].CodeValue
    told = [_meaning(each) for each in item.get("ContentSequence", ()) if _concept(each) in _TOLD]
    name = item.ConceptNameCodeSequence[0].CodeMeaning + (f" ({'; '.join(told)})" if told else "")
    value = float(measured.NumericValue)
    return f"{name}: {value:.{1 if abs(value) >= 10 else 2}f} {_UNIT_WORDS.get(unit, unit)}".rstrip()


def _concept(item: Dataset) -> str:
    return item.ConceptNameCodeSequence[0].CodeValue


def _meaning(item: Dataset) -> str:
    return item.ConceptCodeSequence[0].CodeMeaning
