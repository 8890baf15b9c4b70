"""The fetal head for annotators: clicks constrain the ellipse, and a drawn mask is measured by its own."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from calipers.core.annotation import Annotation, Clicks, Markup, honour_clicks, label_dice, mask_or_empty, on_frame
from calipers.images import Image, to_uint8
from calipers.runtime.model import Model
from calipers.tasks.fetal_head.localization import find_head
from calipers.tasks.fetal_head.result import HeadResult
from calipers.transforms.contour_clicks import POINT_COUNT, bend_contour, like_an_ellipse
from calipers.transforms.ellipse import Ellipse, fit_ellipse

# An inside click this many radii from the centre means another head, not a wider one.
_ELSEWHERE_RADII = 1.5
_SEARCH_SHARES = (1.0, 0.5)


def markups(image: Image, result: HeadResult) -> list[Markup]:
    assert result.ellipse is not None
    shapes = {result.headline(): result.ellipse.points(24)}
    for (name, ends), length_mm in zip(result.diameters_px().items(), (result.ofd_mm, result.bpd_mm), strict=True):
        shapes[f"{name} {length_mm:.1f} mm" if length_mm else f"{name} {np.linalg.norm(ends[1] - ends[0]):.1f} px"] = (
            ends
        )
    return [Markup(caption, on_frame(points, result.frame)) for caption, points in shapes.items()]


def refine(image: Image, model: Model, result: HeadResult, clicks: Clicks) -> np.ndarray:
    inside, outside = clicks.inside[:, :2], clicks.outside[:, :2]
    ellipse = _starting_ellipse(image, model, result, clicks)
    if ellipse is None:
        return np.zeros(image.pixels.shape[1:], np.uint8)
    for _ in range(4):  # a large move bends the contour, and the ellipse refitted to it may fall short
        if (ellipse.relative_radii(inside) < 1).all() and (ellipse.relative_radii(outside) > 1).all():
            break
        ellipse = fit_ellipse(bend_contour(ellipse.points(POINT_COUNT), inside, outside, like_an_ellipse)) or ellipse
    return honour_clicks(ellipse.mask(*image.pixels.shape[1:]).copy(), inside, outside, clicks.label)


def uncertainty(image: Image, model: Model, result: HeadResult) -> float:
    """Roughly the share of Dice that is expected to be lost."""
    if result.ellipse is None:
        return 1.0
    if result.uncertainty is not None:
        return result.uncertainty
    mirrored = replace(image, pixels=np.ascontiguousarray(image.pixels[..., ::-1]))
    return 1 - label_dice(mask_or_empty(model.measure(mirrored), image)[..., ::-1], mask_or_empty(result, image))


def _starting_ellipse(image: Image, model: Model, result: HeadResult, clicks: Clicks) -> Ellipse | None:
    """The model's ellipse if the clicks are about it; otherwise what it finds around them, or a circle."""
    ellipse, inside = result.ellipse, clicks.inside[:, :2]
    if ellipse is None or (result.frame or 0) != clicks.frame:
        head = find_head(image, clicks.frame, model) if len(inside) or ellipse else None
        ellipse = head.ellipse if head else None
    if not len(inside):
        denied = ellipse is not None and (ellipse.relative_radii(clicks.outside[:, :2]) < 0.25).any()
        return None if denied else ellipse
    if ellipse and ellipse.relative_radii(inside).min() < _ELSEWHERE_RADII:
        return ellipse
    centre = inside.mean(axis=0)
    for share in _SEARCH_SHARES:
        side = max(round(min(image.pixels.shape[1:]) * share), 16)
        window = cv2.getRectSubPix(to_uint8(image.pixels[clicks.frame]), (side, side), tuple(centre.tolist()))
        if head := find_head(replace(image, pixels=window[None]), 0, model):
            found = head.ellipse.scaled(1.0, centre - (side - 1) / 2)
            if found.relative_radii(inside).min() < 1:
                return found
    radius = max(0.1 * min(image.pixels.shape[1:]), 1.2 * float(np.linalg.norm(inside - centre, axis=1).max()))
    return Ellipse(centre[0], centre[1], radius, radius, 0.0)


ANNOTATION = Annotation(
    markups=markups,
    refine=refine,
    clicks_by_frame=True,
    uncertainty=uncertainty,
)
