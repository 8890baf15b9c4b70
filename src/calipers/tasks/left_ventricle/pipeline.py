"""One image through the networks, the clean-up, the measurements and the checks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from calipers.core.task import Pipeline
from calipers.images import Image, Spacing, to_uint8
from calipers.runtime.model import Model
from calipers.tasks.left_ventricle import checks
from calipers.tasks.left_ventricle.inferer import Sighting, look
from calipers.tasks.left_ventricle.measuring import measure_frames, with_beats
from calipers.tasks.left_ventricle.outlines import trace, tracing_view
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.temporal_smoothing import Agreement, steadied

_NO_HEART = "no left ventricle in an apical view was found"


def run(image: Image, model: Model) -> VentricleResult:
    limits, pixel_size = model.steps["judge"], image.pixel_shape
    declined = VentricleResult(status="declined", reason=_NO_HEART, calibration=image.calibration)
    sighting = look(to_uint8(image.pixels), pixel_size, model)
    if sighting is None:
        return declined

    seen = sighting.presence >= limits["decline_below"]
    agreement = Agreement.of(sighting.logits, seen)
    sighting = steadied(sighting, agreement)
    view = tracing_view(sighting.view)
    outlines = [
        trace(logits, keypoints, view, pixel_size, model.steps["hull"]) if is_seen else None
        for logits, keypoints, is_seen in zip(sighting.logits, sighting.keypoints, seen, strict=True)
    ]
    found = {frame: outline for frame, outline in enumerate(outlines) if outline}
    if len(found) < limits["min_found_share"] * len(outlines):
        return declined
    sampled = list(found)[:: -(-len(found) // 9)]
    misfit = np.median([checks.keypoint_misfit(found[at], sighting.keypoints[at], pixel_size) for at in sampled])
    sureness = np.median([checks.confidence(found[at]) for at in sampled])
    if misfit > limits["decline_misfit"] or sureness < limits["decline_confidence"]:
        return declined

    result = measure_frames(image, outlines)
    if len(outlines) > 1:
        result = _as_clip(result, agreement)
    measured = [frame for frame in (result.ed_frame, result.es_frame) if frame is not None] or [sampled[0]]
    result = replace(result, confidence=float(np.mean([checks.confidence(found[frame]) for frame in measured])))
    doubts = [doubt for frame in measured for doubt in _doubts(result, sighting, frame, pixel_size, limits)]
    return result.doubted(*doubts)


def _as_clip(result: VentricleResult, agreement: Agreement) -> VentricleResult:
    if lost := sum(outline is None for outline in result.outlines):
        result = result.doubted(f"no ventricle was found on {lost} of {len(result.outlines)} frames")
    if agreement.is_wild:
        return result.doubted("the outline jumps from frame to frame, so there is no EF")
    if cuts := agreement.cuts:
        more = f" and {len(cuts) - 1} more" if len(cuts) > 1 else ""
        result = result.doubted(f"the outline jumps at frame {cuts[0]}{more}; no beat is measured across a jump")
    return with_beats(result, cuts)


def _doubts(
    result: VentricleResult, sighting: Sighting, frame: int, pixel_size: Spacing, limits: checks.Limits
) -> Iterator[str]:
    outline, cavity = result.outlines[frame], result.cavities[frame]
    assert outline and cavity
    if sighting.presence[frame] < limits["review_below"]:
        yield "this may not be an apical view of a heart"
    if checks.keypoint_misfit(outline, sighting.keypoints[frame], pixel_size) > limits["max_misfit"]:
        yield "the apex and the mitral valve do not fit the outline"
    if checks.confidence(outline) < limits["min_confidence"]:
        yield "the cavity's border is unclear"
    yield from checks.shape_faults(outline, cavity, result.frame_shape, limits)


PIPELINE = Pipeline(run, dict, object, object)
