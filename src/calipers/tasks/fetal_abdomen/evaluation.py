"""Scoring abdomens against reference ellipses."""

from calipers.core.annotation import mask_or_empty
from calipers.core.scores import Prediction, ScoredCase, dice
from calipers.fetal.scores import size_errors, size_scoring
from calipers.tasks.fetal_abdomen.measuring import measure_ellipse


def _score(prediction: Prediction) -> ScoredCase:
    (image, reference), result = prediction.labelled, prediction.result
    scores = result.values(["ac_mm", "ac_px", "abdomen_probability", "uncertainty"])
    if reference is not None:
        truth = measure_ellipse(image, reference)
        scores["dice_percent"] = 100 * dice(mask_or_empty(result, image), mask_or_empty(truth, image))
        scores |= size_errors("ac", result, truth)
    return ScoredCase(scores)


SCORING = size_scoring("ac", _score, "dice_percent")
