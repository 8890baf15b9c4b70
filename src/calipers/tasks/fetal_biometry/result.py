"""One picture of an exam: its plane, and the measurements of the structure in it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from calipers.core.measurement import measurement, measurement_like
from calipers.core.result import Result
from calipers.tasks.fetal_biometry.structures import LABELS, TASKS, THALAMIC, kind_of
from calipers.tasks.fetal_head.result import HeadResult


def _like(kind: str, name: str) -> Any:
    """A column of one structure's task, which a DICOM report puts in that structure's group."""
    return measurement_like(TASKS[kind].result.declared()[name], site=TASKS[kind].site)


@dataclass(frozen=True, kw_only=True, eq=False)
class BiometryResult(Result):
    """The columns of `fetal-head`, `fetal-abdomen` and `fetal-femur`, of which a picture fills one set.

    Attributes:
        plane: One of the `HEAD_PLANES`, "abdomen", "femur" or "other".
        plane_probability: The classifier's belief in it. There is none for a person's outline or choice.
        routed: The result of the task that measured the picture, with its outline.
    """

    plane: str | None = measurement()
    plane_probability: float | None = measurement()
    hc_mm: float | None = _like("head", "hc_mm")
    hc_px: float | None = _like("head", "hc_px")
    bpd_mm: float | None = _like("head", "bpd_mm")
    ofd_mm: float | None = _like("head", "ofd_mm")
    cephalic_index: float | None = _like("head", "cephalic_index")
    ga_days: float | None = _like("head", "ga_days")
    ga_hadlock_days: float | None = _like("head", "ga_hadlock_days")
    hc_centile: float | None = _like("head", "hc_centile")
    hc_z_score: float | None = _like("head", "hc_z_score")
    ac_mm: float | None = _like("abdomen", "ac_mm")
    ac_px: float | None = _like("abdomen", "ac_px")
    ac_centile: float | None = _like("abdomen", "ac_centile")
    ac_z_score: float | None = _like("abdomen", "ac_z_score")
    fl_mm: float | None = _like("femur", "fl_mm")
    fl_px: float | None = _like("femur", "fl_px")
    fl_centile: float | None = _like("femur", "fl_centile")
    fl_z_score: float | None = _like("femur", "fl_z_score")
    center_x_px: float | None = _like("head", "center_x_px")
    center_y_px: float | None = _like("head", "center_y_px")
    semi_major_px: float | None = _like("head", "semi_major_px")
    semi_minor_px: float | None = _like("head", "semi_minor_px")
    angle_rad: float | None = _like("head", "angle_rad")
    frame: int | None = _like("head", "frame")
    head_probability: float | None = _like("head", "head_probability")
    uncertainty: float | None = _like("head", "uncertainty")
    age_days: float | None = measurement_like(HeadResult.declared()["age_days"])
    routed: Any = field(default=None, repr=False)

    @classmethod
    def of(cls, routed: Result, plane: str, plane_probability: float | None = None) -> BiometryResult:
        """A structure's result as a picture of an exam."""
        return cls(
            status=routed.status,
            reason=routed.reason,
            calibration=routed.calibration,
            plane=plane,
            plane_probability=plane_probability,
            routed=routed,
            **{name: getattr(routed, name) for name in routed.declared() if name in cls.declared()},
        )

    @property
    def kind(self) -> str:
        """The plane, with all of the head's as "head"."""
        return kind_of(self.plane)

    def as_routed(self) -> Any:
        """As the structure's own task has it, with this result's verdict and figures."""
        kind = TASKS[self.kind].result
        names = ["status", "reason", "calibration", "file", "outline_source", "decision", "decided_by"]
        shared = {name: getattr(self, name) for name in (*names, *kind.declared().keys() & self.declared())}
        return replace(self.routed, **shared) if self.routed else kind(**shared)

    def draw_mask(self) -> np.ndarray | None:
        mask = self.routed.mask if self.routed else None
        return None if mask is None else mask * np.uint8(LABELS[self.kind])

    def details(self) -> dict[str, Any]:
        return self.routed.details() if self.routed else {}

    def taken_at(self, name: str) -> np.ndarray | None:
        return self.routed.taken_at(name)

    def headline(self) -> str:
        headline = self.as_routed().headline()
        if self.kind != "head" or self.plane == THALAMIC:
            return headline
        return f"{headline} ({str(self.plane).removeprefix('head_')} plane)"
