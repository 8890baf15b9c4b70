"""Scoring heads against reference ellipses."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from calipers.core.annotation import mask_or_empty
from calipers.core.scores import (
    Agreement,
    Prediction,
    ScoredCase,
    Scores,
    Scoring,
    Tables,
    compared,
    dice,
    hausdorff,
    summarise,
)
from calipers.fetal.estimates import hadlock_age_days
from calipers.tasks.fetal_head.localization import find_head
from calipers.tasks.fetal_head.measuring import measure_ellipse

_TRIMESTER_STARTS_DAYS = (14 * 7, 28 * 7)
_AVERAGED = ("dice_percent", "hausdorff_mm", "hc_error_mm", "hc_abs_error_mm", "hc_abs_error_percent")
_OUTLINE_POINTS = 2000


def _score(prediction: Prediction) -> ScoredCase:
    """A declined head has a Dice of 0, and no other score."""
    (image, reference), result = prediction.labelled, prediction.result
    scores = result.values(["hc_mm", "hc_px", "head_probability", "uncertainty"])
    if reference is not None:
        truth = measure_ellipse(image, reference)
        scores["dice_percent"] = 100 * dice(mask_or_empty(result, image), mask_or_empty(truth, image))
        scores |= compared(result, truth, "hc_mm", "hc_{}_mm")
        if truth.hc_mm:
            age_days = hadlock_age_days(min(truth.hc_mm, 360)) or 0
            scores["trimester"] = 1 + sum(age_days >= start for start in _TRIMESTER_STARTS_DAYS)
        if result.ellipse:
            scores["hc_abs_error_percent"] = 100 * abs(result.ellipse.perimeter / reference.perimeter - 1)
        if "hc_error_mm" in scores:
            outlines_mm = (each.points(_OUTLINE_POINTS) * truth.spacing_mm for each in (result.ellipse, reference))
            scores["hausdorff_mm"] = hausdorff(*outlines_mm)
    return ScoredCase(scores, _submission_row(prediction))


def _submission_row(prediction: Prediction) -> Scores | None:
    """HC18 wants a row for every image, so a declined one gives its best guess."""
    (image, _), result = prediction.labelled, prediction.result
    if result.ellipse is None and (outline := find_head(image, 0, prediction.model)):
        result = measure_ellipse(image, outline.ellipse)
    if not (result.ellipse and result.spacing_mm):
        return None
    in_mm = result.ellipse.scaled(result.spacing_mm)
    return {
        "filename": Path(prediction.case["image"]).name,
        "center_x_mm": in_mm.center_x,
        "center_y_mm": in_mm.center_y,
        "semi_axes_a_mm": in_mm.semi_major,
        "semi_axes_b_mm": in_mm.semi_minor,
        "angle_rad": in_mm.angle_rad,
    }


def _tables(scored: Sequence[ScoredCase]) -> Tables:
    trimesters = []
    for trimester in (1, 2, 3):
        if rows := [each.scores for each in scored if each.scores.get("trimester") == trimester]:
            trimesters.append({"trimester": trimester, **summarise(rows, _AVERAGED)})
    return {"trimesters": trimesters, "hc18_submission": [each.kept for each in scored if each.kept]}


SCORING = Scoring(
    score=_score,
    averaged=_AVERAGED,
    headline=("dice_percent", "hc_abs_error_mm", "hausdorff_mm"),
    agreement=Agreement("cases", "hc_mm", "HC (mm)"),
    tables=_tables,
    needs_labels=False,
)
