"""Outline, measure and check a left ventricle, frame by frame."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from calipers.core.result import Result
from calipers.core.task import Pipeline
from calipers.images import Image, to_uint8
from calipers.runtime.model import Model
from calipers.tasks.left_ventricle.checks import confidence, keypoint_misfit, shape_faults
from calipers.tasks.left_ventricle.ejection import Clip, GivenBeats
from calipers.tasks.left_ventricle.inferer import Findings, VentricleInferer
from calipers.tasks.left_ventricle.measuring import measure_frames
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.settings import Limits, Settings
from calipers.tasks.left_ventricle.temporal_smoothing import Agreement, smoothed
from calipers.tasks.left_ventricle.view_names import is_another_view
from calipers.tasks.left_ventricle.wall_motion import WallMotion
from calipers.transforms.keypoint_hull_monai import TraceCavityd
from calipers.transforms.raster import Raster

_NO_HEART = "no left ventricle in an apical view was found"
_OTHER_VIEW = "this may not be an apical view of a heart"
_CUT_OFF = "part of the ventricle is cut off"
_FRAMES_SAMPLED, _FRAMES_INSPECTED = 9, 4


def run(image: Image, model: Model, beats: GivenBeats | None = None) -> Result:
    if image.study and is_another_view(image.study.view):
        return model.task.declined(image, "its header names a view that is neither apical two- nor four-chamber")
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
    is_apical = np.median(prediction.meta["presence"][found]) >= limits.review_below
    if beats is not None:
        result = Clip(image, result).with_given_beats(beats)
    elif motion and not is_apical:
        return result.doubted(f"{_OTHER_VIEW}, so there is no EF")
    elif motion:
        result = _as_clip(image, result, agreement, motion)
    measured = [frame for frame in (result.ed_frame, result.es_frame) if frame is not None] or found[:1]
    doubts = [doubt for frame in measured for doubt in _doubts(result, prediction, frame, limits)]
    mean_confidence = float(np.mean([confidence(prediction, frame) for frame in measured]))
    view = _view(Findings(*np.median(prediction.meta["findings"][found], axis=0)), limits) if is_apical else None
    worst = Findings(*prediction.meta["findings"][measured].max(axis=0))
    if beats is None and worst.cut_off > limits.withhold_cut_off:
        result = result.outlines_alone()
    return replace(result, view=view, confidence=mean_confidence, prediction=prediction).doubted(*doubts)


def describe(image: Image, model: Model, result: VentricleResult) -> Result:
    """Name the view of a person's outline. A ventricle that is plainly cut off is a guess, whoever drew it."""
    found = [frame for frame, outline in enumerate(result.outlines) if outline]
    frames = found[:: -(-len(found) // _FRAMES_INSPECTED)]
    keypoints = np.median([outline.keypoints for outline in result.outlines if outline], axis=0)
    findings = model.inferer.inspect(to_uint8(image.pixels[frames]), keypoints, image.pixel_shape, model.predict)
    limits = model.settings.judge
    result = replace(result, view=_view(findings, limits))
    return result.doubted(_CUT_OFF) if findings.cut_off > limits.withhold_cut_off else result


def _view(findings: Findings, limits: Limits) -> str | None:
    beliefs = {"4CH": findings.four_chambers, "2CH": 1 - findings.four_chambers}
    return next((view for view, belief in beliefs.items() if belief >= limits.min_view), None)


def _as_clip(image: Image, result: VentricleResult, agreement: Agreement, motion: WallMotion) -> VentricleResult:
    if lost := sum(outline is None for outline in result.outlines):
        result = result.doubted(f"no ventricle was found on {lost} of {len(result.outlines)} frames")
    if agreement.is_wild:
        return result.doubted("the outline jumps from frame to frame, so there is no EF")
    if cuts := agreement.cuts:
        more = f" and {len(cuts) - 1} more" if len(cuts) > 1 else ""
        result = result.doubted(f"the outline jumps at frame {cuts[0]}{more}; no beat is measured across a jump")
    return Clip(image, result).with_found_beats(motion, cuts)


def _doubts(result: VentricleResult, prediction: Raster, frame: int, limits: Limits) -> Iterator[str]:
    outline, cavity = result.outlines[frame], result.cavities[frame]
    assert outline and cavity
    if prediction.meta["presence"][frame] < limits.review_below:
        yield _OTHER_VIEW
    findings = Findings(*prediction.meta["findings"][frame])
    if findings.cut_off > limits.max_hidden:
        yield _CUT_OFF
    if findings.shadowed > limits.max_hidden:
        yield "a shadow hides one of the walls"
    if keypoint_misfit(outline, prediction, frame) > limits.max_misfit:
        yield "the apex and the mitral valve do not fit the outline"
    if confidence(prediction, frame) < limits.min_confidence:
        yield "the cavity's border is unclear"
    yield from shape_faults(outline, cavity, result.frame_shape, limits)


PIPELINE = Pipeline(run, Settings, VentricleInferer, TraceCavityd, describe=describe, shares_out_frames=True)
