"""From outlines, whether the networks' or a person's, to a result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from calipers.images import Image
from calipers.tasks.left_ventricle.beats import Beat, find_beats, most_convincing
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.volumes import Cavity, ejection_columns, mean_cavity, measure_contour
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.ventricle_keypoints import trace_mask

_MAX_EF_SPREAD_POINTS = 15.0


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
    return result if len(masks) == 1 else with_beats(result)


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


def with_beats(result: VentricleResult, cuts: Sequence[int] = ()) -> VentricleResult:
    """Add a clip's beats and ejection fraction. No beat spans a frame without an outline, or one of the `cuts`."""
    volumes = np.array([cavity.volume if cavity else np.nan for cavity in result.cavities])
    gap_edges = np.flatnonzero(np.diff(np.isnan(volumes))) + 1
    beats = []
    for start, stop in pairwise(sorted({0, *cuts, *gap_edges.tolist(), len(volumes)})):
        times_ms = None if result.frame_times_ms is None else result.frame_times_ms[start:stop]
        for beat in find_beats(volumes[start:stop], times_ms) if result.cavities[start] else ():
            beats.append(replace(beat, ed_frame=beat.ed_frame + start, es_frame=beat.es_frame + start))
    beats = most_convincing(beats)
    if not beats:
        return result.doubted("the clip holds no whole contraction, so there is no EF; give a longer clip")

    result = _with_ejection(result, beats)
    if len(beats) > 1 and result.frame_times_ms is not None and not cuts and all(result.cavities):
        beat_ms = np.median(np.diff(result.frame_times_ms[[beat.es_frame for beat in beats]]))
        result = replace(result, heart_rate_bpm=60_000 / float(beat_ms))
    fractions = [beat.ef_percent for beat in beats]
    if np.ptp(fractions) > _MAX_EF_SPREAD_POINTS:
        result = result.doubted(f"the beats' EFs run from {min(fractions):.0f}% to {max(fractions):.0f}%")
    return result.doubted(*(beat.doubt for beat in beats))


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
