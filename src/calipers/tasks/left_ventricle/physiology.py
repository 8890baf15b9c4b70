"""What a true contraction does besides shrinking the cavity, and what the header's rhythm says of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from calipers.images import Image
from calipers.tasks.left_ventricle.beats import Beat
from calipers.tasks.left_ventricle.chambers import Chambers
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.ventricle_keypoints import long_axis

# Each of these is passed by at least 98% of CAMUS's labelled contractions. Travel is a share of the length at ED.
_MIN_ATRIAL_GROWTH = 0.85
_MIN_MITRAL_TRAVEL, _BRISK_EF_PERCENT = 0.02, 35.0
_MAX_APICAL_TRAVEL = 0.16
_R_WAVE_REACH_MS = 100.0
_MIN_SHARE_OF_SYSTOLE = 0.5
_MAX_RATE_RATIO = 1.35
_FAST_BPM, _FAST_HEART_BEATS = 105, 3


def at_r_waves(image: Image) -> np.ndarray:
    """For each frame, whether it is the one nearest to an R wave of the header's."""
    marks = np.zeros(len(image.pixels), bool)
    if (times_ms := image.frame_times_ms) is not None:
        for wave_ms in image.rhythm.r_waves_ms:
            marks |= np.abs(times_ms - wave_ms) <= np.median(np.diff(times_ms))
    return marks


def fault_of_timing(beat: Beat, image: Image) -> str:
    """Why the header's rhythm rules out that this is a whole contraction, if it does."""
    if image.frame_times_ms is None or beat.is_filling:
        return ""
    (start_ms, end_ms), (rate_bpm, waves_ms) = image.frame_times_ms[[beat.ed_frame, beat.es_frame]], image.rhythm
    if rate_bpm and end_ms - start_ms < _MIN_SHARE_OF_SYSTOLE * _systole_ms(rate_bpm):
        return f"the contraction is too brief for the header's heart rate of {rate_bpm:.0f}"
    is_recorded = waves_ms and min(waves_ms) <= end_ms and start_ms - _R_WAVE_REACH_MS <= max(waves_ms)
    if is_recorded and not any(start_ms <= wave_ms + _R_WAVE_REACH_MS <= end_ms for wave_ms in waves_ms):
        return "the contraction does not start at one of the header's R waves"
    return ""


def fault_of_motion(beat: Beat, outlines: list[CavityOutline], chambers: list[Chambers], image: Image) -> str:
    """Why the atrium or the mitral plane belies this stroke, if either does. The lists hold ED and then ES."""
    full, empty = (each.atrium for each in chambers)
    if full and empty and empty.area < _MIN_ATRIAL_GROWTH * full.area:
        return "the atrium does not fill as the ventricle empties"
    if beat.ef_percent > _BRISK_EF_PERCENT and -_travel(outlines, image)[1:].mean() < _MIN_MITRAL_TRAVEL:
        return "the mitral plane does not move with the contraction"
    return ""


def doubts_of_clip(outlines: list[CavityOutline], rate_bpm: float | None, image: Image) -> Iterator[str]:
    """Given the typical beat's outlines at ED and ES, and the rate of the beats that were found."""
    # A true apex stays put. Where the plane misses it, a thickening wall slides in instead.
    if _travel(outlines, image)[0] > _MAX_APICAL_TRAVEL:
        yield "the apex moves towards the base, so the view may be foreshortened"
    stated_bpm = image.rhythm.heart_rate_bpm
    if rate_bpm and stated_bpm and max(rate_bpm / stated_bpm, stated_bpm / rate_bpm) > _MAX_RATE_RATIO:
        yield f"the beats come at {rate_bpm:.0f} a minute, but the header says {stated_bpm:.0f}"


def doubt_of_count(beat_count: int, strokes: Sequence[Beat], image: Image) -> str:
    """A fast heart's beats follow the breathing, so that one or two may not be typical."""
    if beat_count >= _FAST_HEART_BEATS or (times_ms := image.frame_times_ms) is None:
        return ""
    spans = [sorted((stroke.ed_frame, stroke.es_frame)) for stroke in strokes]
    cycles_ms = [times_ms[end] - times_ms[start] for (start, turn), (again, end) in pairwise(spans) if turn == again]
    rate_bpm = 60_000 / np.median(cycles_ms) if cycles_ms else image.rhythm.heart_rate_bpm
    if rate_bpm and rate_bpm > _FAST_BPM:
        return f"at {rate_bpm:.0f} a minute the beats may differ, so give a clip with {_FAST_HEART_BEATS}"
    return ""


def _systole_ms(rate_bpm: float) -> float:
    """From the Q wave to the aortic valve's closing, by Weissler's regression."""
    return 546 - 2.1 * rate_bpm


def _travel(outlines: list[CavityOutline], image: Image) -> np.ndarray:
    """How far the apex and the two roots move towards the atrium."""
    full, empty = (outline.keypoints * image.pixel_shape for outline in outlines)
    axis = long_axis(full)
    return (empty - full) @ axis / (axis @ axis)
