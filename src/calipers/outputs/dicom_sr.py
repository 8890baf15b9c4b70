"""A result's figures as a DICOM measurement report (TID 1500)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr import coding
from pydicom.sr.codedict import codes

from calipers import __version__
from calipers.core.measurement import PIXELS, Code, Measurement
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.images import Image
from calipers.images.dicom_sources import SourceFrame, source_frames
from calipers.outputs.dicom_common import PRODUCT, Author, identity_of, new_instance, stable_uid, with_names


def measurement_report(
    task: Task, image: Image, result: Result, author: Author, replaces: Dataset | None = None
) -> Dataset:
    """A group for each structure, with the result's status and reason as its comment.

    `replaces` is an earlier report on the same image, which this one names as its predecessor.
    """
    sources = source_frames(image)
    device = sr.DeviceObserverIdentifyingAttributes(
        stable_uid(__version__), PRODUCT, PRODUCT, f"{PRODUCT} {__version__}"
    )
    report = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=_concept(task.procedure),
        imaging_measurements=[
            _group(task, side, figures, result, author, sources) for side, figures in _by_side(result).items()
        ],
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


def _by_side(result: Result) -> dict[Code | None, list[Measurement]]:
    """The known measurements that have a code. Pixels are reported only where there are no millimetres."""
    known = [each for each in result.measurements().values() if each.code and getattr(result, each.name) is not None]
    if any(each.unit.needs_calibration for each in known):
        known = [each for each in known if each.unit != PIXELS]
    sides = dict.fromkeys(each.side for each in known) or {None: None}
    return {side: [each for each in known if each.side == side] for side in sides}


def _group(
    task: Task,
    side: Code | None,
    figures: Sequence[Measurement],
    result: Result,
    author: Author,
    sources: Sequence[SourceFrame],
) -> sr.MeasurementsAndQualitativeEvaluations:
    instances = {source.instance_uid: source.header.SOPClassUID for source in sources}
    name = f"{side.meaning} {task.structure}" if side else task.structure.capitalize()
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(stable_uid(sources[0].instance_uid, name), name),
        finding_sites=[sr.FindingSite(_concept(task.site), laterality=_concept(side))],
        algorithm_id=sr.AlgorithmIdentification(**author.algorithm),
        measurements=[_measurement(figure, result, sources) for figure in figures],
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


def _measurement(figure: Measurement, result: Result, sources: Sequence[SourceFrame]) -> sr.Measurement:
    points = result.taken_at(figure.name)
    return sr.Measurement(
        name=_concept(figure.code),
        value=round(float(getattr(result, figure.name)), 4),  # as in results.csv
        unit=coding.Code(figure.unit.symbol, "UCUM", figure.unit.name),
        method=_concept(figure.method),
        derivation=_concept(figure.derivation),
        referenced_coordinates=None if points is None else [_coordinates(points, sources)],
    )


def _concept(code: Code | None) -> Any:
    return code and coding.Code(*code)


def _coordinates(points: np.ndarray, sources: Sequence[SourceFrame]) -> sr.CoordinatesForMeasurement:
    source = sources[int(points[0, 2])]
    closed = np.vstack([points, points[:1]]) if len(points) > 2 else points
    # DICOM counts from the first pixel's corner, and allows no point beyond the image.
    corners = np.clip(closed[:, :2] + 0.5, 0, (source.header.Columns, source.header.Rows))
    frames = [source.number] if source.is_multi_frame else None
    image = sr.SourceImageForRegion(source.header.SOPClassUID, source.instance_uid, frames)
    return sr.CoordinatesForMeasurement("POLYLINE", corners, image)
