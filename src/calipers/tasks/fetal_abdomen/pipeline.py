"""Outline, measure and check a fetal abdomen."""

from functools import partial

from calipers.core.result import Result
from calipers.core.task import Pipeline
from calipers.ellipses.finding import Outline, find_ellipse, look_around, on_input
from calipers.fetal.planes import PART, clearest_of_kind
from calipers.images import Image, to_uint8
from calipers.runtime.frames import Attempt, still_of
from calipers.runtime.inferer import OutlineInferer
from calipers.runtime.model import Model
from calipers.tasks.fetal_abdomen.checks import doubts_about
from calipers.tasks.fetal_abdomen.measuring import doubts_about_shape, measure_ellipse
from calipers.tasks.fetal_abdomen.settings import Settings
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.head_monai import FitEllipsed
from calipers.transforms.raster import Raster

_FAR_RADII = 2.3


def run(image: Image, model: Model) -> Result:
    return clearest_of_kind("abdomen", image, model, partial(_attempt, image, model))


def find_abdomen(image: Image, frame: int, model: Model) -> Outline | None:
    """The most abdomen-like ellipse in one frame, in the image's pixels, whatever its plane."""
    picture = model.prepare(still_of(image, frame))
    outline = find_ellipse(picture, model)
    return outline and outline._replace(ellipse=on_input(outline.ellipse, picture))


def _attempt(image: Image, model: Model, frame: int, picture: Raster) -> Attempt | None:
    outline = find_ellipse(picture, model)
    if outline is None:
        return None
    growth = _growth_from_afar(outline.ellipse, picture, model)
    outline = outline._replace(ellipse=on_input(outline.ellipse, picture))
    result = measure_ellipse(image, outline.ellipse, frame, uncertainty=outline.uncertainty)
    doubts = [
        *doubts_about(to_uint8(image.pixels[frame]), outline, growth, model.settings.judge),
        *doubts_about_shape(image, result),
    ]
    return Attempt(result, doubts, outline.uncertainty or outline.misfit)


def _growth_from_afar(ellipse: Ellipse, picture: Raster, model: Model) -> float:
    """Seen from near, the spine's shadow can pass for the skin. From further away the trunk is taken whole."""
    far = look_around(ellipse, _FAR_RADII, picture, model)
    return far.ellipse.radius / ellipse.radius - 1 if far else 0.0


PIPELINE = Pipeline(run, Settings, OutlineInferer, FitEllipsed, parts=(PART,))
