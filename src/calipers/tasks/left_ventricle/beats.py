"""Find end-diastole and end-systole on a curve of volume against frame."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from calipers.tasks.left_ventricle.volumes import ejection_fraction_percent

# A swing counts when it is this share of the curve's range (the atrial kick is less) and of its peak.
_SWING_OF_RANGE, _SWING_OF_PEAK = 0.35, 0.06
# An extreme at the clip's edge must come this near to the other beats' extremes, as a share of the stroke.
_EDGE_SHORTFALL = 0.1
# With nothing to compare it with, the curve must slow down there: a whole contraction does about 15% of
# its work in its first or last quarter, and one that is cut in half 38%.
_MAX_WORK_IN_END_QUARTER = 0.31
_MIN_CONTRACTION_MS = 170.0
_MIN_OPEN_FRAMES = 7


@dataclass(frozen=True)
class Beat:
    """One stroke. Frames count from zero, and volumes are in the curve's unit."""

    ed_frame: int
    es_frame: int
    ed_volume: float
    es_volume: float

    @property
    def ef_percent(self) -> float:
        return ejection_fraction_percent(self.ed_volume, self.es_volume)

    @property
    def is_filling(self) -> bool:
        return self.es_frame < self.ed_frame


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
        if _is_whole(volumes, times_ms, turns, start, end):
            ed, es = (start, end) if volumes[start] > volumes[end] else (end, start)
            strokes.append(Beat(ed, es, float(volumes[ed]), float(volumes[es])))
    return [stroke for stroke in strokes if not stroke.is_filling] or strokes


def _is_whole(volumes: np.ndarray, times_ms: np.ndarray | None, turns: list[int], start: int, end: int) -> bool:
    """Whether the curve really turns at both ends of a stroke, and does not just run out of frames."""
    stroke = abs(volumes[start] - volumes[end])
    for edge, other, inner_turns, beyond in (
        (start, end, turns[2:-1:2], volumes[:start]),
        (end, start, turns[-3:0:-2], volumes[end + 1 :]),
    ):
        if edge not in (turns[0], turns[-1]):
            continue
        outward = np.sign(volumes[edge] - volumes[other])
        if inner_turns:
            if outward * (np.median(volumes[inner_turns]) - volumes[edge]) > _EDGE_SHORTFALL * stroke:
                return False
        elif np.ptp(np.r_[beyond, volumes[edge]]) < _EDGE_SHORTFALL * stroke:
            last = edge + int(np.sign(edge - other)) * min(len(beyond), (end - start) // 2)
            quarter_in = np.interp(last + (other - last) / 4, np.arange(len(volumes)), volumes)
            too_short = (
                abs(last - other) + 1 < _MIN_OPEN_FRAMES
                if times_ms is None
                else abs(times_ms[last] - times_ms[other]) < _MIN_CONTRACTION_MS
            )
            if too_short or abs(volumes[edge] - quarter_in) > _MAX_WORK_IN_END_QUARTER * stroke:
                return False
    return True
