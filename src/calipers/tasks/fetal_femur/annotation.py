"""The fetal femur for annotators: a click moves the nearer end, and a drawn mask is measured by its own ends."""

from __future__ import annotations

import numpy as np

from calipers.core.annotation import Annotation, Clicks, Markup, Shape, honour_clicks, label_dice, on_frame
from calipers.images import Image
from calipers.runtime.frames import crops_around
from calipers.runtime.model import Model
from calipers.tasks.fetal_femur.localization import find_femur
from calipers.tasks.fetal_femur.result import FemurResult
from calipers.transforms.bone import bar_mask, ends_of_label, length_of

# In lengths of the bone: a click further beside it or beyond an end than this is about something else.
_BESIDE, _BEYOND = 0.12, 1.0
_MIDDLE = 0.2  # an outside click this near the middle says that this is not the femur
_PAST_THE_CLICK_PX = 1.0
_GUESSED_LENGTH = 0.2  # of the picture's shorter side, where there is nothing but one click to go by
_COMPARED_HALF_WIDTH = 0.08


def markups(image: Image, result: FemurResult) -> list[Markup]:
    assert result.ends_px is not None
    return [Markup(result.headline(), on_frame(result.ends_px, result.frame))]


def refine(image: Image, model: Model, result: FemurResult, clicks: Clicks) -> np.ndarray:
    inside, outside = clicks.inside[:, :2], clicks.outside[:, :2]
    ends = _starting_ends(image, model, result, clicks)
    if ends is None:
        return np.zeros(image.pixels.shape[1:], np.uint8)
    mask = bar_mask(moved_to_clicks(ends, inside, outside), *image.pixels.shape[1:])
    return honour_clicks(mask, inside, outside, clicks.label)


def moved_to_clicks(ends: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """An `inside` (x, y) beyond an end becomes that end. An `outside` one on the bone cuts it short there."""
    ends = ends.copy()
    for click in inside:
        along, _ = _place(ends, click)
        if abs(along) >= 0.5:
            end = int(along > 0)
            ends[end] = _towards(click, ends[1 - end], -_PAST_THE_CLICK_PX)
    for click in outside:
        along, beside = _place(ends, click)
        if abs(along) < 0.5 and abs(beside) < _BESIDE:
            held = [_place(ends, point)[0] for point in inside]
            # The shorter part goes, unless it holds an inside click.
            for end in (int(along > 0), int(along <= 0)):
                if all((place < along) == end for place in held):
                    on_bone = ends.mean(axis=0) + along * (ends[1] - ends[0])
                    ends[end] = _towards(on_bone, ends[1 - end], _PAST_THE_CLICK_PX)
                    break
    return ends


def _place(ends: np.ndarray, point: np.ndarray) -> tuple[float, float]:
    """Along the bone and beside it, from its middle, in its lengths."""
    place = complex(*(point - ends.mean(axis=0))) / (complex(*(ends[1] - ends[0])) or 1)
    return place.real, place.imag


def _towards(point: np.ndarray, goal: np.ndarray, distance_px: float) -> np.ndarray:
    return point + (goal - point) * distance_px / max(length_of(np.array([point, goal])), 1.0)


def _is_about(ends: np.ndarray, points: np.ndarray, reach: float) -> bool:
    places = (_place(ends, point) for point in points)
    return any(abs(along) < reach and abs(beside) < _BESIDE for along, beside in places)


def _starting_ends(image: Image, model: Model, result: FemurResult, clicks: Clicks) -> np.ndarray | None:
    """The model's femur if the clicks are about it; otherwise what it finds around them, or the clicks themselves."""
    ends, inside = result.ends_px, clicks.inside[:, :2]
    if ends is None or (result.frame or 0) != clicks.frame:
        femur = find_femur(image, clicks.frame, model) if len(inside) or ends is not None else None
        ends = femur.ends if femur else None
    if not len(inside):
        return None if ends is None or _is_about(ends, clicks.outside[:, :2], _MIDDLE) else ends
    if ends is not None and _is_about(ends, inside, 0.5 + _BEYOND):
        return ends
    for crop, offset in crops_around(image, clicks.frame, inside.mean(axis=0)):
        if (femur := find_femur(crop, 0, model)) and _is_about(femur.ends + offset, inside, 0.5):
            return femur.ends + offset
    apart = np.linalg.norm(inside[:, None] - inside, axis=2)
    if apart.any():
        return inside[list(np.unravel_index(apart.argmax(), apart.shape))].astype(float)
    return inside[0] + np.array([[-0.5, 0], [0.5, 0]]) * _GUESSED_LENGTH * min(image.pixels.shape[1:])


def bar_dice(image: Image, predicted: np.ndarray, reference: np.ndarray) -> float:
    """The Dice of wide bars between each mask's ends, so that the width of a person's brush does not count."""
    bars = np.zeros((2, *reference.shape), np.uint8)
    for bar, mask in zip(bars, (predicted, reference), strict=True):
        for frame in np.flatnonzero(mask.any(axis=(1, 2))):
            if (ends := ends_of_label(mask[frame])) is not None:
                bar[frame] = bar_mask(ends, mask.shape[1], mask.shape[2], _COMPARED_HALF_WIDTH)
    return label_dice(*bars)


_ENDS = Shape(
    "ends", lambda image, mask: ends_of_label(mask), lambda image, ends: bar_mask(ends, *image.pixels.shape[1:])
)

ANNOTATION = Annotation(
    markups=markups,
    refine=refine,
    clicks_by_frame=True,
    uncertainty=lambda image, model, result: 1.0 if result.uncertainty is None else min(result.uncertainty, 1.0),
    dice=bar_dice,
    shapes={"femur": _ENDS},
)
