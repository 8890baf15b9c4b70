"""Combine the pictures of one exam into one head, and place it on the growth chart at the exam's age."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.core.exam import Exam, ExamFile, ExamResult, ExamRule, reasons_of
from calipers.core.gestation import in_weeks
from calipers.core.measurement import measurement_like
from calipers.fetal.estimates import intergrowth_age_days
from calipers.fetal.growth import at_age
from calipers.tasks.fetal_head.result import HeadResult

_SIZES = ("hc_mm", "bpd_mm", "ofd_mm")
# The largest HC less the smallest, as a share of their median. Beyond the second they are hardly one head's.
_REVIEW_SPREAD, _MAX_SPREAD = 0.07, 0.15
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
            parts.append(f"centile {self.hc_centile:.1f} at {in_weeks(self.age_days)}")
        elif self.ga_days is not None:
            parts.append(f"GA {in_weeks(self.ga_days)}")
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
    result = HeadExam(
        files=tuple(file.result.file for file in used),
        calibration=used[0].result.calibration,
        age_days=exam.age_days,
        ga_days=intergrowth_age_days(sizes["hc_mm"]),
        **sizes,
    ).doubted(reasons_of(used), disagreement)
    return result if exam.age_days is None else at_age(result, exam.age_days)


def _spread(heads: Sequence[ExamFile]) -> float:
    sizes_mm = [file.result.hc_mm for file in heads]
    return (max(sizes_mm) - min(sizes_mm)) / _median(sizes_mm)


def _median(values: Sequence[float]) -> float:
    return float(np.median(values))


EXAMS = ExamRule(result=HeadExam, combine=_combine, facts=("age_days",))
