"""A result's figures as the numbers of a DICOM report, each with its method, its context and where it was taken."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from highdicom import sr
from pydicom.sr import coding
from pydicom.sr.codedict import codes

from calipers.core.measurement import PIXELS, ByColumn, Code, Measurement
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.images.dicom_sources import SourceFrame

_CYCLE_POINT = coding.Code("272518008", "SCT", "Cardiac Cycle Point")


class Structure(NamedTuple):
    """What one group of a report is about."""

    site: Code
    side: Code | None = None


def figures_by_structure(task: Task, result: Result) -> dict[Structure, list[Measurement]]:
    """The known columns that have a code. Pixels are reported only where there are no millimetres."""
    known = [each for each in result.measurements().values() if each.code and getattr(result, each.name) is not None]
    if any(each.unit.needs_calibration for each in known):
        known = [each for each in known if each.unit != PIXELS]
    figures = defaultdict(list)
    for each in known:
        figures[Structure(each.site or task.site, each.side)].append(each)
    return figures


def number(figure: Measurement, result: Result, sources: Sequence[SourceFrame]) -> sr.Measurement:
    """One figure, as TID 300. `sources` are the frames that its points may lie on."""
    points = result.taken_at(figure.name)
    measurement = sr.Measurement(
        name=concept(figure.code),
        value=round(float(getattr(result, figure.name)), 4),  # as in results.csv
        unit=coding.Code(figure.unit.symbol, "UCUM", figure.unit.name),
        method=concept(_chosen(figure.method, result)),
        derivation=concept(figure.derivation),
        referenced_coordinates=None if points is None else [_coordinates(points, sources)],
    )
    context = (codes.DCM.ImageView, _chosen(figure.view, result)), (_CYCLE_POINT, _chosen(figure.phase, result))
    modifiers = [sr.CodeContentItem(name, concept(code), "HAS CONCEPT MOD") for name, code in context if code]
    declared = result.declared()
    inputs = [number(declared[name], result, sources)[0] for name in figure.inferred_from if _is_known(result, name)]
    for item in inputs:
        item.RelationshipType = "INFERRED FROM"
    if modifiers or inputs:
        measurement[0].ContentSequence = [*modifiers, *measurement[0].get("ContentSequence", ()), *inputs]
    return measurement


def concept(code: Code | None) -> Any:
    return code and coding.Code(*code)


def _is_known(result: Result, name: str) -> bool:
    return getattr(result, name) is not None


def _chosen(code: Code | ByColumn | None, result: Result) -> Code | None:
    return code.codes.get(getattr(result, code.column)) if isinstance(code, ByColumn) else code


def _coordinates(points: np.ndarray, sources: Sequence[SourceFrame]) -> sr.CoordinatesForMeasurement:
    source = sources[int(points[0, 2])]
    closed = np.vstack([points, points[:1]]) if len(points) > 2 else points
    # DICOM counts from the first pixel's corner, and allows no point beyond the image.
    corners = np.clip(closed[:, :2] + 0.5, 0, (source.header.Columns, source.header.Rows))
    frames = [source.number] if source.is_multi_frame else None
    image = sr.SourceImageForRegion(source.header.SOPClassUID, source.instance_uid, frames)
    return sr.CoordinatesForMeasurement("POLYLINE", corners, image)
