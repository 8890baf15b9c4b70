"""Outline, measure and check a fetal head."""

from calipers.core.result import Result
from calipers.core.task import Pipeline
from calipers.fetal.planes import PART
from calipers.images import Image
from calipers.runtime.frames import Attempt, clearest, frames_to_try
from calipers.runtime.model import Model
from calipers.tasks.fetal_head.checks import doubts_about
from calipers.tasks.fetal_head.inferer import HeadInferer
from calipers.tasks.fetal_head.localization import Candidate, find_head
from calipers.tasks.fetal_head.measuring import measure_ellipse
from calipers.tasks.fetal_head.result import HeadResult
from calipers.tasks.fetal_head.settings import Limits, Settings
from calipers.transforms.head_monai import FitEllipsed


def run(image: Image, model: Model) -> Result:
    heads = {frame: head for frame in frames_to_try(image) if (head := find_head(image, frame, model))}
    if best := clearest(image, lambda frame: _attempt(image, frame, heads.get(frame), model.settings.judge)):
        return best
    belief = max((head.head_probability for head in heads.values()), default=None)
    return HeadResult(
        status="declined", reason="no fetal head found", calibration=image.calibration, head_probability=belief
    )


def _attempt(image: Image, frame: int, head: Candidate | None, limits: Limits) -> Attempt | None:
    if head is None or head.head_probability < limits.decline_below:
        return None
    beliefs = {"head_probability": head.head_probability, "uncertainty": head.uncertainty}
    result = measure_ellipse(image, head.ellipse, frame, **beliefs)
    return Attempt(result, list(doubts_about(image, result, head, limits)), head.uncertainty or head.misfit)


PIPELINE = Pipeline(run, Settings, HeadInferer, FitEllipsed, parts=(PART,))
