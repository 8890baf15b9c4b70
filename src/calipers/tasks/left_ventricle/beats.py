"""Find end-diastole and end-systole, from the outlines' volume and the walls' motion."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from calipers.tasks.left_ventricle.volumes import ejection_fraction_percent

# A swing counts when it is this share of the curve's range (a dip in diastole is less) and of its peak.
_SWING_OF_RANGE, _SWING_OF_PEAK = 0.35, 0.06
_BLENDED_SWING_OF_RANGE = 0.27  # the walls take out most of an outline's noise
# An extreme at the clip's edge must come this near to the other beats' extremes, as a share of the stroke.
_EDGE_SHORTFALL = 0.1
# The outline's own extreme is looked for among the frames that are this near to the stroke's end.
_END_SHARE_OF_STROKE = 0.25
# Of the outlines' EF and the walls', the lesser must be this share of the greater.
_MIN_AGREEMENT = 0.4


class Ending(IntEnum):
    """What the walls do at one end of a stroke, from the least convincing to the most."""

    CUT = 0
    UNSLOWED = 1
    MOVING = 2
    LEVEL = 3
    TURNED = 4


class _End(NamedTuple):
    """How the walls must slow within `share` of a stroke's end. Speeds are shares of the stroke's highest."""

    share: float
    level_below: float
    moving_below: float


class _Duration(NamedTuple):
    """In milliseconds, and in frames where a clip has no times."""

    ms: float
    frames: int

    def fits(self, start: int, end: int, times_ms: np.ndarray | None) -> bool:
        return end - start + 1 >= self.frames if times_ms is None else times_ms[end] - times_ms[start] >= self.ms


_SHORTEST, _SHORTEST_UNSLOWED = _Duration(ms=160, frames=4), _Duration(ms=240, frames=12)
# The walls pause between the mitral valve's closing and the aortic's opening. Ejection then tails off slowly.
_DIASTOLIC_END = _End(share=0.45, level_below=0.25, moving_below=0.6)
_SYSTOLIC_END = _End(share=0.1, level_below=0.3, moving_below=0.7)


@dataclass(frozen=True)
class Beat:
    """One stroke. Frames count from zero, and volumes are in the curve's unit.

    Attributes:
        ending: The less convincing of its ends.
        fault: What else speaks against it, such as walls that did not move with the outlines.
    """

    ed_frame: int
    es_frame: int
    ed_volume: float
    es_volume: float
    ending: Ending = Ending.TURNED
    fault: str = ""

    @property
    def ef_percent(self) -> float:
        return ejection_fraction_percent(self.ed_volume, self.es_volume)

    @property
    def is_filling(self) -> bool:
        return self.es_frame < self.ed_frame

    @property
    def doubt(self) -> str:
        """Why its ejection fraction may be wrong, if it may."""
        if self.fault:
            return self.fault
        if self.ending < Ending.LEVEL:
            return "the volume is still changing at the edge of the clip, so the EF may be too low"
        return ""


def turning_points(volumes: np.ndarray, swing_of_range: float = _SWING_OF_RANGE) -> list[int]:
    """The frames of the alternating peaks and troughs. The first and last may be only where the clip stops."""
    low, high = np.percentile(volumes, [2, 98])
    swing = max(swing_of_range * (high - low), _SWING_OF_PEAK * high)
    turns: list[int] = []
    peak = trough = 0
    rising: bool | None = None
    for frame, volume in enumerate(volumes):
        peak = frame if volume > volumes[peak] else peak
        trough = frame if volume < volumes[trough] else trough
        if rising is not False and volumes[peak] - volume > swing:
            turns.append(peak)
            rising, trough = False, frame
        elif rising is not True and volume - volumes[trough] > swing:
            turns.append(trough)
            rising, peak = True, frame
    return [*turns, peak if rising else trough] if turns else []


def find_strokes(
    volumes: np.ndarray,
    times_ms: np.ndarray | None = None,
    walls: np.ndarray | None = None,
    r_waves: np.ndarray | None = None,
) -> list[Beat]:
    """Every contraction and filling that is not plainly cut short.

    Args:
        volumes: The outlines', on frames that follow each other without a repeat.
        walls: The relative volumes from `WallMotion`. Without them the outlines are all that there is.
        r_waves: Whether each frame is at an R wave, which vouches for a start that is only slowing.
    """
    if len(volumes) < _SHORTEST.frames:
        return []
    if walls is None:
        phase, walls, turns = volumes, volumes, turning_points(volumes)
    else:
        phase = _blended(volumes, walls)
        turns = turning_points(phase, _BLENDED_SWING_OF_RANGE)
    strokes = []
    for index, (start, end) in enumerate(pairwise(turns)):
        first, last = (
            _ending(volumes, walls, phase, turns, *ends) for ends in ((index, index + 1), (index + 1, index))
        )
        if first == Ending.MOVING and r_waves is not None and r_waves[start]:
            first = Ending.LEVEL
        ending = min(first, last)
        shortest = _SHORTEST_UNSLOWED if ending == Ending.UNSLOWED else _SHORTEST
        if ending > Ending.CUT and shortest.fits(start, end, times_ms):
            full, empty = (start, end) if phase[start] > phase[end] else (end, start)
            diastole, systole = _frames_near(phase, full, empty), _frames_near(phase, empty, full)
            strokes.append(_stroke(volumes, walls, diastole, systole, ending))
    return [stroke for stroke in strokes if stroke.ef_percent > 0]


def most_convincing(strokes: list[Beat]) -> list[Beat]:
    """The strokes to measure: those without a doubt before the rest, and then contractions before fillings."""
    strokes = [stroke for stroke in strokes if not stroke.doubt] or strokes
    return [stroke for stroke in strokes if not stroke.is_filling] or strokes


def _blended(volumes: np.ndarray, walls: np.ndarray) -> np.ndarray:
    """The mean of both curves. Tracking drifts, so it is tied to the outlines at each of their peaks."""
    padded = np.pad(volumes, 1, mode="edge")
    steady = np.median([padded[:-2], volumes, padded[2:]], axis=0)  # so that one corrected frame moves no beat
    turns = turning_points(steady)
    peaks = [max(pair, key=steady.__getitem__) for pair in pairwise(turns)] or [0]
    drift = np.interp(np.arange(len(walls)), peaks, np.log(walls / steady)[peaks])
    return np.sqrt(steady * walls / np.exp(drift))


def _stroke(volumes: np.ndarray, walls: np.ndarray, diastole: np.ndarray, systole: np.ndarray, ending: Ending) -> Beat:
    """From the largest outline among the frames of `diastole` to the smallest among those of `systole`."""
    ed, es = int(diastole[volumes[diastole].argmax()]), int(systole[volumes[systole].argmin()])
    fractions = 1 - volumes[es] / volumes[ed], 1 - walls[systole].min() / walls[diastole].max()
    fault = "" if min(fractions) >= _MIN_AGREEMENT * max(fractions) else "the outline does not follow the walls' motion"
    return Beat(ed, es, float(volumes[ed]), float(volumes[es]), ending, fault)


def _frames_near(phase: np.ndarray, end: int, other_end: int) -> np.ndarray:
    """The unbroken run of frames around one end of a stroke."""
    is_near = np.abs(phase - phase[end]) <= _END_SHARE_OF_STROKE * abs(phase[end] - phase[other_end])
    runs = np.cumsum(~is_near)
    return np.flatnonzero(is_near & (runs == runs[end]))


def _ending(
    volumes: np.ndarray, walls: np.ndarray, phase: np.ndarray, turns: list[int], own: int, other: int
) -> Ending:
    """The end at `turns[own]` of a stroke: by the walls, or by the other beats if the walls do not turn there."""
    end, other_end = turns[own], turns[other]
    limits = [0, *turns, len(volumes) - 1]
    by_walls = _ending_of_walls(walls, end, other_end, limits[1 + 2 * own - other], phase[end] > phase[other_end])
    alike = [turn for turn in turns[own % 2 :: 2] if turn != end]
    if by_walls == Ending.TURNED or not alike:
        return by_walls
    inner = [turn for turn in alike if turn not in (turns[0], turns[-1])]
    stroke, shortfall = volumes[end] - volumes[other_end], np.median(volumes[inner or alike]) - volumes[end]
    if end in (turns[0], turns[-1]) and shortfall * stroke > _EDGE_SHORTFALL * stroke**2:
        return Ending.CUT
    return Ending.LEVEL if inner else by_walls


def _ending_of_walls(walls: np.ndarray, end: int, other_end: int, limit: int, is_diastole: bool) -> Ending:
    """Judged by their least speed, from near a stroke's `end` as far as the frame `limit` beyond it."""
    step, inside = np.sign(end - other_end), abs(end - other_end)
    outward = walls[np.arange(other_end, limit + step, step)] - walls[other_end]
    travel, rule = (outward, _DIASTOLIC_END) if is_diastole else (-outward, _SYSTOLIC_END)
    if (stroke := travel[: inside + 1].max()) <= 0:
        return Ending.UNSLOWED
    if stroke - travel[inside:].min() >= _EDGE_SHORTFALL * stroke:
        return Ending.TURNED
    speeds = np.diff(travel)
    fastest = np.percentile(speeds[:inside], 85)
    slowest = speeds[np.argmax(travel[1:] >= (1 - rule.share) * stroke) :].min()
    if slowest <= rule.level_below * fastest:
        return Ending.LEVEL
    return Ending.MOVING if slowest <= rule.moving_below * fastest else Ending.UNSLOWED
