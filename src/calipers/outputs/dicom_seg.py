"""A mask as a binary DICOM Segmentation, whose segment numbers are the task's label values."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from pydicom import Dataset, uid

from calipers.core.measurement import Code
from calipers.core.result import Result
from calipers.core.task import Label, Task
from calipers.errors import CalipersError
from calipers.images import Image, voxel_sizes
from calipers.images import dicom_tags as tags
from calipers.images.dicom_sources import SourceFrame, source_frames
from calipers.images.image import LPS_TO_RAS, apply_affine
from calipers.outputs.dicom_common import (
    Author,
    content_digest,
    frame_reference,
    instances_of,
    long_string,
    new_instance,
    reference_to,
    stable_uid,
    tracking_uid,
    valid_text,
)
from calipers.outputs.dicom_encoding import Item

# Where a segment's plane lies: (label value, index into the image's frames or slices).
Plane = tuple[int, int]

_ANATOMY = Code("91723000", "SCT", "Anatomical Structure")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
_SEGMENTATION = Code("113076", "DCM", "Segmentation")
_SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
_BINARY_PIXELS = {
    "ImageType": ["DERIVED", "PRIMARY"],
    "SegmentationType": "BINARY",
    "SegmentsOverlap": "NO",
    "SamplesPerPixel": 1,
    "PhotometricInterpretation": "MONOCHROME2",
    "PresentationLUTShape": "IDENTITY",
    "BitsAllocated": 1,
    "BitsStored": 1,
    "HighBit": 0,
    "PixelRepresentation": 0,
}
_POINTS_SAMPLED = 2000  # enough to tell which region of the screen a mask lies in
_SRGB_TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
_WHITE_XYZ = np.array([0.95047, 1.0, 1.08883])


def segmentation(
    task: Task, image: Image, result: Result, mask: np.ndarray, author: Author, revision: str = ""
) -> Item:
    """Build the object. Only the frames or slices where a segment appears are stored, each naming its source.

    `revision` tells it from an earlier one of the same mask.
    """
    sources = source_frames(image)
    used = np.flatnonzero(mask.max(axis=(1, 2))).tolist()
    planes = [(value, index) for value in task.labels.values() for index in used if (mask[index] == value).any()]
    if not planes:
        raise CalipersError("the mask is empty")
    header = sources[0].header
    instance = new_instance(task, result, "SEG", sources, [content_digest(result, mask), repr(author), revision])
    placed = image.oriented and image.kind != "clip" and bool(tags.text(header, "FrameOfReferenceUID"))
    return {
        **instance,
        **_BINARY_PIXELS,
        **_origin(sources),
        **_dimensions(stable_uid("dimensions", instance["SOPInstanceUID"]), placed),
        **(_in_patient(header, image) if placed else _in_picture(image, mask[used[0]])),
        "SOPClassUID": uid.SegmentationStorage,
        "ContentLabel": task.name.upper().replace("-", "_")[:16],
        "ContentDescription": long_string(result.reason or "For research only"),
        "SegmentSequence": [_segment(task, label, author, sources[0]) for label in task.segments[: planes[-1][0]]],
        "PerFrameFunctionalGroupsSequence": _frames(planes, sources, LPS_TO_RAS @ image.affine if placed else None),
        "NumberOfFrames": len(planes),
        "Rows": mask.shape[1],
        "Columns": mask.shape[2],
        "PixelData": _packed(mask, planes),
    }


def _segment(task: Task, label: Label, author: Author, source: SourceFrame) -> Item:
    segment = {
        "SegmentNumber": label.value,
        "SegmentLabel": label.name,
        "SegmentedPropertyCategoryCodeSequence": _ANATOMY,
        "SegmentedPropertyTypeCodeSequence": label.code,
        "AnatomicRegionSequence": label.region,
        "TrackingID": label.name,
        "TrackingUID": tracking_uid(source, task, label.name),
        "RecommendedDisplayCIELabValue": _cielab(label.colour),
    }
    if not author.model:
        return {**segment, "SegmentAlgorithmType": "MANUAL"}
    name, version = author.algorithm
    return {
        **segment,
        "SegmentAlgorithmType": "SEMIAUTOMATIC" if author.by_person else "AUTOMATIC",
        "SegmentAlgorithmName": name,
        "SegmentationAlgorithmIdentificationSequence": [
            {
                "AlgorithmFamilyCodeSequence": _ARTIFICIAL_INTELLIGENCE,
                "AlgorithmName": name,
                "AlgorithmVersion": version,
            }
        ],
    }


def _cielab(colour: Sequence[int]) -> list[int]:
    """An sRGB colour's L*, a* and b*, each scaled to 16 bits (PS3.3 C.10.7.1.1)."""
    levels = np.array(colour) / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    shares = _SRGB_TO_XYZ @ linear / _WHITE_XYZ
    x, y, z = np.where(shares > (6 / 29) ** 3, np.cbrt(shares), shares * 841 / 108 + 4 / 29).tolist()
    scaled = (116 * y - 16) / 100, (500 * (x - y) + 128) / 255, (200 * (y - z) + 128) / 255
    return [round(0xFFFF * share) for share in scaled]


def _origin(sources: Sequence[SourceFrame]) -> Item:
    """The instances that it was derived from. If they were ever compressed with loss, it must say so too."""
    header, references = sources[0].header, list(map(reference_to, instances_of(sources)))
    is_lossy = tags.text(header, "LossyImageCompression") == "01"
    return {
        "SourceImageSequence": references,
        "ReferencedSeriesSequence": [
            {"SeriesInstanceUID": tags.text(header, "SeriesInstanceUID"), "ReferencedInstanceSequence": references}
        ],
        "LossyImageCompression": "01" if is_lossy else "00",
        "LossyImageCompressionMethod": (is_lossy and valid_text(header, "LossyImageCompressionMethod")) or None,
    }


def _dimensions(organization_uid: str, placed: bool) -> Item:
    """Frames are indexed by their segment, and then by their place or their time."""
    by_segment = "ReferencedSegmentNumber", "SegmentIdentificationSequence", "Referenced Segment Number"
    by_place = "ImagePositionPatient", "PlanePositionSequence", "ImagePositionPatient"
    by_time = "TemporalPositionIndex", "FrameContentSequence", "TemporalPositionIndex"
    organization = {"DimensionOrganizationUID": organization_uid}
    indices = [
        {"DimensionIndexPointer": keyword, "FunctionalGroupPointer": group, "DimensionDescriptionLabel": name}
        for keyword, group, name in (by_segment, by_place if placed else by_time)
    ]
    return {
        "DimensionOrganizationSequence": [organization],
        "DimensionIndexSequence": [organization | index for index in indices],
    }


def _frames(planes: Sequence[Plane], sources: Sequence[SourceFrame], to_lps: np.ndarray | None) -> list[Item]:
    """`to_lps` is None for frames that have no place in the patient."""
    groups: dict[int, Item] = {}
    ranks = {index: rank for rank, index in enumerate(sorted({index for _, index in planes}), start=1)}
    for index in ranks:
        source = frame_reference(
            sources[index], PurposeOfReferenceCodeSequence=_SOURCE_IMAGE, SpatialLocationsPreserved="YES"
        )
        derivation = {"DerivationCodeSequence": _SEGMENTATION, "SourceImageSequence": [source]}
        groups[index] = {"DerivationImageSequence": [derivation]}
        if to_lps is not None:
            position = _decimals(apply_affine(to_lps, np.array([0, 0, index])))
            groups[index]["PlanePositionSequence"] = [{"ImagePositionPatient": position}]
    return [
        {
            **groups[index],
            "SegmentIdentificationSequence": [{"ReferencedSegmentNumber": value}],
            "FrameContentSequence": [
                {
                    "DimensionIndexValues": [value, ranks[index]],
                    "TemporalPositionIndex": ranks[index] if to_lps is None else None,
                }
            ],
        }
        for value, index in planes
    ]


def _in_picture(image: Image, labels: np.ndarray) -> Item:
    points, shared = cv2.findNonZero(labels.astype(np.uint8, copy=False))[:, 0], {}
    if spacing_mm := image.calibration_at(points[:: 1 + len(points) // _POINTS_SAMPLED]).spacing_mm:
        # Readers insist on a thickness, which a picture does not have.
        shared["PixelMeasuresSequence"] = [{"PixelSpacing": _decimals(spacing_mm[::-1]), "SliceThickness": 1.0}]
    return {"PatientOrientation": "", "SharedFunctionalGroupsSequence": [shared]}


def _in_patient(header: Dataset, image: Image) -> Item:
    to_lps, sizes_mm = LPS_TO_RAS @ image.affine, voxel_sizes(image.affine)
    directions, step_mm = (to_lps[:3, :2] / sizes_mm[:2]).T.ravel(), _decimals([image.slice_spacing_mm or sizes_mm[2]])
    measures = {"PixelSpacing": _decimals(sizes_mm[1::-1]), "SliceThickness": step_mm, "SpacingBetweenSlices": step_mm}
    orientation = {"ImageOrientationPatient": _decimals(directions)}
    return {
        "FrameOfReferenceUID": tags.text(header, "FrameOfReferenceUID"),
        "PositionReferenceIndicator": "",
        "SharedFunctionalGroupsSequence": [
            {"PlaneOrientationSequence": [orientation], "PixelMeasuresSequence": [measures]}
        ],
    }


def _packed(mask: np.ndarray, planes: Sequence[Plane]) -> bytes:
    """One bit a pixel, with no gap between frames. Eight frames always end on a whole byte."""
    eights = (planes[start : start + 8] for start in range(0, len(planes), 8))
    bits = b"".join(
        np.packbits([mask[index] == value for value, index in eight], bitorder="little").tobytes() for eight in eights
    )
    return bits + b"\0" * (len(bits) % 2)


def _decimals(values: Sequence[float] | np.ndarray) -> list[float]:
    return [round(float(value), 9) + 0.0 for value in values]
