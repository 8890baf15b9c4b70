"""Combine the pictures of one exam into one femur, and place it on the growth chart at the exam's age."""

from dataclasses import dataclass

from calipers.core.exam import ExamResult
from calipers.core.measurement import measurement_like
from calipers.fetal.exams import MedianSizes, size_headline
from calipers.tasks.fetal_femur.result import FemurResult

_OF_A_FILE = FemurResult.declared()


@dataclass(frozen=True, kw_only=True, eq=False)
class FemurExam(ExamResult):
    """An exam's femur. Its centile and z-score hold at `age_days`, the age that is known from elsewhere."""

    age_days: float | None = measurement_like(_OF_A_FILE["age_days"], column=True)
    fl_mm: float | None = measurement_like(_OF_A_FILE["fl_mm"])
    fl_centile: float | None = measurement_like(_OF_A_FILE["fl_centile"])
    fl_z_score: float | None = measurement_like(_OF_A_FILE["fl_z_score"])

    def headline(self) -> str:
        return size_headline("FL", self.fl_mm, self.fl_centile, self.age_days)


EXAMS = MedianSizes(FemurExam, ("fl_mm",), review_spread=0.1, max_spread=0.2).rule
