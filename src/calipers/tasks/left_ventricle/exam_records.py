"""What an exam needs of a view's result, as plain values that outlast the run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from calipers.images import Calibration
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.volumes import Cavity


def to_record(result: VentricleResult) -> dict[str, Any]:
    cavities = (result.end_diastole, result.end_systole, *result.cavities[:2])  # two are enough to tell a still
    return {"frame_shape": result.frame_shape, "cavities": [cavity and _plain(cavity) for cavity in cavities]}


def from_record(row: Mapping[str, Any], record: Mapping[str, Any]) -> VentricleResult:
    diastole, systole, *first = (
        each and Cavity(**{**each, "widths": np.array(each["widths"])}) for each in record["cavities"]
    )
    return VentricleResult(
        **{name: value for name, value in row.items() if name != "spacing_source"},
        calibration=Calibration(None, row["spacing_source"]),
        end_diastole=diastole,
        end_systole=systole,
        cavities=tuple(first),
        frame_shape=tuple(record["frame_shape"]),
    )


def _plain(cavity: Cavity) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in vars(cavity).items()}
