"""How well a clip's frames agree with their neighbours, and smoothing them where they do."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from calipers.tasks.left_ventricle.beats import turning_points
from calipers.tasks.left_ventricle.checks import cavity_probability
from calipers.tasks.left_ventricle.wall_motion import WallMotion
from calipers.transforms.raster import Raster

# Smoothing spans this share of a stroke: enough to still the jitter, and too little to blunt its ends.
_SMOOTHED_SHARE_OF_STROKE = 0.4
_MAX_HALF_WINDOW = 6
_STRAY_SHARE_OF_RANGE = 0.2
# Neighbours overlap by more than this even at ten frames a second.
_CUT_BELOW_DICE = 0.82
_WILD_BELOW_DICE, _WILD_SHARE_OF_CUTS = 0.88, 0.2
# Frames in random order stray from their neighbours' mean by half of the areas' range.
_WILD_SHARE_OF_RANGE, _HARMLESS_SHARE_OF_AREA = 0.25, 0.03


@dataclass(frozen=True)
class Agreement:
    """The cavity's area on each frame, and the Dice of each frame with the next. NaN where it was not seen."""

    areas: np.ndarray
    dice: np.ndarray

    @classmethod
    def of(cls, logits: np.ndarray, seen: np.ndarray) -> Agreement:
        areas, overlaps, previous = np.full(len(logits), np.nan), np.zeros(len(logits)), np.float32(0)
        for frame in np.flatnonzero(seen):
            probability = cavity_probability(logits[frame])
            areas[frame], overlaps[frame] = probability.sum(), np.minimum(probability, previous).sum()
            previous = probability  # type: ignore[assignment]
        areas[areas < 1] = np.nan
        return cls(areas, 2 * overlaps[1:] / (areas[1:] + areas[:-1]))

    @property
    def cuts(self) -> list[int]:
        """The frames that do not follow on from the one before."""
        return (np.flatnonzero(self.dice < _CUT_BELOW_DICE) + 1).tolist()

    @property
    def is_wild(self) -> bool:
        strays = np.abs(np.diff(self.areas, 2)) / 2
        if np.isnan(strays).all():
            return False
        allowed = max(
            _WILD_SHARE_OF_RANGE * (np.nanmax(self.areas) - np.nanmin(self.areas)),
            _HARMLESS_SHARE_OF_AREA * np.nanmedian(self.areas),
        )
        return bool(
            np.nanpercentile(strays, 75) > allowed
            or np.nanmedian(self.dice) < _WILD_BELOW_DICE
            or len(self.cuts) > _WILD_SHARE_OF_CUTS * len(self.dice)
        )


def smoothed(prediction: Raster, agreement: Agreement, motion: WallMotion) -> Raster:
    """Fit each logit with a parabola in time (a Savitzky-Golay filter), which keeps the height of the peaks.

    The window follows a stroke's length, so it needs no frame rate. It never spans a cut, a freeze or a lost frame.
    """
    seen = ~np.isnan(agreement.areas)
    half = _half_window(agreement.areas[seen & ~motion.is_repeat])
    if half < 2:
        return prediction
    basis = np.vander(np.arange(-half, half + 1.0), 3)
    weights, width = (basis @ cv2.invert(basis, flags=cv2.DECOMP_SVD)[1]).astype(np.float32), 2 * half + 1
    logits, keypoints = prediction.values.copy(), prediction.meta["keypoints"].copy()
    for run in motion.runs(seen, agreement.cuts):
        for index, frame in enumerate(run) if len(run) >= width else ():
            start = min(max(index - half, 0), len(run) - width)
            for smooth, raw in ((logits, prediction.values), (keypoints, prediction.meta["keypoints"])):
                window = raw[run[start : start + width]].reshape(width, -1)
                smooth[frame] = (weights[index - start] @ window).reshape(raw.shape[1:])
    for frame in np.flatnonzero(motion.is_repeat):
        logits[frame], keypoints[frame] = logits[frame - 1], keypoints[frame - 1]
    return prediction.with_values(logits, keypoints=keypoints)


def _half_window(areas: np.ndarray) -> int:
    """A stray frame is passed over, or it would count as two short strokes and so escape the smoothing."""
    turns = []
    if len(areas):
        usual = np.median([np.r_[areas[0], areas[:-1]], areas, np.r_[areas[1:], areas[-1]]], axis=0)
        is_stray = abs(areas - usual) > _STRAY_SHARE_OF_RANGE * np.ptp(areas)
        turns = turning_points(np.where(is_stray, usual, areas) ** 1.5)
    return min(round(_SMOOTHED_SHARE_OF_STROKE * np.median(np.diff(turns)) / 2) if turns else 4, _MAX_HALF_WINDOW)
