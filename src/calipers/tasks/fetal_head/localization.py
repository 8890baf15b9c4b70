"""From a picture to the head's ellipse: the bundle's steps, a second look, the edge network and the checker."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calipers.images import Image
from calipers.runtime.model import Model
from calipers.transforms.ellipse import Ellipse, fit_ellipse, unit_circle
from calipers.transforms.head_region import Fit
from calipers.transforms.predictions import sigmoid
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Pyramid, Window

CHECKER_RADII = 1.5
_ZOOM_RADII = 1.75


class Candidate(NamedTuple):
    """What the networks found.

    Attributes:
        ellipse: In the input's pixels.
        head_probability: The checker's belief that the ellipse lies on a fetal head.
        misfit: How far the found edge strays from the ellipse, as a share of its radius.
        uncertainty: The edge's expected error, in the same unit; None for a bundle without an edge network.
    """

    ellipse: Ellipse
    head_probability: float
    misfit: float
    uncertainty: float | None


def find_head(image: Image, frame: int, model: Model) -> Candidate | None:
    """The most head-like ellipse in one frame, if anything suggests one."""
    still = image if len(image.pixels) == 1 else replace(image, pixels=image.pixels[frame : frame + 1])
    picture = model.prepare(still)
    fit = _locate(picture, model)
    if fit is None:
        return None
    (pyramid,) = picture.pyramids
    uncertainty = None
    if model.settings.edge:
        fit, uncertainty = _follow_edge(pyramid, fit, model)
    crop = pyramid.window(Window.around(fit.ellipse, CHECKER_RADII, model.input_shape("checker")[1:]))
    belief = float(sigmoid(model.predict("checker", crop[None, None])[0].item()))
    ellipse = fit.ellipse.transformed(picture.window_on(picture.input_affine).matrix)
    return Candidate(ellipse, belief, fit.misfit, uncertainty)


def _locate(picture: Raster, model: Model) -> Fit | None:
    prediction = model.infer(picture)
    (fit,) = model.trace(prediction, picture, picture.affine)
    shape = prediction.values.shape[2:]
    view_height_px = shape[0] * prediction.pixel_size[1] / picture.pixel_size[1]
    if fit is None or 2 * fit.ellipse.radius >= model.settings.outline.zoom_below * view_height_px:
        return fit
    # A head that is small on the screen gets the resolution that it would have had alone.
    nearer = model.infer(picture, window=Window.around(fit.ellipse, _ZOOM_RADII, shape))
    return model.trace(nearer, picture, picture.affine)[0] or fit


def _follow_edge(pyramid: Pyramid, rough: Fit, model: Model) -> tuple[Fit, float]:
    """Look along the ellipse and move it to the edge; and again from there if it moved far."""
    ellipse, misfit = rough
    for number in range(model.settings.edge.max_passes):
        strip = pyramid.strip(ellipse, *model.input_shape("edge")[1:])
        # Alternate passes run the other way round, so that they do not repeat one error.
        turn = -1 if number % 2 else 1
        output = model.predict("edge", strip[None, None, turn * np.arange(len(strip))])[0][0]
        offsets, log_errors = output[:, turn * np.arange(output.shape[1])]
        points = ellipse.center + (unit_circle(len(offsets)) * (1 + offsets[:, None])) @ ellipse.matrix
        ellipse = fit_ellipse(points) or ellipse
        if np.abs(offsets).mean() < model.settings.edge.settled_within:
            break
    return Fit(ellipse, max(misfit, ellipse.misfit(points))), float(np.exp(log_errors).mean())
