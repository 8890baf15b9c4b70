"""A result's figures as the numbers of a DICOM report, each with its method, its context and where it was taken."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calipers.core.measurement import PIXELS, ByColumn, Code, Measurement
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.images.dicom_sources import SourceFrame
from calipers.outputs import dicom_content as sr
from calipers.outputs.dicom_common import frame_reference
from calipers.outputs.dicom_encoding import Item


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


def number(figure: Measurement, result: Result, sources: Sequence[SourceFrame], relation: str = sr.CONTAINS) -> Item:
    """One figure, as TID 300. `sources` are the frames that its points may lie on."""
    assert figure.code
    modifiers = {
        sr.IMAGE_VIEW: _chosen(figure.view, result),
        sr.CYCLE_POINT: _chosen(figure.phase, result),
        sr.METHOD: _chosen(figure.method, result),
        sr.DERIVATION: figure.derivation,
    }
    children = [sr.code_item(sr.MODIFIER, name, code) for name, code in modifiers.items() if code]
    if (points := result.taken_at(figure.name)) is not None:
        children.append(_coordinates(points, sources))
    inputs = (result.declared()[name] for name in figure.inferred_from if _is_known(result, name))
    children += [number(each, result, sources, sr.INFERRED_FROM) for each in inputs]
    value = round(float(getattr(result, figure.name)), 4)  # as in results.csv
    unit = Code(figure.unit.symbol, "UCUM", figure.unit.name)
    measured = {"NumericValue": value, "FloatingPointValue": value, "MeasurementUnitsCodeSequence": unit}
    return sr.content_item(relation, "NUM", figure.code, children, MeasuredValueSequence=[measured])


def _is_known(result: Result, name: str) -> bool:
    return getattr(result, name) is not None


def _chosen(code: Code | ByColumn | None, result: Result) -> Code | None:
    return code.codes.get(getattr(result, code.column)) if isinstance(code, ByColumn) else code


def _coordinates(points: np.ndarray, sources: Sequence[SourceFrame]) -> Item:
    source = sources[int(points[0, 2])]
    closed = np.vstack([points, points[:1]]) if len(points) > 2 else points
    # DICOM counts from the first pixel's corner, and allows no point beyond the image.
    corners = np.clip(closed[:, :2] + 0.5, 0, (source.header.Columns, source.header.Rows))
    image = sr.image_item(sr.SELECTED_FROM, sr.SOURCE, frame_reference(source))
    shape = {"GraphicType": "POLYLINE", "GraphicData": corners.ravel().tolist()}
    return sr.content_item(sr.INFERRED_FROM, "SCOORD", sr.SOURCE, [image], **shape)
