"""Clicks that constrain an ellipse, and how unsure a model is of one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from calipers.core.annotation import Clicks, Shape, honour_clicks, label_dice, mask_or_empty
from calipers.ellipses.result import EllipseResult
from calipers.images import Image
from calipers.runtime.frames import crops_around
from calipers.runtime.model import Model
from calipers.transforms.contour_clicks import POINT_COUNT, bend_contour, like_an_ellipse
from calipers.transforms.ellipse import Ellipse, fit_ellipse
from calipers.transforms.head_region import fit_label

# A task's search of one frame. What it finds, if anything, has an `ellipse` in the image's pixels.
Find = Callable[[Image, int, Model], Any]

# An inside click this many radii from the centre means another structure, not a wider one.
ELSEWHERE_RADII = 1.5
# An outside click this near the centre says nothing of the edge, and narrowing to it would leave a sliver.
MIDDLE_RADII = 0.6


def refine(image: Image, model: Model, result: EllipseResult, clicks: Clicks, find: Find) -> np.ndarray:
    inside, outside = clicks.inside[:, :2], clicks.outside[:, :2]
    ellipse = _starting_ellipse(image, model, result, clicks, find)
    if ellipse is None:
        return np.zeros(image.pixels.shape[1:], np.uint8)
    mask = bent_to_clicks(ellipse, inside, outside).mask(*image.pixels.shape[1:])
    return honour_clicks(mask.copy(), inside, outside, clicks.label)


def bent_to_clicks(ellipse: Ellipse, inside: np.ndarray, outside: np.ndarray) -> Ellipse:
    """The ellipse, moved to hold the `inside` (x, y) points and leave out the `outside` ones, as far as one can."""
    for _ in range(4):  # a large move bends the contour, and the ellipse refitted to it may fall short
        if (ellipse.relative_radii(inside) < 1).all() and (ellipse.relative_radii(outside) > 1).all():
            break
        ellipse = fit_ellipse(bend_contour(ellipse.points(POINT_COUNT), inside, outside, like_an_ellipse)) or ellipse
    return ellipse


def ellipse_by_handles(handles: np.ndarray) -> Ellipse:
    """The ellipse with these two pairs of ends of its axes. Unequal pixels may skew them."""
    first, second = handles[1::2] - handles[::2]
    return Ellipse.from_matrix(handles.mean(axis=0), np.column_stack([first, second]) / 2)


def _handles(image: Image, mask: np.ndarray) -> np.ndarray | None:
    if (fit := fit_label(mask)) is None:
        return None
    major, minor = fit.ellipse.scaled(image.pixel_shape).axes / image.pixel_shape
    return fit.ellipse.center + np.array([-major, major, -minor, minor])


ELLIPSE = Shape("ellipse", _handles, lambda image, handles: ellipse_by_handles(handles).mask(*image.pixels.shape[1:]))


def uncertainty(image: Image, model: Model, result: Any) -> float:
    """Roughly the share of Dice that is expected to be lost."""
    if result.ellipse is None:
        return 1.0
    if result.uncertainty is not None:
        return result.uncertainty
    mirrored = replace(image, pixels=np.ascontiguousarray(image.pixels[..., ::-1]))
    return 1 - label_dice(mask_or_empty(model.measure(mirrored), image)[..., ::-1], mask_or_empty(result, image))


def _starting_ellipse(image: Image, model: Model, result: EllipseResult, clicks: Clicks, find: Find) -> Ellipse | None:
    """The model's ellipse if the clicks are about it; otherwise what it finds around them, or a circle."""
    ellipse, inside = result.ellipse, clicks.inside[:, :2]
    if ellipse is None or (result.frame or 0) != clicks.frame:
        outline = find(image, clicks.frame, model) if len(inside) or ellipse else None
        ellipse = outline.ellipse if outline else None
    if not len(inside):
        denied = ellipse is not None and (ellipse.relative_radii(clicks.outside[:, :2]) < MIDDLE_RADII).any()
        return None if denied else ellipse
    if ellipse and ellipse.relative_radii(inside).min() < ELSEWHERE_RADII:
        return ellipse
    centre = inside.mean(axis=0)
    for crop, offset in crops_around(image, clicks.frame, centre):
        if outline := find(crop, 0, model):
            found = outline.ellipse.scaled(1.0, offset)
            if found.relative_radii(inside).min() < 1:
                return found
    radius = max(0.1 * min(image.pixels.shape[1:]), 1.2 * float(np.linalg.norm(inside - centre, axis=1).max()))
    return Ellipse(centre[0], centre[1], radius, radius, 0.0)
