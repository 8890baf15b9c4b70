"""Scoring one fetal size, such as "ac", against its reference."""

from collections.abc import Callable

from calipers.core.result import Result
from calipers.core.scores import Agreement, Prediction, ScoredCase, Scores, Scoring, compared

MISS_PERCENT = 10.0


def size_errors(size: str, result: Result, truth: Result) -> Scores:
    """The errors in millimetres where the pixel size is known, and in per cent, which needs none.

    A declined picture counts as `MISS_PERCENT` in the absolute per cent, so that declining hard ones gains nothing.
    """
    scores = compared(result, truth, f"{size}_mm", f"{size}_{{}}_mm")
    unit = "mm" if f"{size}_error_mm" in scores else "px"
    ours, theirs = (getattr(each, f"{size}_{unit}") for each in (result, truth))
    if ours is None:
        return scores | {f"{size}_abs_error_percent": MISS_PERCENT}
    percent = 100 * (ours / theirs - 1)
    return scores | {f"{size}_error_percent": percent, f"{size}_abs_error_percent": abs(percent)}


def size_scoring(size: str, score: Callable[[Prediction], ScoredCase], placing: str) -> Scoring:
    """For a `score` that gives the `size_errors` and the column `placing`, which says how well the shape lies."""
    errors = [f"{size}_{error}" for error in ("abs_error_percent", "abs_error_mm", "error_percent", "error_mm")]
    return Scoring(
        score=score,
        averaged=(*errors, placing),
        headline=(*errors[:2], placing),
        agreement=Agreement("cases", f"{size}_mm", f"{size.upper()} (mm)"),
    )
