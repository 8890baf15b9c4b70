"""Combine the pictures of one exam into one head, and place it on the growth chart at the exam's age."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.core.exam import Exam, ExamFile, ExamResult, ExamRule, reasons_of
from calipers.core.measurement import measurement_like
from calipers.tasks.fetal_head import growth
from calipers.tasks.fetal_head.result import HeadResult

_SIZES = ("hc_mm", "bpd_mm", "ofd_mm")
# The largest HC less the smallest, as a share of their median. Beyond the second they are hardly one head's.
_REVIEW_SPREAD, _MAX_SPREAD = 0.07, 0.15
_MAX_Z_SCORE = 4.0
_OF_A_FILE = HeadResult.declared()


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadExam(ExamResult):
    """An exam's head. Each size is the median over its pictures that passed their checks, or over all if none did.

    Attributes:
        age_days: The gestational age that is known from elsewhere, at which `hc_centile` and `hc_z_score` hold.
        ga_days: The gestational age that the circumference suggests, by INTERGROWTH-21st.
    """

    age_days: float | None = measurement_like(_OF_A_FILE["age_days"], column=True)
    hc_mm: float | None = measurement_like(_OF_A_FILE["hc_mm"])
    bpd_mm: float | None = measurement_like(_OF_A_FILE["bpd_mm"])
    ofd_mm: float | None = measurement_like(_OF_A_FILE["ofd_mm"])
    ga_days: float | None = measurement_like(_OF_A_FILE["ga_days"])
    hc_centile: float | None = measurement_like(_OF_A_FILE["hc_centile"])
    hc_z_score: float | None = measurement_like(_OF_A_FILE["hc_z_score"])

    def headline(self) -> str:
        parts = ["no HC"]
        if self.hc_mm is not None:
            parts = [f"HC {self.hc_mm:.1f} mm", f"BPD {self.bpd_mm:.1f} mm", f"OFD {self.ofd_mm:.1f} mm"]
        if self.hc_centile is not None:
            assert self.age_days is not None
            parts.append(f"centile {self.hc_centile:.1f} at {_weeks(self.age_days)}")
        elif self.ga_days is not None:
            parts.append(f"GA {_weeks(self.ga_days)}")
        return ", ".join(parts)


def _combine(exam: Exam) -> HeadExam:
    measured = [file for file in exam.files if file.result.measured]
    heads = [file for file in measured if file.result.hc_mm is not None]
    if not heads:
        reason = reasons_of(measured) or "no picture has a pixel size, so there are no millimetres"
        return HeadExam(age_days=exam.age_days, calibration=measured[0].result.calibration).doubted(reason)
    used = [file for file in heads if file.result.status == "ok"] or heads
    smallest, largest = (pick(heads, key=lambda file: file.result.hc_mm) for pick in (min, max))
    disagreement = ""
    if _spread(heads) > _REVIEW_SPREAD:
        disagreement = (
            f"its pictures disagree: HC is {smallest.result.hc_mm:.1f} mm in {smallest.name} "
            f"and {largest.result.hc_mm:.1f} mm in {largest.name}"
        )
    if _spread(used) > _MAX_SPREAD:  # the middle of two different heads is neither's size
        return HeadExam(age_days=exam.age_days).doubted(disagreement)

    sizes: dict[str, Any] = {name: _median([getattr(file.result, name) for file in used]) for name in _SIZES}
    z_score = None if exam.age_days is None else growth.hc_z_score(sizes["hc_mm"], exam.age_days)
    result = HeadExam(
        files=tuple(file.result.file for file in used),
        calibration=used[0].result.calibration,
        age_days=exam.age_days,
        ga_days=growth.intergrowth_age_days(sizes["hc_mm"]),
        hc_centile=None if z_score is None else growth.centile(z_score),
        hc_z_score=z_score,
        **sizes,
    ).doubted(reasons_of(used), disagreement)
    return result if exam.age_days is None else result.doubted(_misfit(sizes["hc_mm"], exam.age_days))


def _misfit(hc_mm: float, age_days: float) -> str:
    """Why the size does not fit the age, if so. Off the chart, its nearer end bounds the size on one side."""
    first_day, last_day = (7 * weeks for weeks in growth.INTERGROWTH_WEEKS)
    z_score = growth.hc_z_score(hc_mm, min(max(age_days, first_day), last_day))
    assert z_score is not None
    advice = "check the age, the pixel size and the outline"
    if first_day <= age_days <= last_day:
        return f"the z-score of HC is {z_score:.1f}: {advice}" if abs(z_score) > _MAX_Z_SCORE else ""
    if (age_days < first_day and z_score > _MAX_Z_SCORE) or (age_days > last_day and z_score < -_MAX_Z_SCORE):
        return f"an HC of {hc_mm:.0f} mm does not fit an age of {_weeks(age_days)}: {advice}"
    return ""


def _spread(heads: Sequence[ExamFile]) -> float:
    sizes_mm = [file.result.hc_mm for file in heads]
    return (max(sizes_mm) - min(sizes_mm)) / _median(sizes_mm)


def _median(values: Sequence[float]) -> float:
    return float(np.median(values))


def _weeks(days: float) -> str:
    return "{}w{}d".format(*divmod(round(days), 7))


EXAMS = ExamRule(result=HeadExam, combine=_combine, facts=("age_days",))
