"""Reasons for a person to look at a femur that the networks found."""

from collections.abc import Iterator

import numpy as np

from calipers.tasks.fetal_femur.localization import Candidate
from calipers.tasks.fetal_femur.settings import Limits
from calipers.transforms.bone import length_of
from calipers.transforms.borders import meets_border, straight_edge_share
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.windows import Window

# In lengths of the bone: lines along it are followed from before each end to beyond it.
_BEFORE, _BEYOND, _BESIDE = 0.04, 0.07, np.linspace(-0.03, 0.03, 11)[:, None]
_AROUND_AN_END = 0.1
_MAX_LINES_AT_BORDER, _MAX_STRAIGHT_EDGE = 0.5, 0.55
# A view across an end, in lengths of the bone. Its columns lean, since a shadow follows the beam.
_VIEW_SHAPE, _ROW_STEP, _COLUMN_STEP = (21, 17), 0.02, 0.01
_STRIP_COLUMNS = 7
_LEANS = np.linspace(-0.8, 0.8, 9)
_BRIGHT_ROWS_PERCENTILE = 90
_MIN_LIGHT_BEYOND = 0.55


def doubts_about(picture: np.ndarray, femur: Candidate, limits: Limits) -> Iterator[str]:
    """Each failed check in words."""
    if any(_is_hidden(picture, ends, limits.min_margin) for ends in (femur.ends, femur.ends[::-1])):
        yield "the femur may be cut off: it ends at the picture's edge, or at something drawn over it"
    elif min(_light_beyond(picture, ends) for ends in (femur.ends, femur.ends[::-1])) < _MIN_LIGHT_BEYOND:
        yield "the femur ends at a shadow, which may hide part of it"
    if femur.goes_on:
        yield "more bone lies in line with the femur, and was not measured with it"
    if femur.uncertainty > limits.max_uncertainty:
        yield "an end of the femur is unclear"


def _is_hidden(picture: np.ndarray, ends: np.ndarray, min_margin: float) -> bool:
    """Whether the picture stops at the first end, so that the bone may go on unseen."""
    end, outwards = ends[0], ends[0] - ends[1]
    beyond = end + min_margin * outwards
    if (beyond < 0).any() or (beyond > np.array(picture.shape[::-1]) - 1).any():
        return True
    across = end + _BESIDE * [-outwards[1], outwards[0]]
    if meets_border(picture, across - _BEFORE * outwards, across + _BEYOND * outwards).mean() > _MAX_LINES_AT_BORDER:
        return True
    radius = _AROUND_AN_END * length_of(ends)
    return straight_edge_share(picture, Ellipse(end[0], end[1], radius, radius, 0)) > _MAX_STRAIGHT_EDGE


def _light_beyond(picture: np.ndarray, ends: np.ndarray) -> float:
    """What share of their brightness the echoes keep past the first end, at the depths where they keep the most.

    Past a true end only the bone stops, and the thigh goes on. A shadow dims every depth along one line.
    """
    outwards = ends[0] - ends[1]
    across, middle = np.array([-outwards[1], outwards[0]]), (np.array(_VIEW_SHAPE[::-1]) - 1) / 2
    steps = (np.column_stack([_COLUMN_STEP * outwards, _ROW_STEP * (across + lean * outwards)]) for lean in _LEANS)
    views = np.array([Window.through(step, _VIEW_SHAPE, middle, ends[0]).sample(picture) for step in steps]) + 1.0
    before, beyond = views[..., :_STRIP_COLUMNS].mean(axis=2), views[..., -_STRIP_COLUMNS:].mean(axis=2)
    return float(np.percentile(beyond / before, _BRIGHT_ROWS_PERCENTILE, axis=1).min())
