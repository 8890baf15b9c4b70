"""An exam's sizes of one structure: the medians over its pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.core.exam import Exam, ExamFile, ExamRule, reasons_of
from calipers.core.gestation import in_weeks
from calipers.fetal.growth import CHARTS, at_age, is_sound


def size_headline(name: str, size_mm: float | None, centile: float | None, age_days: float | None) -> str:
    """Such as "AC 148.2 mm, centile 52.0 at 20w0d"."""
    if size_mm is None:
        return f"no {name}"
    ranked = "" if centile is None or age_days is None else f", centile {centile:.1f} at {in_weeks(age_days)}"
    return f"{name} {size_mm:.1f} mm{ranked}"


@dataclass(frozen=True)
class MedianSizes:
    """Each size is the median over the pictures that passed their checks, or over all if none did.

    Attributes:
        result: The exam's class, with `age_days` and the `sizes`. The first of those judges whether pictures agree.
        review_spread: The largest size less the smallest, as a share of their median, that needs no review.
        max_spread: Beyond this the pictures are hardly of one fetus, and the middle of two is neither's size.
    """

    result: Any
    sizes: Sequence[str]
    review_spread: float
    max_spread: float

    @property
    def rule(self) -> ExamRule:
        return ExamRule(result=self.result, combine=self.combine, facts=("age_days",))

    def combine(self, exam: Exam) -> Any:
        measured = [file for file in exam.files if file.result.measured]
        sized = [file for file in measured if self._size(file) is not None]
        if not sized:
            reason = reasons_of(measured) or "no picture has a pixel size, so there are no millimetres"
            return self.result(age_days=exam.age_days, calibration=measured[0].result.calibration).doubted(reason)
        used = [file for file in sized if is_sound(file.result)] or sized
        disagreement = self._disagreement(sized)
        if self._spread(used) > self.max_spread:
            return self.result(age_days=exam.age_days).doubted(disagreement)
        result = self.result(
            files=tuple(file.result.file for file in used),
            calibration=used[0].result.calibration,
            age_days=exam.age_days,
            **{name: float(np.median([getattr(file.result, name) for file in used])) for name in self.sizes},
        ).doubted(reasons_of(used), disagreement)
        return result if exam.age_days is None else at_age(result, exam.age_days)

    def _disagreement(self, files: Sequence[ExamFile]) -> str:
        if self._spread(files) <= self.review_spread:
            return ""
        smallest, largest = (pick(files, key=self._size) for pick in (min, max))
        return (
            f"its pictures disagree: {CHARTS[self.sizes[0]].name} is {self._size(smallest):.1f} mm in {smallest.name} "
            f"and {self._size(largest):.1f} mm in {largest.name}"
        )

    def _spread(self, files: Sequence[ExamFile]) -> float:
        sizes_mm = [self._size(file) for file in files]
        return (max(sizes_mm) - min(sizes_mm)) / float(np.median(sizes_mm))

    def _size(self, file: ExamFile) -> float:
        return getattr(file.result, self.sizes[0])
