"""Find end-diastole and end-systole on a curve of volume against frame."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise

import numpy as np

from calipers.tasks.left_ventricle.volumes import ejection_fraction_percent

# A swing counts when it is this share of the curve's range (the atrial kick is less) and of its peak.
_SWING_OF_RANGE, _SWING_OF_PEAK = 0.35, 0.06
# An extreme at the clip's edge must come this near to the other beats' extremes, as a share of the stroke.
_EDGE_SHORTFALL = 0.1


class Ending(IntEnum):
    """What the curve does at one end of a stroke, from the least convincing to the most."""

    CUT = 0
    MOVING = 1
    LEVEL = 2
    TURNED = 3


# With nothing to compare it with, an end must slow down. Each entry is the end's share of the stroke's time, and
# the most of the stroke's volume that may change in it. Ejection starts briskly, and tails off slowly.
_DIASTOLIC_END = (1 / 8, {Ending.LEVEL: 0.13, Ending.MOVING: 0.17})
_SYSTOLIC_END = (1 / 4, {Ending.LEVEL: 0.17, Ending.MOVING: 0.27})
# The shortest stroke with such an end: in milliseconds, and in frames where the clip has no times.
_SHORTEST = {Ending.LEVEL: (170, 7), Ending.MOVING: (240, 12)}


@dataclass(frozen=True)
class Beat:
    """One stroke. Frames count from zero, and volumes are in the curve's unit. `ending` is its worse end."""

    ed_frame: int
    es_frame: int
    ed_volume: float
    es_volume: float
    ending: Ending = Ending.TURNED

    @property
    def ef_percent(self) -> float:
        return ejection_fraction_percent(self.ed_volume, self.es_volume)

    @property
    def is_filling(self) -> bool:
        return self.es_frame < self.ed_frame

    @property
    def doubt(self) -> str:
        """Why its ejection fraction may be too low, if it may."""
        if self.ending == Ending.MOVING:
            return "the volume is still changing at the edge of the clip, so the EF may be too low"
        if self.is_filling and self.ending < Ending.TURNED:
            return "the EF is from the ventricle's filling, which the clip may have cut short"
        return ""


def turning_points(volumes: np.ndarray) -> list[int]:
    """The frames of the alternating peaks and troughs. The first and last may be only where the clip stops."""
    low, high = np.percentile(volumes, [2, 98])
    swing = max(_SWING_OF_RANGE * (high - low), _SWING_OF_PEAK * high)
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


def find_beats(volumes: np.ndarray, times_ms: np.ndarray | None = None) -> list[Beat]:
    """Every whole contraction. When there is none, a whole filling, if there is one, stands in."""
    turns = turning_points(volumes)
    strokes = []
    for start, end in pairwise(turns):
        ending = min(_ending(volumes, times_ms, turns, *ends) for ends in ((start, end), (end, start)))
        if ending > Ending.CUT:
            ed, es = (start, end) if volumes[start] > volumes[end] else (end, start)
            strokes.append(Beat(ed, es, float(volumes[ed]), float(volumes[es]), ending))
    return most_convincing(strokes)


def most_convincing(strokes: list[Beat]) -> list[Beat]:
    """Contractions before fillings, and strokes that stop before those that may have been cut short."""
    strokes = [stroke for stroke in strokes if not stroke.doubt] or strokes
    return [stroke for stroke in strokes if not stroke.is_filling] or strokes


def _ending(volumes: np.ndarray, times_ms: np.ndarray | None, turns: list[int], end: int, other_end: int) -> Ending:
    stroke = volumes[end] - volumes[other_end]
    beyond = volumes[end:] if end > other_end else volumes[end::-1]
    if np.ptp(beyond) >= _EDGE_SHORTFALL * abs(stroke):
        return Ending.TURNED
    alike = [turn for turn in turns[turns.index(end) % 2 :: 2] if turn != end]
    inner = [turn for turn in alike if turn not in (turns[0], turns[-1])]
    if alike and (np.median(volumes[inner or alike]) - volumes[end]) / stroke > _EDGE_SHORTFALL:
        return Ending.CUT
    if inner:
        return Ending.LEVEL

    last = end + int(np.sign(end - other_end)) * min(len(beyond) - 1, abs(end - other_end) // 2)
    time_share, most_change = _DIASTOLIC_END if stroke > 0 else _SYSTOLIC_END
    earlier = np.interp(last + (other_end - last) * time_share, np.arange(len(volumes)), volumes)
    for ending, (milliseconds, frames) in _SHORTEST.items():
        long_enough = (
            abs(last - other_end) + 1 >= frames
            if times_ms is None
            else abs(times_ms[last] - times_ms[other_end]) >= milliseconds
        )
        if long_enough and (volumes[end] - earlier) / stroke <= most_change[ending]:
            return ending
    return Ending.CUT
