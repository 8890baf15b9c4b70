"""Outline, measure and check a left ventricle, frame by frame."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from calipers.core.result import Result
from calipers.core.task import Pipeline
from calipers.images import Image
from calipers.runtime.model import Model
from calipers.tasks.left_ventricle.checks import confidence, keypoint_misfit, shape_faults
from calipers.tasks.left_ventricle.inferer import VentricleInferer
from calipers.tasks.left_ventricle.measuring import measure_frames, with_beats
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.settings import Limits, Settings
from calipers.tasks.left_ventricle.temporal_smoothing import Agreement, smoothed
from calipers.tasks.left_ventricle.wall_motion import WallMotion
from calipers.transforms.keypoint_hull_monai import TraceCavityd
from calipers.transforms.raster import Raster

_NO_HEART = "no left ventricle in an apical view was found"
_FRAMES_SAMPLED = 9


def run(image: Image, model: Model) -> Result:
    limits = model.settings.judge
    prepared = model.prepare(image)
    prediction = model.infer(prepared)
    seen = prediction.meta["presence"] >= limits.decline_below
    if not seen.any():
        return model.task.declined(image, _NO_HEART)
    agreement = Agreement.of(prediction.values, seen)
    motion = None
    if len(seen) > 1:
        keypoints = np.median(prediction.meta["keypoints"][seen], axis=0)
        motion = WallMotion(image, prediction.window_on(prepared.input_affine).to_frame(keypoints))
        prediction = smoothed(prediction, agreement, motion)
    traced = model.trace(prediction, prepared, prepared.input_affine)
    outlines = [outline if is_seen else None for outline, is_seen in zip(traced, seen, strict=True)]
    found = [frame for frame, outline in enumerate(outlines) if outline]
    if not found or len(found) < limits.min_found_share * len(outlines):
        return model.task.declined(image, _NO_HEART)
    sampled = found[:: -(-len(found) // _FRAMES_SAMPLED)]
    misfit = np.median([keypoint_misfit(traced[frame], prediction, frame) for frame in sampled])
    sureness = np.median([confidence(prediction, frame) for frame in sampled])
    if misfit > limits.decline_misfit or sureness < limits.decline_confidence:
        return model.task.declined(image, _NO_HEART)

    result = measure_frames(image, outlines)
    if motion:
        result = _as_clip(result, agreement, motion)
    measured = [frame for frame in (result.ed_frame, result.es_frame) if frame is not None] or found[:1]
    doubts = [doubt for frame in measured for doubt in _doubts(result, prediction, frame, limits)]
    mean_confidence = float(np.mean([confidence(prediction, frame) for frame in measured]))
    return replace(result, confidence=mean_confidence, prediction=prediction).doubted(*doubts)


def _as_clip(result: VentricleResult, agreement: Agreement, motion: WallMotion) -> VentricleResult:
    if lost := sum(outline is None for outline in result.outlines):
        result = result.doubted(f"no ventricle was found on {lost} of {len(result.outlines)} frames")
    if agreement.is_wild:
        return result.doubted("the outline jumps from frame to frame, so there is no EF")
    if cuts := agreement.cuts:
        more = f" and {len(cuts) - 1} more" if len(cuts) > 1 else ""
        result = result.doubted(f"the outline jumps at frame {cuts[0]}{more}; no beat is measured across a jump")
    return with_beats(result, motion, cuts)


def _doubts(result: VentricleResult, prediction: Raster, frame: int, limits: Limits) -> Iterator[str]:
    outline, cavity = result.outlines[frame], result.cavities[frame]
    assert outline and cavity
    if prediction.meta["presence"][frame] < limits.review_below:
        yield "this may not be an apical view of a heart"
    if keypoint_misfit(outline, prediction, frame) > limits.max_misfit:
        yield "the apex and the mitral valve do not fit the outline"
    if confidence(prediction, frame) < limits.min_confidence:
        yield "the cavity's border is unclear"
    yield from shape_faults(outline, cavity, result.frame_shape, limits)


PIPELINE = Pipeline(run, Settings, VentricleInferer, TraceCavityd)
