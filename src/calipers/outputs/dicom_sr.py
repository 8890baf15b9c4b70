"""A result's figures as a DICOM measurement report (TID 1500)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes

from calipers import __version__
from calipers.images import Image
from calipers.images.dicom_sources import SourceFrame, source_frames
from calipers.outputs.dicom_common import PRODUCT, Author, identity_of, new_instance, stable_uid, with_names
from calipers.tasks.coding import Figure, Finding, coding_of
from calipers.tasks.result import Result
from calipers.tasks.task import Task


def measurement_report(
    task: Task, image: Image, result: Result, author: Author, replaces: Dataset | None = None
) -> Dataset:
    """A group for each structure, with the result's status and reason as its comment.

    `replaces` is an earlier report on the same image, which this one names as its predecessor.
    """
    coding, sources = coding_of(task), source_frames(image)
    device = sr.DeviceObserverIdentifyingAttributes(
        stable_uid(__version__), PRODUCT, PRODUCT, f"{PRODUCT} {__version__}"
    )
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=coding.procedure,
        imaging_measurements=[_group(finding, result, author, sources) for finding in coding.findings(result)],
    )
    instances = {source.instance_uid: source for source in sources}.values()
    dataset = sr.ComprehensiveSR(
        evidence=[identity_of(source) for source in instances],
        content=report[0],
        is_complete=True,
        previous_versions=[replaces] if replaces else None,
        **new_instance(task, result, "SR"),
    )
    for reference in (
        dataset.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence
    ):
        reference.ReferencedSOPClassUID = sources[0].header.SOPClassUID
    return with_names(dataset, sources[0])


def _group(
    finding: Finding, result: Result, author: Author, sources: Sequence[SourceFrame]
) -> sr.MeasurementsAndQualitativeEvaluations:
    instances = {source.instance_uid: source.header.SOPClassUID for source in sources}
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(stable_uid(sources[0].instance_uid, finding.name), finding.name),
        finding_sites=[sr.FindingSite(finding.site, laterality=finding.side)],
        algorithm_id=sr.AlgorithmIdentification(**author.algorithm),
        measurements=[_measurement(figure, sources) for figure in finding.figures if figure.value is not None],
        source_images=[sr.SourceImageForMeasurementGroup(kind, instance) for instance, kind in instances.items()],
    )
    remarks = [
        f"Status: {result.status}",
        result.reason,
        f"Pixel size: {result.spacing_source}",
        "Outline submitted by a person" if author.by_person else "Outline not checked by a person",
        "For research only.",
    ]
    comment = sr.TextContentItem(codes.DCM.Comment, ". ".join(filter(None, remarks)), "CONTAINS")
    group[0].ContentSequence.append(comment)
    return group


def _measurement(figure: Figure, sources: Sequence[SourceFrame]) -> sr.Measurement:
    assert figure.value is not None
    return sr.Measurement(
        name=figure.name,
        value=round(float(figure.value), 4),  # as in results.csv
        unit=figure.unit,
        method=figure.method,
        derivation=figure.derivation,
        referenced_coordinates=None if figure.drawn is None else [_coordinates(figure.drawn, sources)],
    )


def _coordinates(points: np.ndarray, sources: Sequence[SourceFrame]) -> sr.CoordinatesForMeasurement:
    source = sources[int(points[0, 2])]
    closed = np.vstack([points, points[:1]]) if len(points) > 2 else points
    # DICOM counts from the first pixel's corner, and allows no point beyond the image.
    corners = np.clip(closed[:, :2] + 0.5, 0, (source.header.Columns, source.header.Rows))
    frames = [source.number] if source.is_multi_frame else None
    image = sr.SourceImageForRegion(source.header.SOPClassUID, source.instance_uid, frames)
    return sr.CoordinatesForMeasurement("POLYLINE", corners, image)
