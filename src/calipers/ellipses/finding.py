"""From a picture to an ellipse: the bundle's steps, a second look at a small one, and the edge network."""

from typing import NamedTuple

import numpy as np

from calipers.runtime.model import Model
from calipers.transforms.ellipse import Ellipse, fit_ellipse, unit_circle
from calipers.transforms.head_region import Fit
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Pyramid, Window

_ZOOM_RADII = 1.75


class Zoom(NamedTuple):
    """An ellipse whose diameter is below this share of the network's view is outlined again from nearer."""

    zoom_below: float


class EdgePasses(NamedTuple):
    """The edge network looks again until it moves the ellipse by less than `settled_within` of its radius."""

    max_passes: int
    settled_within: float


class Outline(NamedTuple):
    """What the networks found.

    Attributes:
        ellipse: In the prepared picture's pixels.
        misfit: How far the found edge strays from the ellipse, as a share of its radius.
        uncertainty: The edge's expected error, in the same unit; None for a bundle without an edge network.
    """

    ellipse: Ellipse
    misfit: float
    uncertainty: float | None


def find_ellipse(picture: Raster, model: Model) -> Outline | None:
    """The ellipse in a prepared still, if any. The model's settings have `outline`, a `Zoom`, and `edge`."""
    fit = _locate(picture, model)
    if fit is None:
        return None
    (pyramid,) = picture.pyramids
    return _follow_edge(pyramid, fit, model) if model.settings.edge else Outline(*fit, None)


def on_input(ellipse: Ellipse, picture: Raster) -> Ellipse:
    """An ellipse on a prepared picture, in the pixels of the image that the picture came from."""
    return ellipse.transformed(picture.window_on(picture.input_affine).matrix)


def look_around(ellipse: Ellipse, radii: float, picture: Raster, model: Model) -> Fit | None:
    """What the outline network finds in a view that reaches `radii` of an ellipse's radius above and below it."""
    window = Window.around(ellipse, radii, model.inferer.whole(picture).shape)
    return model.trace(model.infer(picture, window=window), picture, picture.affine)[0]


def _locate(picture: Raster, model: Model) -> Fit | None:
    prediction = model.infer(picture)
    (fit,) = model.trace(prediction, picture, picture.affine)
    view_height_px = prediction.values.shape[2] * prediction.pixel_size[1] / picture.pixel_size[1]
    if fit is None or 2 * fit.ellipse.radius >= model.settings.outline.zoom_below * view_height_px:
        return fit
    # One that is small on the screen gets the resolution that it would have had alone.
    return look_around(fit.ellipse, _ZOOM_RADII, picture, model) or fit


def _follow_edge(pyramid: Pyramid, rough: Fit, model: Model) -> Outline:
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
    return Outline(ellipse, max(misfit, ellipse.misfit(points)), float(np.exp(log_errors).mean()))
