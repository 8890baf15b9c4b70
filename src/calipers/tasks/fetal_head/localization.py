"""From a picture to the head's ellipse: the bundle's steps, a second look, the edge network and the checker."""

from typing import NamedTuple

from calipers.ellipses.finding import find_ellipse, on_input
from calipers.fetal.planes import PART, SURROUNDING_RADII, check_head, kind_beliefs
from calipers.images import Image
from calipers.runtime.frames import still_of
from calipers.runtime.model import Model
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.predictions import sigmoid
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Window

_OWN_CHECKER_RADII = 1.5
_CLEARED_RADII = 1.15
_ROOM_RADII = 1.5  # of the minor axis, between the head and an edge of the picture
_MIN_RIVAL_RADIUS = 0.35  # as a share of the first head's


class Candidate(NamedTuple):
    """What the networks found.

    Attributes:
        ellipse: In the input's pixels.
        head_probability: The checker's belief that the ellipse lies on a fetal head.
        covered_probability: Its belief that something, such as a menu, covers part of that head.
        second_head_probability: Its belief in another head in the same picture.
        misfit: How far the found edge strays from the ellipse, as a share of its radius.
        uncertainty: The edge's expected error, in the same unit; None for a bundle without an edge network.
    """

    ellipse: Ellipse
    head_probability: float
    covered_probability: float
    second_head_probability: float
    misfit: float
    uncertainty: float | None


def find_head(image: Image, frame: int, model: Model) -> Candidate | None:
    """The most head-like ellipse in one frame, if anything suggests one."""
    limits = model.settings.judge
    picture = model.prepare(still_of(image, frame))
    outline = find_ellipse(picture, model)
    if outline is None:
        return None
    belief, covered = check_head(picture, outline.ellipse, model.parts[PART])
    if limits.decline_below <= belief < limits.second_opinion_below:
        belief = _with_wider_view(belief, picture, outline.ellipse, model)
    if "checker" in model.bundle.pipeline.get("networks", {}):
        belief = min(belief, _own_belief(picture, outline.ellipse, model))
    rival = _rival(picture, outline.ellipse, model) if belief >= limits.decline_below else None
    second = check_head(picture, rival, model.parts[PART]).on_head if rival else 0.0
    return Candidate(on_input(outline.ellipse, picture), belief, covered, second, outline.misfit, outline.uncertainty)


def _with_wider_view(belief: float, picture: Raster, ellipse: Ellipse, model: Model) -> float:
    """The two views' odds multiply. A wider view that is not the whole picture can only lower the belief."""
    wide = kind_beliefs(picture, model.parts[PART], around=ellipse)["head"]
    if 2 * SURROUNDING_RADII * ellipse.radius < min(picture.values.shape[2:]):
        wide = min(wide, 0.5)
    return belief * wide / max(belief * wide + (1 - belief) * (1 - wide), 1e-9)


def _own_belief(picture: Raster, ellipse: Ellipse, model: Model) -> float:
    """A bundle of format 1 holds a checker of its own, which its user may have trained."""
    crop = picture.pyramids[0].window(Window.around(ellipse, _OWN_CHECKER_RADII, model.input_shape("checker")[1:]))
    return float(sigmoid(model.predict("checker", crop[None, None])[0].item()))


def _rival(picture: Raster, head: Ellipse, model: Model) -> Ellipse | None:
    """What the outline network finds once the head is blacked out, where there is room for another."""
    rows, columns = picture.values.shape[2:]
    outline = head.points(16)
    if max(*outline.min(axis=0), *(columns, rows) - outline.max(axis=0)) < _ROOM_RADII * head.semi_minor:
        return None
    cleared = Ellipse.from_matrix(head.center, _CLEARED_RADII * head.matrix).mask(rows, columns)
    rest = picture.with_values(picture.values * (1 - cleared))
    (fit,) = model.trace(model.infer(rest), rest, picture.affine)
    if fit is None or fit.ellipse.radius < _MIN_RIVAL_RADIUS * head.radius:
        return None
    return fit.ellipse if head.relative_radii(fit.ellipse.center[None])[0] > _CLEARED_RADII else None
