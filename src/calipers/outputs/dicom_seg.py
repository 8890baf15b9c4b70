"""A mask as a binary DICOM Segmentation, whose segment numbers are the task's label values."""

from __future__ import annotations

import copy
from collections.abc import Sequence

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from calipers.core.result import Result
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.images import Image, voxel_sizes
from calipers.images import dicom_tags as tags
from calipers.images.dicom_sources import SourceFrame, source_frames
from calipers.images.image import LPS_TO_RAS
from calipers.outputs.dicom_common import (
    Author,
    content_digest,
    identity_of,
    item_of,
    long_string,
    new_instance,
    tracking_uid,
    with_names,
)

# Where a segment's plane lies: (label value, index into the image's frames or slices).
Plane = tuple[int, int]


def segmentation(
    task: Task, image: Image, result: Result, mask: np.ndarray, author: Author, revision: str = ""
) -> Dataset:
    """Build the object. Only the frames or slices where a segment appears are stored, each naming its source.

    highdicom refuses a clip, which has no position in the patient. So it is asked for the object of one frame, and
    the frames of every kind of image are then laid out here. `revision` tells it from an earlier one of the same mask.
    """
    sources = source_frames(image)
    used = np.flatnonzero(mask.any(axis=(1, 2))).tolist()
    planes = [(value, index) for value in task.labels.values() for index in used if (mask[index] == value).any()]
    if not planes:
        raise CalipersError("the mask is empty")
    dataset = highdicom.seg.Segmentation(
        source_images=[identity_of(sources[used[0]])],
        pixel_array=np.ones(mask.shape[1:], np.uint8),
        segmentation_type="BINARY",
        segment_descriptions=_segments(task, author, sources[0])[: planes[-1][0]],
        content_label=task.name.upper().replace("-", "_")[:16],
        content_description=long_string(result.reason or "For research only"),
        **new_instance(task, result, "SEG", sources, [content_digest(result, mask), repr(author), revision]),
    )
    placed = image.oriented and image.kind != "clip" and bool(tags.text(sources[0].header, "FrameOfReferenceUID"))
    _refer_to_sources(dataset, sources)
    _describe_frames(dataset, planes, sources, placed)
    if placed:
        _place_in_patient(dataset, planes, sources[0], image)
    else:
        dataset.PatientOrientation = None
        if spacing_mm := image.calibration_at(np.argwhere(mask[used[0]])[:, ::-1]).spacing_mm:
            # Readers insist on a thickness, which a picture does not have.
            measures = item_of(PixelSpacing=_decimals(spacing_mm[::-1]), SliceThickness=1)
            dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence = [measures]
    dataset.NumberOfFrames, dataset.PixelData = len(planes), _packed(mask, planes)
    return with_names(dataset, sources[0])


def _segments(task: Task, author: Author, source: SourceFrame) -> list[highdicom.seg.SegmentDescription]:
    kind = "SEMIAUTOMATIC" if author.by_person else "AUTOMATIC"
    algorithm = highdicom.AlgorithmIdentificationSequence(family=codes.DCM.ArtificialIntelligence, **author.algorithm)
    return [
        highdicom.seg.SegmentDescription(
            segment_number=label.value,
            segment_label=label.name,
            segmented_property_category=codes.SCT.AnatomicalStructure,
            segmented_property_type=Code(*label.code),
            algorithm_type=kind if author.model else "MANUAL",
            algorithm_identification=algorithm if author.model else None,
            tracking_id=label.name,
            tracking_uid=tracking_uid(source, task, label.name),
            anatomic_regions=[Code(*label.region)] if label.region else None,
            display_color=highdicom.color.CIELabColor.from_rgb(*label.colour),
        )
        for label in task.segments
    ]


def _refer_to_sources(dataset: Dataset, sources: Sequence[SourceFrame]) -> None:
    instances = {source.instance_uid: source for source in sources}.values()
    dataset.SourceImageSequence = [_reference(source) for source in instances]
    dataset.ReferencedSeriesSequence[0].ReferencedInstanceSequence = [_reference(source) for source in instances]


def _describe_frames(dataset: Dataset, planes: Sequence[Plane], sources: Sequence[SourceFrame], placed: bool) -> None:
    """Frames are indexed by their segment, and then by their place or their time."""
    derivation = dataset.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0]
    purpose = derivation.SourceImageSequence[0].PurposeOfReferenceCodeSequence
    ranks = {index: rank for rank, index in enumerate(sorted({index for _, index in planes}), start=1)}
    groups = []
    for value, index in planes:
        source = _reference(sources[index], PurposeOfReferenceCodeSequence=purpose, SpatialLocationsPreserved="YES")
        if sources[index].is_multi_frame:
            source.ReferencedFrameNumber = sources[index].number
        content = item_of(DimensionIndexValues=[value, ranks[index]])
        if not placed:
            content.TemporalPositionIndex = ranks[index]
        groups.append(
            item_of(
                DerivationImageSequence=[
                    item_of(DerivationCodeSequence=derivation.DerivationCodeSequence, SourceImageSequence=[source])
                ],
                FrameContentSequence=[content],
                SegmentIdentificationSequence=[item_of(ReferencedSegmentNumber=value)],
            )
        )
    dataset.PerFrameFunctionalGroupsSequence, dataset.SharedFunctionalGroupsSequence = groups, [Dataset()]
    second = copy.deepcopy(dataset.DimensionIndexSequence[0])
    pointers = (
        ("ImagePositionPatient", "PlanePositionSequence")
        if placed
        else ("TemporalPositionIndex", "FrameContentSequence")
    )
    second.DimensionIndexPointer, second.FunctionalGroupPointer = map(Tag, pointers)
    second.DimensionDescriptionLabel = pointers[0]
    dataset.DimensionIndexSequence = [dataset.DimensionIndexSequence[0], second]


def _place_in_patient(dataset: Dataset, planes: Sequence[Plane], source: SourceFrame, image: Image) -> None:
    to_lps, sizes_mm = LPS_TO_RAS @ image.affine, voxel_sizes(image.affine)
    dataset.FrameOfReferenceUID, dataset.PositionReferenceIndicator = source.header.FrameOfReferenceUID, None
    shared, step_mm = dataset.SharedFunctionalGroupsSequence[0], _decimals([image.slice_spacing_mm or sizes_mm[2]])
    directions = (to_lps[:3, :2] / sizes_mm[:2]).T.ravel()
    shared.PlaneOrientationSequence = [item_of(ImageOrientationPatient=_decimals(directions))]
    shared.PixelMeasuresSequence = [
        item_of(PixelSpacing=_decimals(sizes_mm[1::-1]), SliceThickness=step_mm, SpacingBetweenSlices=step_mm)
    ]
    for group, (_, index) in zip(dataset.PerFrameFunctionalGroupsSequence, planes, strict=True):
        group.PlanePositionSequence = [item_of(ImagePositionPatient=_decimals((to_lps @ (0, 0, index, 1))[:3]))]


def _packed(mask: np.ndarray, planes: Sequence[Plane]) -> bytes:
    """One bit a pixel, with no gap between frames. Eight frames always end on a whole byte."""
    eights = (planes[start : start + 8] for start in range(0, len(planes), 8))
    bits = b"".join(
        np.packbits([mask[index] == value for value, index in eight], bitorder="little").tobytes() for eight in eights
    )
    return bits + b"\0" * (len(bits) % 2)


def _reference(source: SourceFrame, **more: object) -> Dataset:
    return item_of(
        ReferencedSOPClassUID=source.header.SOPClassUID, ReferencedSOPInstanceUID=source.instance_uid, **more
    )


def _decimals(values: Sequence[float] | np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(value), 9) + 0.0) for value in values]
