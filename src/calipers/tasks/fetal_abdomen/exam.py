"""Combine the pictures of one exam into one abdomen, and place it on the growth chart at the exam's age."""

from dataclasses import dataclass

from calipers.core.exam import ExamResult
from calipers.core.measurement import measurement_like
from calipers.fetal.exams import MedianSizes, size_headline
from calipers.tasks.fetal_abdomen.result import AbdomenResult

_OF_A_FILE = AbdomenResult.declared()


@dataclass(frozen=True, kw_only=True, eq=False)
class AbdomenExam(ExamResult):
    """An exam's abdomen. Its centile and z-score hold at `age_days`, the age that is known from elsewhere."""

    age_days: float | None = measurement_like(_OF_A_FILE["age_days"], column=True)
    ac_mm: float | None = measurement_like(_OF_A_FILE["ac_mm"])
    ac_centile: float | None = measurement_like(_OF_A_FILE["ac_centile"])
    ac_z_score: float | None = measurement_like(_OF_A_FILE["ac_z_score"])

    def headline(self) -> str:
        return size_headline("AC", self.ac_mm, self.ac_centile, self.age_days)


EXAMS = MedianSizes(AbdomenExam, ("ac_mm",), review_spread=0.1, max_spread=0.2).rule
