"""From outlines, whether the networks' or a person's, to a result."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from calipers.images import Image
from calipers.tasks.left_ventricle.beats import Beat, Ending, find_strokes, most_convincing
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.volumes import Cavity, ejection_columns, mean_cavity, measure_contour
from calipers.tasks.left_ventricle.wall_motion import WallMotion
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.ventricle_keypoints import trace_mask

_MAX_EF_SPREAD_POINTS = 15.0
_MIN_LONE_EF_PERCENT = 30.0


def measure_outline(image: Image, masks: np.ndarray) -> VentricleResult:
    """Measure labels that were drawn on `image`.

    If a clip has a cavity on just two frames, or on a few scattered ones, the largest is taken as end-diastole and
    the smallest as end-systole.
    """
    traced = [trace_mask(mask, image.pixel_shape) if mask.any() else None for mask in masks]
    if not any(traced):
        return VentricleResult(status="declined", reason="the mask has no cavity (label 1)")
    result = measure_frames(image, [CavityOutline(*each) if each else None for each in traced])
    drawn = sorted((cavity.volume, frame) for frame, cavity in enumerate(result.cavities) if cavity)
    if len(drawn) == 2 or (len(drawn) > 2 and not any(one and other for one, other in pairwise(traced))):
        (es_volume, es_frame), *_, (ed_volume, ed_frame) = drawn
        return _with_ejection(result, [Beat(ed_frame, es_frame, ed_volume, es_volume)])
    if len(masks) == 1:
        return result
    keypoints = np.median([outline.keypoints for outline in result.outlines if outline], axis=0)
    return with_beats(result, WallMotion(image, keypoints))


def measure_frames(image: Image, outlines: Sequence[CavityOutline | None]) -> VentricleResult:
    """The size of each frame's outline, of which there must be at least one."""
    calibration = image.calibration_at(next(outline.contour for outline in outlines if outline))
    cavities = [
        measure_contour(outline.contour, outline.keypoints, calibration.spacing_mm) if outline else None
        for outline in outlines
    ]
    still = {}
    if len(outlines) == 1 and outlines[0] and cavities[0]:
        still = measure_contour(outlines[0].contour, outlines[0].keypoints, None).columns() | cavities[0].columns()
    return VentricleResult(
        calibration=calibration,
        outlines=tuple(outlines),
        cavities=tuple(cavities),
        frame_times_ms=image.frame_times_ms,
        frame_shape=image.pixels.shape[1:],
        **still,
    )


def with_beats(result: VentricleResult, motion: WallMotion, cuts: Sequence[int] = ()) -> VentricleResult:
    """Add a clip's beats and ejection fraction. No beat spans a freeze, a frame without an outline, or a cut."""
    volumes = np.array([cavity.volume if cavity else np.nan for cavity in result.cavities])
    walls, times_ms = motion.relative_volumes(result.outlines), result.frame_times_ms
    runs = motion.runs(np.isfinite(volumes), cuts)
    strokes = []
    for frames in runs:
        curves = (None if curve is None else curve[frames] for curve in (times_ms, walls))
        for beat in find_strokes(volumes[frames], *curves):
            strokes.append(replace(beat, ed_frame=int(frames[beat.ed_frame]), es_frame=int(frames[beat.es_frame])))
    beats = most_convincing(strokes)
    if not beats:
        return result.doubted("the clip holds no whole contraction, so there is no EF; give a longer clip")

    result = _with_ejection(result, beats)
    systoles = [stroke.es_frame for stroke in strokes if not stroke.is_filling and stroke.ending >= Ending.LEVEL]
    if len(systoles) > 1 and times_ms is not None and len(runs) == 1:
        beat_ms = np.median(np.diff(times_ms[systoles]))
        result = replace(result, heart_rate_bpm=60_000 / float(beat_ms))
    return result.doubted(*_doubts(beats, strokes))


def _doubts(beats: Sequence[Beat], strokes: Sequence[Beat]) -> Iterator[str]:
    """A filling that is unlike the contractions shows that the beats differ, though it is not measured."""
    fractions = [beat.ef_percent for beat in (*beats, *(stroke for stroke in strokes if not stroke.doubt))]
    if np.ptp(fractions) > _MAX_EF_SPREAD_POINTS:
        yield f"the contractions and fillings give EFs from {min(fractions):.0f}% to {max(fractions):.0f}%"
    if beats[0].is_filling:
        yield "the clip holds no whole contraction, so the EF is from the ventricle's filling"
    if len(beats) == 1 and fractions[0] < _MIN_LONE_EF_PERCENT:
        yield "so weak a beat may be only part of one; give a clip with two beats"
    yield from (beat.doubt for beat in beats)


def _with_ejection(result: VentricleResult, beats: Sequence[Beat]) -> VentricleResult:
    def mean_on(frames: Sequence[int]) -> Cavity:
        return mean_cavity([cavity for frame in frames if (cavity := result.cavities[frame])])

    diastole, systole = mean_on([beat.ed_frame for beat in beats]), mean_on([beat.es_frame for beat in beats])
    columns = ejection_columns([diastole], [systole])
    typical = min(beats, key=lambda beat: abs(beat.ef_percent - columns["ef_percent"]))
    return replace(
        result,
        beats=tuple(beats),
        beat_count=len(beats),
        ed_frame=typical.ed_frame,
        es_frame=typical.es_frame,
        end_diastole=diastole,
        end_systole=systole,
        **columns,
    )
