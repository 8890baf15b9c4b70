"""Outline, measure and check a fetal abdomen."""

from collections.abc import Iterator

from calipers.core.result import Result
from calipers.core.task import Pipeline
from calipers.ellipses.checks import hidden_shares
from calipers.ellipses.finding import Outline, find_ellipse, on_input
from calipers.images import Image
from calipers.runtime.frames import Attempt, clearest, still_of
from calipers.runtime.inferer import OutlineInferer
from calipers.runtime.model import Model
from calipers.tasks.fetal_abdomen.measuring import doubts_about_shape, measure_ellipse
from calipers.tasks.fetal_abdomen.settings import Limits, Settings
from calipers.transforms.head_monai import FitEllipsed


def run(image: Image, model: Model) -> Result:
    best = clearest(image, lambda frame: _attempt(image, frame, model))
    return best or model.task.declined(image, "no fetal abdomen found")


def find_abdomen(image: Image, frame: int, model: Model) -> Outline | None:
    """The most abdomen-like ellipse in one frame, in the image's pixels, whatever its plane."""
    picture = model.prepare(still_of(image, frame))
    outline = find_ellipse(picture, model)
    return outline and outline._replace(ellipse=on_input(outline.ellipse, picture))


def _attempt(image: Image, frame: int, model: Model) -> Attempt | None:
    outline = find_abdomen(image, frame, model)
    if outline is None:
        return None
    result = measure_ellipse(image, outline.ellipse, frame, uncertainty=outline.uncertainty)
    doubts = [*_doubts_about(image, frame, outline, model.settings.judge), *doubts_about_shape(image, result)]
    return Attempt(result, doubts, outline.uncertainty or outline.misfit)


def _doubts_about(image: Image, frame: int, outline: Outline, limits: Limits) -> Iterator[str]:
    outside, blank = hidden_shares(image.pixels[frame], outline.ellipse)
    if outside > limits.max_outside_share or blank > limits.max_blank_share:
        yield f"the abdomen is cut off: {max(outside, blank):.0%} of its outline is outside the picture"
    if outline.misfit > limits.max_misfit:
        yield "an ellipse fits the abdomen badly"
    if (outline.uncertainty or 0) > limits.max_uncertainty:
        yield "the skin's edge is unclear"


PIPELINE = Pipeline(run, Settings, OutlineInferer, FitEllipsed)
