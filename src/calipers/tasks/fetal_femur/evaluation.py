"""Scoring femurs against reference ends."""

import numpy as np

from calipers.core.scores import Prediction, ScoredCase
from calipers.fetal.scores import size_errors, size_scoring
from calipers.tasks.fetal_femur.measuring import measure_ends
from calipers.transforms.bone import length_of


def _score(prediction: Prediction) -> ScoredCase:
    """`end_error_percent` is the ends' mean distance from the reference's. It shows when another bone was measured."""
    (image, reference), result = prediction.labelled, prediction.result
    scores = result.values(["fl_mm", "fl_px", "femur_probability", "uncertainty"])
    if reference is not None:
        scores |= size_errors("fl", result, measure_ends(image, reference))
        if result.ends_px is not None:
            apart_px = min(np.hypot(*(result.ends_px - ends).T).mean() for ends in (reference, reference[::-1]))
            scores["end_error_percent"] = 100 * apart_px / length_of(reference)
    return ScoredCase(scores)


SCORING = size_scoring("fl", _score, "end_error_percent")
