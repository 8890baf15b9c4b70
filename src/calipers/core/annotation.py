"""What a task adds for annotators: how clicks correct it, and what to show and offer them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from calipers.core.result import Result
from calipers.core.scores import dice_by_label
from calipers.images import Image

_DOT_RADIUS_PX = 2


@dataclass(frozen=True, eq=False)
class Clicks:
    """An annotator's clicks, as (n, 3) whole (column, row, slice) that lie in the image.

    Attributes:
        label: The mask value that they are inside or outside of.
        frame: The frame that they are all on, for a task whose clicks change one frame.
    """

    inside: np.ndarray
    outside: np.ndarray
    label: int
    frame: int = 0

    def on_frame(self, frame: int) -> Clicks:
        inside, outside = (points[points[:, 2] == frame] for points in (self.inside, self.outside))
        return Clicks(inside, outside, self.label, frame)


@dataclass(frozen=True, eq=False)
class Markup:
    """A captioned line (two points) or closed curve, as (n, 3) (column, row, slice)."""

    caption: str
    points: np.ndarray


class Shape(NamedTuple):
    """A structure that is drawn whole, by a few handles. A case has one, on one frame. Points are (x, y) in pixels.

    Attributes:
        kind: An "ellipse" has four handles, the ends of one axis and then of the other. "ends" has two.
        handles: Takes the image and a frame's mask of the structure. Returns its handles, or None if it has none.
        draw: Takes the image and handles. Returns a frame's mask of the structure.
    """

    kind: Literal["ellipse", "ends"]
    handles: Callable[[Image, np.ndarray], np.ndarray | None]
    draw: Callable[[Image, np.ndarray], np.ndarray]


class Curve(NamedTuple):
    """A clip's size on each frame, or None where it has no outline, and each beat's (ED frame, ES frame, EF)."""

    values: Sequence[float | None]
    unit: str
    beats: Sequence[tuple[int, int, float]]


def on_frame(points_xy: np.ndarray, frame: int | None) -> np.ndarray:
    """(n, 2) points of one frame as (column, row, frame). A still's frame may be None."""
    return np.insert(points_xy, 2, frame or 0, axis=1)


def mask_or_empty(result: Result, image: Image) -> np.ndarray:
    mask = result.mask
    return np.zeros(image.pixels.shape, np.uint8) if mask is None else mask


def label_dice(predicted: np.ndarray, reference: np.ndarray) -> float:
    """Dice averaged over the reference's labels, on the frames or slices that it labels."""
    by_label = dice_by_label(predicted, reference)
    return float(np.mean(list(by_label.values())) if by_label else not predicted.any())


def honour_clicks(mask: np.ndarray, inside: np.ndarray, outside: np.ndarray, label: int) -> np.ndarray:
    """The last resort: put a dot of `label` at each inside click that lacks it, and a hole at each outside one.

    Clicks are indices into `mask` with the column first. Of two clicks on one pixel, the outside one wins.
    """
    for radius in (_DOT_RADIUS_PX, 0):  # a dot may cover a close neighbour
        for points, wanted in ((inside, True), (outside, False)):
            for x, y, *frame in points:
                plane = mask[tuple(frame)]
                if (plane[y, x] == label) != wanted:
                    down, across = np.ogrid[: len(plane), : plane.shape[1]]
                    dot = (across - x) ** 2 + (down - y) ** 2 <= radius**2
                    plane[dot if wanted else dot & (plane == label)] = label if wanted else 0
    return mask


def _refine_by_dots(image: Image, model: Any, result: Result, clicks: Clicks) -> np.ndarray:
    return honour_clicks(mask_or_empty(result, image).copy(), clicks.inside, clicks.outside, clicks.label)


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """A task's part of the annotation loop. The second argument of `refine` and `uncertainty` is the `Model`.

    Attributes:
        markups: Where a measured result's figures were taken.
        refine: The model's result corrected by clicks, as label values: of the clicked frame with
            `clicks_by_frame`, and otherwise of the whole image, as the default gives it.
        uncertainty: How likely the model's result is to be wrong. Only the order of the values matters.
        dice: Scores a predicted mask against a person's, which may be sparse. It decides on new weights.
        shapes: By label name, those that are drawn as a `Shape`. The others are drawn as contours.
        curve: Of a measured result, or None for a still. The task's option `beats` takes a person's beats.
        choices: By the name of an option with `apply`, the values that a person may give it for one case.
        brush_mm: The brush's first diameter, for a structure that a brush sized by the picture would swamp.
        caution: What holds of every outline that a `Model` draws, even one that a click asks for.
    """

    markups: Callable[[Image, Any], Sequence[Markup]] = lambda image, result: ()
    refine: Callable[[Image, Any, Any, Clicks], np.ndarray] = _refine_by_dots
    clicks_by_frame: bool = False
    uncertainty: Callable[[Image, Any, Any], float] = lambda image, model, result: float(result.status != "ok")
    dice: Callable[[Image, np.ndarray, np.ndarray], float] = lambda image, *masks: label_dice(*masks)
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    curve: Callable[[Any], Curve | None] = lambda result: None
    choices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    brush_mm: float | None = None
    caution: Callable[[Any], str] = lambda model: ""
