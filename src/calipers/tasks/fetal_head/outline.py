"""From a picture to the head's ellipse, through a bundle's networks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from calipers.images import Image, to_uint8
from calipers.runtime.model import Model
from calipers.transforms.ellipse import Ellipse, fit_ellipse, unit_circle
from calipers.transforms.head_region import Fit, fit_region
from calipers.transforms.skull_line import agreed_line, clean_boundary, fit_line
from calipers.transforms.windows import Pyramid, Window

CHECKER_RADII = 1.5
_ZOOM_RADII = 1.75
_MAX_STRETCH = 8.0


@dataclass(frozen=True, eq=False)
class Outline:
    """What the networks found.

    Attributes:
        ellipse: In the input's pixels.
        head_probability: The checker's belief that the ellipse lies on a fetal head.
        misfit: How far the found edge strays from the ellipse, as a share of its radius.
        edge_errors: The expected error of the edge at each of `ellipse.points(len(edge_errors))`, in the
            same unit; None for a bundle without an edge network.
    """

    ellipse: Ellipse
    head_probability: float
    misfit: float
    edge_errors: np.ndarray | None


def find_outline(image: Image, frame: int, model: Model) -> Outline | None:
    """The most head-like ellipse in one frame, if anything suggests one."""
    picture, to_input = square_pixels(image, frame)
    pyramid = Pyramid(picture)
    fit = _locate(pyramid, model)
    if fit is None:
        return None
    edge_errors = None
    if "edge" in model.steps:
        fit, edge_errors = _follow_edge(pyramid, fit, model)
    crop = pyramid.window(Window.around(fit.ellipse, CHECKER_RADII, *model.input_shape("checker")[1:]))
    logit = model.predict("checker", crop[None, None])[0].item()
    ellipse = (
        fit.ellipse if picture.shape == image.pixels.shape[1:] else fit.ellipse.scaled(to_input, to_input / 2 - 0.5)
    )
    return Outline(ellipse, float(0.5 + 0.5 * np.tanh(logit / 2)), fit.misfit, edge_errors)


def square_pixels(image: Image, frame: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A frame as uint8, stretched so that the anatomy has its true shape, and its pixel's size in the input's."""
    picture = to_uint8(image.pixels[frame])
    spacing = image.pixel_shape
    size = np.array(picture.shape[::-1])
    stretched = np.rint(size * np.minimum(np.divide(spacing, min(spacing)), _MAX_STRETCH)).astype(int)
    if (stretched != size).any():
        picture = cv2.resize(picture, tuple(stretched.tolist()), interpolation=cv2.INTER_LINEAR)
    return picture, size / stretched


def _locate(pyramid: Pyramid, model: Model) -> Fit | None:
    shape = model.input_shape("outline")[1:]
    window = Window.whole(pyramid.shape, *shape)
    fit = _fit_in(window, pyramid, model)
    # A head that is small on the screen gets the resolution that it would have had alone.
    if fit and 2 * fit.ellipse.radius < model.steps["outline"]["zoom_below"] * window.rows * window.step_px:
        return _fit_in(Window.around(fit.ellipse, _ZOOM_RADII, *shape), pyramid, model) or fit
    return fit


def _fit_in(window: Window, pyramid: Pyramid, model: Model) -> Fit | None:
    step = model.steps["outline"]
    output = model.predict("outline", pyramid.window(window)[None, None])[0][0]
    fit = METHODS[step["method"]](output, step)
    if fit is None or not 1 < fit.ellipse.semi_minor <= fit.ellipse.semi_major < max(window.rows, window.columns):
        return None
    return Fit(fit.ellipse.scaled(window.step_px, window.origin), fit.misfit)


def _fit_skull_line(output: np.ndarray, step: Mapping[str, Any]) -> Fit | None:
    line = output[1] > output[0]
    if len(output) > 2:
        line = agreed_line(line, output[2:])
    return fit_line(clean_boundary(line, **step["dbscan"]) if step["dbscan"] else line)


METHODS = {"region": lambda output, step: fit_region(output[0], step.get("trim_above")), "skull_line": _fit_skull_line}


def _follow_edge(pyramid: Pyramid, rough: Fit, model: Model) -> tuple[Fit, np.ndarray]:
    """Look along the ellipse and move it to the edge; and again from there if it moved far."""
    ellipse, misfit = rough
    step = model.steps["edge"]
    for number in range(1, step["max_passes"] + 1):
        strip = pyramid.strip(ellipse, *model.input_shape("edge")[1:])
        # Alternate passes run the other way round, so that they do not repeat one error.
        turn = 1 if number % 2 else -1
        output = model.predict("edge", strip[None, None, turn * np.arange(len(strip))])[0][0]
        offsets, log_errors = output[:, turn * np.arange(output.shape[1])]
        points = ellipse.center + (unit_circle(len(offsets)) * (1 + offsets[:, None])) @ ellipse.matrix
        ellipse = fit_ellipse(points) or ellipse
        if np.abs(offsets).mean() < step["settled_within"]:
            break
    return Fit(ellipse, max(misfit, ellipse.misfit(points))), np.exp(log_errors)
