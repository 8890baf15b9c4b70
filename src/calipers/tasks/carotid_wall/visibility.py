"""What the picture itself shows of a vessel. A network draws a likely wall even where there is none to see."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from calipers.transforms.cross_sections import AxialVolume
from calipers.transforms.vessel_branches import Chains
from calipers.transforms.vessel_sections import RAYS, Section

OUTSIDE_MM = (0.6, 1.3)  # A dark line of fat may be all that bounds a wall.
WALL_DEPTH_MM = 0.7
ALONG_MM, AROUND_RAYS = 3.0, 13  # Noise is averaged over this much of the wall.
# The step at the outer contour, as a share of the step from lumen to wall. The lumen's blur alone makes a thin wall
# a little darker than its surroundings, so a step that way must be larger.
BRIGHTER, DARKER = 0.06, -0.3
BLANK = 0.3  # A slice with less than this share of the usual step from lumen to wall does not show the vessel.
RESOLVED_MM = 1.3  # the lumen radius from which its middle is pure blood


class Signals(NamedTuple):
    """For each section: its blood, (rays,) of its wall, and (rays,) at each distance outside."""

    blood: np.ndarray
    wall: np.ndarray
    outside: np.ndarray

    @classmethod
    def of(cls, sections: list[Section], volume: AxialVolume) -> Signals:
        slices = np.array([[section.slice] for section in sections])
        centres = np.array([[section.centre] for section in sections])
        lumen, outer = (
            np.array([section.lumen for section in sections]),
            np.array([section.outer for section in sections]),
        )

        def at(radii: np.ndarray) -> np.ndarray:
            return volume.signal_at(slices, centres + radii * RAYS).astype(np.float32)

        return cls(
            (at(0.25 * lumen) + at(0.55 * lumen)).mean(axis=1) / 2,
            at(np.maximum((lumen + outer) / 2, outer - WALL_DEPTH_MM)),
            np.stack([at(outer + distance_mm) for distance_mm in OUTSIDE_MM]),
        )

    @property
    def contrast(self) -> np.ndarray:
        return self.wall.mean(axis=1) - self.blood


def with_visibility(chains: Chains, volume: AxialVolume) -> Chains:
    """The chains with each section's `seen`, and marked as interpolated on a slice that does not show the vessel."""
    signals = [Signals.of(chain, volume) for chain in chains]
    contrast = max(float(np.median(np.concatenate([each.contrast for each in signals]))), 1e-30)
    return [_judged(chain, each, contrast, volume.spacing_mm[0]) for chain, each in zip(chains, signals, strict=True)]


def _judged(chain: list[Section], signals: Signals, contrast: float, slice_mm: float) -> list[Section]:
    steps = np.stack([_averaged(signals.wall - outside, slice_mm) for outside in signals.outside]) / contrast
    seen = (steps.max(axis=0) >= BRIGHTER) | (steps.min(axis=0) <= DARKER)
    resolved = np.array([section.lumen.mean() >= RESOLVED_MM for section in chain])
    blank = (
        resolved
        & (signals.contrast < BLANK * contrast)
        & (signals.wall.mean(axis=1) - signals.outside.mean(axis=(0, 2)) < BLANK * contrast)
    )
    return [
        replace(section, seen=rays & ~(lost or section.interpolated), interpolated=bool(lost or section.interpolated))
        for section, rays, lost in zip(chain, seen, blank, strict=True)
    ]


def _averaged(values: np.ndarray, slice_mm: float) -> np.ndarray:
    around = np.pad(values, ((0, 0), (AROUND_RAYS, AROUND_RAYS)), "wrap")
    return cv2.blur(around, (AROUND_RAYS, 2 * int(ALONG_MM / 2 / slice_mm) + 1))[:, AROUND_RAYS:-AROUND_RAYS]


def blood_greyness(sections: list[Section], volume: AxialVolume) -> float:
    """Blood's usual signal, from 0 for as dark as anything in the scan, to 1 for as bright as the wall."""
    signals = Signals.of(sections, volume)
    dark = float(np.percentile(volume.voxels[:: max(len(volume.voxels) // 4, 1), ::2, ::2], 1))
    blood, wall = float(np.median(signals.blood)), float(np.median(signals.wall))
    return (blood - dark) / (wall - dark) if wall > max(dark, blood) else 1.0
