"""A clip's beats, as they are found or as a person gives them, and the figures that follow."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.left_ventricle import physiology
from calipers.tasks.left_ventricle.beats import Beat, Ending, find_strokes, most_convincing
from calipers.tasks.left_ventricle.chambers import Chambers, mean_chambers, measure_chambers
from calipers.tasks.left_ventricle.figures import heart_columns
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.volumes import ejection_fraction_percent
from calipers.tasks.left_ventricle.wall_motion import WallMotion
from calipers.transforms.cavity_outline import CavityOutline

GivenBeats = Sequence[tuple[int, int]]  # each one's frame at end-diastole, and at end-systole

_MAX_EF_SPREAD_POINTS = 15.0
_MIN_LONE_EF_PERCENT = 30.0
_MAX_MISSED_POINTS = 10.0
_MAX_SPARE = 2  # frames at a clip's edge that a change of frame rate may have repeated


def parse_beat(text: str) -> tuple[int, ...]:
    return tuple(int(frame) for frame in text.split(","))


def checked_beats(beats: Any) -> GivenBeats:
    """Each beat once, in the clip's order."""
    try:
        checked = sorted({(operator.index(ed_frame), operator.index(es_frame)) for ed_frame, es_frame in beats})
    except (TypeError, ValueError) as error:
        raise CalipersError(f"each beat must be two frame numbers, ED and then ES, not {beats!r}") from error
    return checked


class Clip:
    """A result whose frames are measured, on its way to an ejection fraction."""

    def __init__(self, image: Image, result: VentricleResult) -> None:
        self._image, self._result = image, result
        self._volumes = np.array([cavity.volume if cavity else np.nan for cavity in result.cavities])
        self._chambers: dict[int, Chambers] = {}

    def with_given_beats(self, frames: GivenBeats) -> VentricleResult:
        """The person answers for where the beats lie, so only what looks like a slip is questioned."""
        last = len(self._volumes) - 1
        if outside := [frame for pair in frames for frame in pair if not 0 <= frame <= last]:
            raise CalipersError(f"a beat names frame {outside[0]}, but the frames run from 0 to {last}")
        beats = [Beat(ed, es, float(self._volumes[ed]), float(self._volumes[es])) for ed, es in frames]
        if not beats:
            return self._result.doubted("every beat was rejected, so there is no EF")
        for beat in beats:
            where = f"ED at frame {beat.ed_frame} and ES at frame {beat.es_frame}"
            if np.isnan(beat.ef_percent):
                return self._result.doubted(f"{where} are not both outlined, so there is no EF")
            if beat.ef_percent <= 0:
                return self._result.doubted(f"the cavity does not shrink between {where}, so there is no EF")
        return self._with_figures(beats).doubted(*map(self._missed_end, beats))

    def _missed_end(self, beat: Beat) -> str:
        """A slip of a few frames can halve an EF."""
        reach = abs(beat.es_frame - beat.ed_frame)
        around_ed, around_es = (
            self._volumes[max(end - reach, 0) : end + reach + 1] for end in (beat.ed_frame, beat.es_frame)
        )
        fullest = ejection_fraction_percent(np.nanmax(around_ed), np.nanmin(around_es))
        if fullest - beat.ef_percent <= _MAX_MISSED_POINTS:
            return ""
        return (
            f"frames near {beat.ed_frame} and {beat.es_frame} would give an EF of {fullest:.0f}%; are those ED and ES?"
        )

    def with_found_beats(self, motion: WallMotion, cuts: Sequence[int] = ()) -> VentricleResult:
        """No beat spans a freeze, a frame without an outline, or a cut."""
        result = self._with_best_beats(motion, cuts)
        if jumps := [frame for frame in motion.jumps if frame not in cuts]:
            return result.doubted(f"the picture jumps at frame {jumps[0]}; no beat is measured across a jump")
        return result

    def _with_best_beats(self, motion: WallMotion, cuts: Sequence[int]) -> VentricleResult:
        runs = motion.runs(np.isfinite(self._volumes), cuts)
        strokes = list(self._strokes(runs, motion))
        beats = most_convincing(strokes)
        if not beats or (_is_lone_and_weak(beats) and beats[0].doubt):
            return self._result.doubted("the clip holds no whole contraction, so there is no EF; give a longer clip")
        result, times_ms = self._with_figures(beats), self._result.frame_times_ms
        systoles = [stroke.es_frame for stroke in strokes if not stroke.is_filling and stroke.ending >= Ending.LEVEL]
        if len(systoles) > 1 and times_ms is not None and len(runs) == 1:
            result = replace(result, heart_rate_bpm=60_000 / float(np.median(np.diff(times_ms[systoles]))))
        typical = self._outlines_on(result.ed_frame, result.es_frame)
        of_clip = physiology.doubts_of_clip(typical, result.heart_rate_bpm, self._image)
        too_few = physiology.doubt_of_count(len(beats), strokes, self._image)
        return result.doubted(*_doubts(beats, strokes), *of_clip, too_few)

    def _strokes(self, runs: Sequence[np.ndarray], motion: WallMotion) -> Iterator[Beat]:
        image = self._image
        curves = image.frame_times_ms, motion.relative_volumes(self._result.outlines), physiology.at_r_waves(image)
        for frames in runs:
            found = find_strokes(self._volumes[frames], *(None if each is None else each[frames] for each in curves))
            for stroke in found:
                beat = replace(stroke, ed_frame=int(frames[stroke.ed_frame]), es_frame=int(frames[stroke.es_frame]))
                first, last = sorted((stroke.ed_frame, stroke.es_frame))
                # A clip may be trimmed to a beat, but nobody chooses where it freezes.
                starts_at_break = first <= 1 and frames[0] > _MAX_SPARE
                ends_at_break = last >= len(frames) - 2 and frames[-1] < len(self._volumes) - 1 - _MAX_SPARE
                yield replace(beat, fault=beat.fault or self._fault(beat, starts_at_break or ends_at_break))

    def _fault(self, beat: Beat, is_at_break: bool) -> str:
        if is_at_break and beat.ending < Ending.TURNED:
            return "the clip freezes or breaks off at one end of the beat, so the EF may be too low"
        ends, image = (beat.ed_frame, beat.es_frame), self._image
        fault = physiology.fault_of_timing(beat, image)
        return fault or physiology.fault_of_motion(beat, self._outlines_on(*ends), self._chambers_on(*ends), image)

    def _with_figures(self, beats: Sequence[Beat]) -> VentricleResult:
        diastole = mean_chambers(self._chambers_on(*(beat.ed_frame for beat in beats)))
        systole = mean_chambers(self._chambers_on(*(beat.es_frame for beat in beats)))
        fractions = [beat.ef_percent for beat in beats]
        beat_error = float(np.std(fractions, ddof=1) / np.sqrt(len(beats))) if len(beats) > 1 else 0.0
        columns = heart_columns([diastole], [systole], beat_error)
        typical = min(beats, key=lambda beat: abs(beat.ef_percent - columns["ef_percent"]))
        return replace(
            self._result,
            beats=tuple(beats),
            beat_count=len(beats),
            beat_error=beat_error,
            ed_frame=typical.ed_frame,
            es_frame=typical.es_frame,
            phases={"ED": diastole, "ES": systole},
            **columns,
        )

    def _outlines_on(self, *frames: Any) -> list[CavityOutline]:
        return [outline for frame in frames if (outline := self._result.outlines[frame])]

    def _chambers_on(self, *frames: int) -> list[Chambers]:
        for frame in set(frames) - self._chambers.keys():
            (outline,) = self._outlines_on(frame)
            self._chambers[frame] = measure_chambers(outline, self._image.pixels[frame], self._result.spacing_mm)
        return [self._chambers[frame] for frame in frames]


def _is_lone_and_weak(beats: Sequence[Beat]) -> bool:
    return len(beats) == 1 and beats[0].ef_percent < _MIN_LONE_EF_PERCENT


def _doubts(beats: Sequence[Beat], strokes: Sequence[Beat]) -> Iterator[str]:
    """A filling that is unlike the contractions shows that the beats differ, though it is not measured."""
    fractions = [beat.ef_percent for beat in (*beats, *(stroke for stroke in strokes if not stroke.doubt))]
    if np.ptp(fractions) > _MAX_EF_SPREAD_POINTS:
        yield f"the contractions and fillings give EFs from {min(fractions):.0f}% to {max(fractions):.0f}%"
    if beats[0].is_filling:
        yield "the clip holds no whole contraction, so the EF is from the ventricle's filling"
    if _is_lone_and_weak(beats):
        yield "so weak a beat may be only part of one; give a clip with two beats"
    yield from (beat.doubt for beat in beats)
