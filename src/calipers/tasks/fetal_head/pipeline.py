"""Outline, measure and judge a fetal head."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from calipers.core.task import Pipeline
from calipers.images import Image
from calipers.runtime.model import Model
from calipers.tasks.fetal_head.checks import doubts
from calipers.tasks.fetal_head.measuring import measure_ellipse
from calipers.tasks.fetal_head.outline import Outline, find_outline
from calipers.tasks.fetal_head.result import HeadResult

MAX_FRAMES_TRIED = 32
_MIN_SIDE_PX = 16
_MAY_BE_ULTRASOUND = ("US", "OT", "SC", "")  # screen captures are filed as "other"
_AGE_RANGE_DAYS = (42, 315)


def run(image: Image, model: Model) -> HeadResult:
    """Of a clip, the clearest frame is measured, and a person must confirm that it shows the right plane."""
    limits = model.steps["judge"]
    frame_count = len(image.pixels)
    found = _outlines(image, model)
    heads = {frame: outline for frame, outline in found.items() if outline.head_probability >= limits["decline_below"]}
    if not heads:
        return _declined(image, "no fetal head found")

    judged = [_judged(image, frame, outline, model) for frame, outline in heads.items()]
    result, reasons = min(
        judged, key=lambda pair: (len(pair[1]), pair[0].uncertainty or heads[pair[0].frame or 0].misfit)
    )
    if frame_count > 1:
        reasons.append(f"frame {result.frame} of this clip is the clearest; check that it shows the standard plane")
    return replace(result, status="review", reason="; ".join(reasons)) if reasons else result


def _declined(image: Image, reason: str) -> HeadResult:
    return HeadResult(status="declined", reason=reason, calibration=image.calibration)


def _outlines(image: Image, model: Model) -> dict[int, Outline]:
    if min(image.pixels.shape[1:]) < _MIN_SIDE_PX:
        return {}
    tried = min(len(image.pixels), MAX_FRAMES_TRIED)
    frames = [round(index * (len(image.pixels) - 1) / max(tried - 1, 1)) for index in range(tried)]
    return {frame: outline for frame in frames if (outline := find_outline(image, frame, model))}


def _judged(image: Image, frame: int, outline: Outline, model: Model) -> tuple[HeadResult, list[str]]:
    result = replace(
        measure_ellipse(image, outline.ellipse, frame),
        head_probability=outline.head_probability,
        uncertainty=None if outline.edge_errors is None else float(np.mean(outline.edge_errors)),
    )
    return result, doubts(image, result, outline, model.steps["judge"])


PIPELINE = Pipeline(run, dict, object, object)
