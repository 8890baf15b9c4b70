"""The figures of an image or of an exam as a DICOM measurement report (TID 1500)."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydicom import Dataset, uid

from calipers import __version__
from calipers.core.exam import ExamResult
from calipers.core.measurement import Code, Measurement
from calipers.core.result import Result
from calipers.core.task import Label, Task
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.images import dicom_tags as tags
from calipers.images.dicom_sources import SourceFrame, source_frames
from calipers.outputs import dicom_content as sr
from calipers.outputs.dicom_common import (
    PRODUCT,
    Author,
    content_digest,
    dated_now,
    instances_of,
    long_string,
    new_instance,
    reference_to,
    stable_uid,
    tracking_uid,
)
from calipers.outputs.dicom_encoding import Item, dataset_of
from calipers.outputs.dicom_figures import Structure, figures_by_structure, number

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
) -> Item:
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
        items = _findings(name, tracking_uid(sources[0], task, name), structure, figures, result, author, sources)
        if segmentation and label and label.value <= len(segmentation.SegmentSequence):
            segment = reference_to(segmentation, ReferencedSegmentNumber=label.value)
            items.append(sr.image_item(sr.CONTAINS, sr.REFERENCED_SEGMENT, segment))
        groups.append(_group(items, result, checked))
    names = [content_digest(result, result.mask), repr(author), _uid_of(segmentation), _uid_of(replaces)]
    return _document(task, groups, sources, new_instance(task, result, "SR", sources, names), replaces, segmentation)


def exam_report(task: Task, result: ExamResult, inputs: Sequence[ExamSource], replaces: Dataset | None = None) -> Item:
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
        tracking = stable_uid(sources[0].header.StudyInstanceUID, task.name, result.exam, name)
        items = _findings(name, tracking, structure, figures, result, author, frames)
        checked = f"Outlines checked by a person: {sum(each.is_checked for each in showing)} of {len(showing)}"
        groups.append(_group(items, result, checked))
    names = [exam_digest(result, inputs), repr(author), _uid_of(replaces)]
    return _document(task, groups, sources, new_instance(task, result, "exam SR", sources, names), replaces)


def exam_digest(result: ExamResult, inputs: Sequence[ExamSource]) -> str:
    """The same for exams whose reports would say the same."""
    used = [(each.frames[0].instance_uid, each.is_checked) for each in inputs]
    return stable_uid(content_digest(result), result.exam, repr(used))


def withdrawal(report: Dataset) -> Dataset:
    """The successor of a report that no longer holds. It has the same groups and references, and no figures."""
    successor = copy.deepcopy(report)
    comment = _comment("Status: withdrawn", "The earlier outline and figures no longer hold")
    new = dataset_of(
        {
            "SOPClassUID": report.SOPClassUID,
            "SOPInstanceUID": report.SOPInstanceUID,
            "ContentSequence": [comment],
            "PredecessorDocumentsSequence": _by_study([report]),
        }
    )
    for group in measurement_groups(successor):
        kept = [item for item in group.ContentSequence if item.ValueType != "NUM" and not is_comment(item)]
        group.ContentSequence = [*kept, *new.ContentSequence]
    successor.PredecessorDocumentsSequence = new.PredecessorDocumentsSequence
    successor.SeriesInstanceUID = stable_uid(report.SeriesInstanceUID, WITHDRAWN)
    successor.SOPInstanceUID = stable_uid(report.SOPInstanceUID, WITHDRAWN)
    successor.file_meta.MediaStorageSOPInstanceUID = successor.SOPInstanceUID
    successor.SeriesDescription = long_string(f"{report.SeriesDescription.removesuffix(' (review)')} {WITHDRAWN}")
    successor.update(dated_now())  # type: ignore[arg-type]
    return successor


def measurement_groups(report: Dataset) -> Iterator[Dataset]:
    """Those of one of our reports."""
    for section in report.ContentSequence:
        if section.ConceptNameCodeSequence[0].CodeValue == sr.MEASUREMENTS.value:
            yield from section.ContentSequence


def is_comment(item: Dataset) -> bool:
    return item.ConceptNameCodeSequence[0].CodeValue == sr.COMMENT.value


def _structures(task: Task, result: Result) -> dict[Structure, list[Measurement]]:
    """A result with no figures still has a group, to say why."""
    return figures_by_structure(task, result) or {Structure(task.site): []}


def _label_of(task: Task, site: Code) -> Label | None:
    """The segment that is that structure, or else the last of those that are part of it, as a vessel's wall is."""
    labels = [label for label in task.segments if label.code == site]
    labels += [label for label in reversed(task.segments) if label.region == site]
    return next(iter(labels), task.segments[0] if len(task.segments) == 1 and site == task.site else None)


def _findings(
    name: str,
    tracking: str,
    structure: Structure,
    figures: Sequence[Measurement],
    result: Result,
    author: Author,
    sources: Sequence[SourceFrame],
) -> list[Item]:
    """What a group says of one structure, which has that name and that `tracking` UID."""
    side = [sr.code_item(sr.MODIFIER, sr.LATERALITY, structure.side)] if structure.side else []
    algorithm, version = author.algorithm
    return [
        sr.text_item(sr.CONTEXT, sr.TRACKING_ID, name),
        sr.uid_item(sr.CONTEXT, sr.TRACKING_UID, tracking),
        sr.code_item(sr.MODIFIER, sr.FINDING_SITE, structure.site, side),
        sr.text_item(sr.MODIFIER, sr.ALGORITHM_NAME, algorithm),
        sr.text_item(sr.MODIFIER, sr.ALGORITHM_VERSION, version),
        *(number(figure, result, sources) for figure in figures),
        *(sr.image_item(sr.CONTAINS, sr.SOURCE_OF_MEASUREMENT, reference_to(each)) for each in instances_of(sources)),
    ]


def _group(findings: Sequence[Item], result: Result, checked: str) -> Item:
    """As TID 1501. The template for a segment's figures, TID 1411, has no place for where each was taken."""
    scale = result.spacing_source and f"Pixel size: {result.spacing_source}"
    comment = _comment(f"Status: {result.status}", result.reason, scale, checked)
    return sr.container(sr.CONTAINS, sr.GROUP, [*findings, comment], template="1501")


def _comment(*remarks: str) -> Item:
    return sr.text_item(sr.CONTAINS, sr.COMMENT, ". ".join(filter(None, [*remarks, "For research only."])))


def _document(
    task: Task,
    groups: Sequence[Item],
    sources: Sequence[SourceFrame],
    instance: Item,
    replaces: Dataset | None,
    segmentation: Dataset | None = None,
) -> Item:
    content = [*_context(task), sr.container(sr.CONTAINS, sr.MEASUREMENTS, groups)]
    own_study, *other_studies = _by_study([*instances_of(sources), *([segmentation] if segmentation else [])])
    return {
        **instance,
        **sr.container(None, sr.REPORT, content, template="1500"),
        "SOPClassUID": uid.ComprehensiveSRStorage,
        "CompletionFlag": "COMPLETE",
        "VerificationFlag": "UNVERIFIED",
        "PreliminaryFlag": "PRELIMINARY",
        "CurrentRequestedProcedureEvidenceSequence": [own_study],
        "PertinentOtherEvidenceSequence": other_studies or None,
        "PredecessorDocumentsSequence": _by_study([replaces]) if replaces else None,
        "PerformedProcedureCodeSequence": [],
        "ReferencedPerformedProcedureStepSequence": [],
    }


def _context(task: Task) -> Iterator[Item]:
    yield sr.code_item(sr.MODIFIER, sr.LANGUAGE, sr.ENGLISH)
    yield sr.code_item(sr.CONTEXT, sr.OBSERVER_TYPE, sr.DEVICE)
    yield sr.uid_item(sr.CONTEXT, sr.DEVICE_UID, stable_uid(__version__))
    yield sr.text_item(sr.CONTEXT, sr.DEVICE_NAME, PRODUCT)
    yield sr.text_item(sr.CONTEXT, sr.DEVICE_MAKER, PRODUCT)
    yield sr.text_item(sr.CONTEXT, sr.DEVICE_MODEL, f"{PRODUCT} {__version__}")
    if task.subject:
        yield sr.code_item(sr.CONTEXT, sr.SUBJECT_CLASS, task.subject)
        yield sr.text_item(sr.CONTEXT, sr.SUBJECT_ID, _FETUS_ID)
    yield sr.code_item(sr.MODIFIER, sr.PROCEDURE, task.procedure)


def _by_study(instances: Sequence[Dataset]) -> list[Item]:
    """References to the instances, by study and then by series, in the order in which those first appear."""
    studies: dict[str, dict[str, list[Item]]] = {}
    for header in instances:
        series = studies.setdefault(tags.text(header, "StudyInstanceUID"), {})
        series.setdefault(tags.text(header, "SeriesInstanceUID"), []).append(reference_to(header))
    return [
        {
            "StudyInstanceUID": study,
            "ReferencedSeriesSequence": [
                {"SeriesInstanceUID": name, "ReferencedSOPSequence": references} for name, references in series.items()
            ],
        }
        for study, series in studies.items()
    ]


def _uid_of(dataset: Dataset | None) -> str:
    return dataset.SOPInstanceUID if dataset else ""
