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
from calipers.tasks.left_ventricle.wall_motion import WallMotion
from calipers.transforms.cavity_outline import CavityOutline

GivenBeats = Sequence[tuple[int, int]]  # each one's frame at end-diastole, and at end-systole

_MAX_EF_SPREAD_POINTS = 15.0
_MIN_LONE_EF_PERCENT = 30.0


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
        """The person answers for where the beats lie, so only those that cannot be beats are questioned."""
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
        return self._with_figures(beats)

    def with_found_beats(self, motion: WallMotion, cuts: Sequence[int] = ()) -> VentricleResult:
        """No beat spans a freeze, a frame without an outline, or a cut."""
        runs = motion.runs(np.isfinite(self._volumes), cuts)
        strokes = list(self._strokes(runs, motion))
        beats = most_convincing(strokes)
        if not beats:
            return self._result.doubted("the clip holds no whole contraction, so there is no EF; give a longer clip")
        result, times_ms = self._with_figures(beats), self._result.frame_times_ms
        systoles = [stroke.es_frame for stroke in strokes if not stroke.is_filling and stroke.ending >= Ending.LEVEL]
        if len(systoles) > 1 and times_ms is not None and len(runs) == 1:
            result = replace(result, heart_rate_bpm=60_000 / float(np.median(np.diff(times_ms[systoles]))))
        typical = self._outlines_on(result.ed_frame, result.es_frame)
        of_clip = physiology.doubts_of_clip(typical, result.heart_rate_bpm, self._image)
        return result.doubted(*_doubts(beats, strokes), *of_clip)

    def _strokes(self, runs: Sequence[np.ndarray], motion: WallMotion) -> Iterator[Beat]:
        image = self._image
        curves = image.frame_times_ms, motion.relative_volumes(self._result.outlines), physiology.at_r_waves(image)
        for frames in runs:
            for found in find_strokes(
                self._volumes[frames], *(None if each is None else each[frames] for each in curves)
            ):
                ends = int(frames[found.ed_frame]), int(frames[found.es_frame])
                beat = replace(found, ed_frame=ends[0], es_frame=ends[1])
                fault = beat.fault or physiology.fault_of_timing(beat, image)
                fault = fault or physiology.fault_of_motion(
                    beat, self._outlines_on(*ends), self._chambers_on(*ends), image
                )
                yield replace(beat, fault=fault)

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
