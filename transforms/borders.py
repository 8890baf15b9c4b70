"""Where the ultrasound stops short: at the fan's edge, a margin, a menu or the picture's frame."""

import cv2
import numpy as np

from calipers.transforms.ellipse import Ellipse

_MAX_SAMPLES = 160
_BLANK_SAMPLES = 7
_EDGE_SAMPLES = 2
# In grey levels: compression leaves a blank area nearly even.
_MAX_RIPPLE, _MIN_STEP = 3, 14
_SATURATED = 245
_BESIDE_PX = 2
_ROWS_PROBED = 64


def meets_border(picture: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Whether each line between (n, 2) (x, y) points of a uint8 picture steps from echoes onto an even grey.

    Echoes fade over several pixels, even into black fluid, so an abrupt step is something that the scanner drew.
    Beyond the frame is black.
    """
    count = int(np.clip(np.hypot(*(stops - starts).T).mean(), 2, _MAX_SAMPLES))
    shares = np.arange(count + _EDGE_SAMPLES + _BLANK_SAMPLES)[:, None] / count
    where = (starts[:, None] + shares * (stops - starts)[:, None]).astype(np.float32)
    levels = cv2.remap(picture, where, None, cv2.INTER_NEAREST)  # type: ignore[call-overload]
    ripple = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((1, _BLANK_SAMPLES), np.uint8), anchor=(0, 0))
    ahead = np.s_[:, _EDGE_SAMPLES : count + _EDGE_SAMPLES]
    steps = cv2.absdiff(levels[:, :count], levels[ahead])
    # A bright echo may be even too, where it is clipped to white, but it does not stay so to the line's end.
    is_echo = (levels[ahead] > _SATURATED) & (levels[:, -1:] <= _SATURATED)
    return ((steps >= _MIN_STEP) & (ripple[ahead] <= _MAX_RIPPLE) & ~is_echo).any(axis=1)


def straight_edge_share(picture: np.ndarray, region: Ellipse) -> float:
    """How far across a region its clearest sharp, upright or level edge runs, such as a menu's. Speckle gives 0.2."""
    reach = np.hypot(*region.matrix)
    left, top = np.maximum(region.center - reach, 0).astype(int)
    right, bottom = np.maximum(region.center + reach, 0).astype(int)
    box = picture[top:bottom, left:right]
    if min(box.shape) <= 4 * _BESIDE_PX:
        return 0.0
    inside = region.scaled(1.0, (-left, -top)).mask(*box.shape)
    return max(_upright_edge_share(box, inside), _upright_edge_share(box.T, inside.T))


def _upright_edge_share(box: np.ndarray, inside: np.ndarray) -> float:
    rows = np.linspace(0, len(box) - 1, _ROWS_PROBED).astype(int)
    levels = box[rows].astype(np.int16)
    steps = np.abs(levels[:, 1:] - levels[:, :-1])
    beside = np.maximum(steps[:, : -2 * _BESIDE_PX], steps[:, 2 * _BESIDE_PX :])
    is_sharp = steps[:, _BESIDE_PX:-_BESIDE_PX] > 2 * beside + _MAX_RIPPLE
    return float((is_sharp * inside[rows, _BESIDE_PX + 1 : -_BESIDE_PX]).mean(axis=0).max())
