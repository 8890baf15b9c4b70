"""How the ventricle's walls move in the picture, by speckle tracking. An outline says only where to look."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from calipers.images import Image, to_uint8
from calipers.parallel import across_cores, in_slices
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.contour_clicks import evenly_spaced
from calipers.transforms.ventricle_keypoints import close_window

_SHAPE, _ZOOM = (112, 80), 1.25
_FRAMES_A_THREAD = 16
_WALL_POINTS = 24
_INTO_WALL = 1.1  # of a point's distance from the cavity's middle
_FLOW = {"winSize": (13, 13), "maxLevel": 1, "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 6, 0.01)}
# Live speckle changes on every frame, even at rest. Compression leaves a repeated frame less change than this share.
_REPEAT_BELOW = 0.15
_MAX_GAP = 2  # times the usual number of frames from one new picture to the next
_MAX_STRETCH_A_FRAME = 1.3
# A step of the depth setting changes the picture by over this many times as much as any two frames near it differ.
_JUMP_ABOVE, _FRAMES_NEAR = 2.25, 2
_SPECKLE_PX = 2.0


class WallMotion:
    """A clip through one small window that holds the ventricle upright.

    Args:
        keypoints: (3, 2), where the ventricle typically lies.

    Attributes:
        is_repeat: For each frame, whether it shows the one before again. A clip that never moves has no repeats.
        jumps: The frames on which the whole picture changes at once, as when the depth or the zoom is set anew.
    """

    def __init__(self, image: Image, keypoints: np.ndarray) -> None:
        self._window = close_window(keypoints, image.pixel_shape, _SHAPE, _ZOOM)
        frames = to_uint8(image.pixels)
        parts = [frames[part] for part in in_slices(len(frames), _FRAMES_A_THREAD)]
        self._frames = np.concatenate(list(across_cores(self._window.sample_each, parts)))
        changes = np.array([cv2.norm(one, other, cv2.NORM_L1) for one, other in pairwise(self._frames)])
        moving = changes[changes > _REPEAT_BELOW * np.percentile(changes, 98)]
        self._moves = len(moving) > 0
        self.is_repeat = np.r_[False, changes < _REPEAT_BELOW * (np.median(moving) if self._moves else 0)]
        self.jumps = self._jumps()

    def _jumps(self) -> list[int]:
        frames = np.flatnonzero(~self.is_repeat)
        if len(frames) <= 2 * _FRAMES_NEAR:
            return []
        blurred = (cv2.GaussianBlur(self._frames[frame], (0, 0), _SPECKLE_PX) for frame in frames)
        changes = np.array([cv2.norm(one, other, cv2.NORM_L1) for one, other in pairwise(blurred)])
        around = sliding_window_view(np.pad(changes, _FRAMES_NEAR), 2 * _FRAMES_NEAR + 1)
        others = np.delete(around, _FRAMES_NEAR, axis=1).max(axis=1)
        return frames[1:][(changes > _JUMP_ABOVE * others) & ~_freezes_between(frames)].tolist()

    def runs(self, seen: np.ndarray, cuts: Sequence[int]) -> list[np.ndarray]:
        """The frames that follow on from each other, without repeats. A freeze, jump or unseen frame ends a run."""
        frames = np.flatnonzero(seen & ~self.is_repeat)
        breaks_so_far = np.cumsum(~seen | np.isin(np.arange(len(seen)), [*cuts, *self.jumps]))
        is_break = _freezes_between(frames) | (np.diff(breaks_so_far[frames]) > 0)
        return np.split(frames, np.flatnonzero(is_break) + 1)

    def relative_volumes(self, outlines: Sequence[CavityOutline | None]) -> np.ndarray | None:
        """The volume within the walls, as a share of the first frame's; it drifts. None if they cannot be tracked."""
        steps = list(enumerate(outlines[:-1]))
        parts = across_cores(self._growths, [steps[part] for part in in_slices(len(steps), _FRAMES_A_THREAD)])
        growth = np.concatenate([[1.0], *parts])
        return np.nancumprod(growth) if self._moves and np.isnan(growth).mean() < 0.5 else None

    def _growths(self, steps: Sequence[tuple[int, CavityOutline | None]]) -> list[float]:
        return [self._growth(frame, each) if each and not self.is_repeat[frame + 1] else 1.0 for frame, each in steps]

    def _growth(self, frame: int, outline: CavityOutline) -> float:
        """By what factor the volume changes to the next frame: the stretch across, squared, times that along."""
        border = evenly_spaced(self._window.from_frame(outline.contour), _WALL_POINTS)
        middle = border.mean(axis=0)
        offsets = (border - middle) * _INTO_WALL
        wall = (middle + offsets).astype(np.float32)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(*self._frames[frame : frame + 2], wall, None, **_FLOW)  # type: ignore[call-overload]
        if found.mean() < 0.5:
            return np.nan
        linear = cv2.solve(offsets, moved.astype(float) - middle, flags=cv2.DECOMP_SVD)[1]
        across, along = np.clip(np.diag(linear), 1 / _MAX_STRETCH_A_FRAME, _MAX_STRETCH_A_FRAME)
        return float(across**2 * along)


def _freezes_between(frames: np.ndarray) -> np.ndarray:
    """For each new picture and the next. A change of frame rate also repeats every frame, or one now and then."""
    gaps = np.diff(frames)
    return gaps > _MAX_GAP * (np.median(gaps) if len(gaps) else 1)
