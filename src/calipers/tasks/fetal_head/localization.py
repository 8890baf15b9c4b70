"""From a picture to the head's ellipse: the bundle's steps, a second look, the edge network and the checker."""

from typing import NamedTuple

from calipers.ellipses.finding import find_ellipse, on_input
from calipers.images import Image
from calipers.runtime.frames import still_of
from calipers.runtime.model import Model
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.predictions import sigmoid
from calipers.transforms.windows import Window

CHECKER_RADII = 1.5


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
    picture = model.prepare(still_of(image, frame))
    outline = find_ellipse(picture, model)
    if outline is None:
        return None
    crop = picture.pyramids[0].window(Window.around(outline.ellipse, CHECKER_RADII, model.input_shape("checker")[1:]))
    belief = float(sigmoid(model.predict("checker", crop[None, None])[0].item()))
    return Candidate(on_input(outline.ellipse, picture), belief, outline.misfit, outline.uncertainty)
