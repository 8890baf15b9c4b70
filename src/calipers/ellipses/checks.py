"""How much of an ellipse can be seen."""

import numpy as np

from calipers.transforms.ellipse import Ellipse, unit_circle

_DIRECTIONS = unit_circle(120)
# Just inside the edge and outwards: where all of these have one grey level, there is no picture.
_PROBE_RADII = np.array([1.0, 0.97, 0.94, 1.03, 1.06, 1.1])[:, None, None]


def hidden_shares(picture: np.ndarray, ellipse: Ellipse) -> tuple[float, float]:
    """The share of the outline beyond the frame, and the share beyond it or on a blank margin."""
    points = np.rint(ellipse.center + _PROBE_RADII * (_DIRECTIONS @ ellipse.matrix)).astype(int)
    clipped = np.clip(points, 0, np.array(picture.shape[::-1]) - 1)
    outside = (clipped[0] != points[0]).any(axis=1)
    levels = picture[clipped[..., 1], clipped[..., 0]]
    return float(outside.mean()), float((outside | (levels == levels[0]).all(axis=0)).mean())
