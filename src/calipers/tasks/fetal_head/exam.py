"""Combine the pictures of one exam into one head, and place it on the growth chart at the exam's age."""

from __future__ import annotations

from dataclasses import dataclass, replace

from calipers.core.exam import Exam, ExamResult
from calipers.core.gestation import in_weeks
from calipers.core.measurement import measurement_like
from calipers.fetal.estimates import intergrowth_age_days
from calipers.fetal.exams import MedianSizes
from calipers.tasks.fetal_head.result import HeadResult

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


_MEDIANS = MedianSizes(HeadExam, ("hc_mm", "bpd_mm", "ofd_mm"), review_spread=0.07, max_spread=0.15)


def _combine(exam: Exam) -> HeadExam:
    result = _MEDIANS.combine(exam)
    return result if result.hc_mm is None else replace(result, ga_days=intergrowth_age_days(result.hc_mm))


EXAMS = replace(_MEDIANS.rule, combine=_combine)
