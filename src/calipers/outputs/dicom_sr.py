"""The figures of an image or of an exam as a DICOM measurement report (TID 1500)."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes

from calipers import __version__
from calipers.core.exam import ExamResult
from calipers.core.measurement import Code, Measurement
from calipers.core.result import Result
from calipers.core.task import Label, Task
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.images import dicom_tags as tags
from calipers.images.dicom_sources import SourceFrame, source_frames
from calipers.outputs.dicom_common import (
    PRODUCT,
    Author,
    content_digest,
    identity_of,
    item_of,
    long_string,
    new_instance,
    stable_uid,
    tracking_uid,
    with_names,
)
from calipers.outputs.dicom_figures import Structure, concept, figures_by_structure, number

WITHDRAWN = "(withdrawn)"
_FETUS_ID = "unspecified"  # a picture does not say which twin it shows


class ExamSource(NamedTuple):
    """An input that an exam's figures came from: its result, and a frame of each of its instances, and
    whether a person has checked its outline.
    """

    result: Result
    frames: Sequence[SourceFrame]
    is_checked: bool


def measurement_report(
    task: Task,
    image: Image,
    result: Result,
    author: Author,
    replaces: Dataset | None = None,
    segmentation: Dataset | None = None,
) -> Dataset:
    """An image's report: a group for each structure, with the result's status and reason as its comment.

    Args:
        replaces: An earlier report on the same image, which this one names as its predecessor.
        segmentation: The result's own, whose segments the groups then refer to.
    """
    sources, groups = source_frames(image), []
    checked = (
        f"Outline {'submitted' if author.by_person else 'accepted' if author.accepted else 'not checked'} by a person"
    )
    for structure, figures in _structures(task, result).items():
        label = _label_of(task, structure.site)
        name = label.name if label else structure.site.meaning
        tracking = sr.TrackingIdentifier(tracking_uid(sources[0], task, name), name)
        group = _group(tracking, structure, figures, result, author, sources)
        if segmentation and label and label.value <= len(segmentation.SegmentSequence):
            group[0].ContentSequence.append(_segment_reference(segmentation, label))
        groups.append(_commented(group, result, checked))
    names = [content_digest(result, result.mask), repr(author), _uid_of(segmentation), _uid_of(replaces)]
    return _document(task, groups, sources, new_instance(task, result, "SR", sources, names), replaces, segmentation)


def exam_report(
    task: Task, result: ExamResult, inputs: Sequence[ExamSource], replaces: Dataset | None = None
) -> Dataset:
    """An exam's report. Each structure's group names the images in which that structure was measured.

    Raises:
        CalipersError: The images are of several patients.
    """
    sources = [frame for each in inputs for frame in each.frames]
    if len({tags.text(source.header, "PatientID") for source in sources}) > 1:
        raise CalipersError("its images have different patient IDs, and a report is filed under one")
    author, groups = Author(result.model, result.weights), []
    for structure, figures in _structures(task, result).items():
        showing = [each for each in inputs if structure in figures_by_structure(task, each.result)] or inputs
        frames = [frame for each in showing for frame in each.frames]
        name = " ".join(code.meaning for code in (structure.side, structure.site) if code)
        uid = stable_uid(sources[0].header.StudyInstanceUID, task.name, result.exam, name)
        group = _group(sr.TrackingIdentifier(uid, name), structure, figures, result, author, frames)
        checked = f"Outlines checked by a person: {sum(each.is_checked for each in showing)} of {len(showing)}"
        groups.append(_commented(group, result, checked))
    names = [exam_digest(result, inputs), repr(author), _uid_of(replaces)]
    return _document(task, groups, sources, new_instance(task, result, "exam SR", sources, names), replaces)


def exam_digest(result: ExamResult, inputs: Sequence[ExamSource]) -> str:
    """The same for exams whose reports would say the same."""
    used = [(each.frames[0].instance_uid, each.is_checked) for each in inputs]
    return stable_uid(content_digest(result), result.exam, repr(used))


def withdrawal(report: Dataset) -> Dataset:
    """The successor of a report that no longer holds. It has the same groups and references, and no figures."""
    successor, now = copy.deepcopy(report), datetime.now()
    for group in measurement_groups(successor):
        kept = [item for item in group.ContentSequence if item.ValueType != "NUM" and not is_comment(item)]
        group.ContentSequence = [*kept, _comment("Status: withdrawn", "The earlier outline and figures no longer hold")]
    earlier = item_of(ReferencedSOPClassUID=report.SOPClassUID, ReferencedSOPInstanceUID=report.SOPInstanceUID)
    series = item_of(SeriesInstanceUID=report.SeriesInstanceUID, ReferencedSOPSequence=[earlier])
    successor.PredecessorDocumentsSequence = [
        item_of(StudyInstanceUID=report.StudyInstanceUID, ReferencedSeriesSequence=[series])
    ]
    successor.SeriesInstanceUID = stable_uid(report.SeriesInstanceUID, WITHDRAWN)
    successor.SOPInstanceUID = stable_uid(report.SOPInstanceUID, WITHDRAWN)
    successor.file_meta.MediaStorageSOPInstanceUID = successor.SOPInstanceUID
    successor.SeriesDescription = long_string(f"{report.SeriesDescription.removesuffix(' (review)')} {WITHDRAWN}")
    for start in ("Series", "Content", "InstanceCreation"):
        setattr(successor, f"{start}Date", f"{now:%Y%m%d}")
        setattr(successor, f"{start}Time", f"{now:%H%M%S.%f}")
    return successor


def measurement_groups(report: Dataset) -> Iterator[Dataset]:
    """Those of one of our reports."""
    for section in report.ContentSequence:
        if section.ConceptNameCodeSequence[0].CodeValue == codes.DCM.ImagingMeasurements.value:
            yield from section.ContentSequence


def is_comment(item: Dataset) -> bool:
    return item.ConceptNameCodeSequence[0].CodeValue == codes.DCM.Comment.value


def _structures(task: Task, result: Result) -> dict[Structure, list[Measurement]]:
    """A result with no figures still has a group, to say why."""
    return figures_by_structure(task, result) or {Structure(task.site): []}


def _label_of(task: Task, site: Code) -> Label | None:
    """The segment that is that structure, or else the last of those that are part of it, as a vessel's wall is."""
    labels = [label for label in task.segments if label.code == site]
    labels += [label for label in reversed(task.segments) if label.region == site]
    return next(iter(labels), task.segments[0] if len(task.segments) == 1 and site == task.site else None)


def _group(
    tracking: sr.TrackingIdentifier,
    structure: Structure,
    figures: Sequence[Measurement],
    result: Result,
    author: Author,
    sources: Sequence[SourceFrame],
) -> sr.MeasurementsAndQualitativeEvaluations:
    """As TID 1501. The template for a segment's figures, TID 1411, has no place for where each was taken."""
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=tracking,
        finding_sites=[sr.FindingSite(concept(structure.site), laterality=concept(structure.side))],
        algorithm_id=sr.AlgorithmIdentification(**author.algorithm),
        measurements=[number(figure, result, sources) for figure in figures],
        source_images=[sr.SourceImageForMeasurementGroup(kind, uid) for uid, kind in _classes(sources).items()],
    )


def _segment_reference(segmentation: Dataset, label: Label) -> sr.ImageContentItem:
    return sr.ImageContentItem(
        codes.DCM.ReferencedSegment,
        segmentation.SOPClassUID,
        segmentation.SOPInstanceUID,
        referenced_segment_numbers=label.value,
        relationship_type="CONTAINS",
    )


def _commented(group: Any, result: Result, checked: str) -> Any:
    scale = result.spacing_source and f"Pixel size: {result.spacing_source}"
    group[0].ContentSequence.append(_comment(f"Status: {result.status}", result.reason, scale, checked))
    return group


def _comment(*remarks: str) -> sr.TextContentItem:
    text = ". ".join(filter(None, [*remarks, "For research only."]))
    return sr.TextContentItem(codes.DCM.Comment, text.encode(errors="replace").decode(), "CONTAINS")


def _document(
    task: Task,
    groups: Sequence[Any],
    sources: Sequence[SourceFrame],
    instance: dict[str, Any],
    replaces: Dataset | None,
    segmentation: Dataset | None = None,
) -> Dataset:
    report = sr.MeasurementReport(_context(task), concept(task.procedure), groups)
    images = [identity_of(source) for source in {source.instance_uid: source for source in sources}.values()]
    dataset = sr.ComprehensiveSR(
        evidence=[*images, segmentation] if segmentation else images,
        content=report[0],
        is_complete=True,
        previous_versions=[replaces] if replaces else None,
        **instance,
    )
    classes = _classes(sources)
    for study in (
        *dataset.CurrentRequestedProcedureEvidenceSequence,
        *dataset.get("PertinentOtherEvidenceSequence", ()),
    ):
        for reference in (each for series in study.ReferencedSeriesSequence for each in series.ReferencedSOPSequence):
            if reference.ReferencedSOPInstanceUID in classes:
                reference.ReferencedSOPClassUID = classes[reference.ReferencedSOPInstanceUID]
    return with_names(dataset, sources[0])


def _context(task: Task) -> sr.ObservationContext:
    device = sr.DeviceObserverIdentifyingAttributes(
        stable_uid(__version__), PRODUCT, PRODUCT, f"{PRODUCT} {__version__}"
    )
    subject = sr.SubjectContext(concept(task.subject), sr.SubjectContextFetus(_FETUS_ID)) if task.subject else None
    return sr.ObservationContext(
        observer_device_context=sr.ObserverContext(codes.DCM.Device, device), subject_context=subject
    )


def _classes(sources: Sequence[SourceFrame]) -> dict[str, str]:
    return {source.instance_uid: source.header.SOPClassUID for source in sources}


def _uid_of(dataset: Dataset | None) -> str:
    return dataset.SOPInstanceUID if dataset else ""
