"""Outline, measure and check a fetal head."""

from calipers.core.result import Result
from calipers.core.task import Pipeline
from calipers.images import Image
from calipers.runtime.frames import Attempt, clearest
from calipers.runtime.model import Model
from calipers.tasks.fetal_head.checks import doubts_about
from calipers.tasks.fetal_head.inferer import HeadInferer
from calipers.tasks.fetal_head.localization import find_head
from calipers.tasks.fetal_head.measuring import measure_ellipse
from calipers.tasks.fetal_head.settings import Settings
from calipers.transforms.head_monai import FitEllipsed


def run(image: Image, model: Model) -> Result:
    best = clearest(image, lambda frame: _attempt(image, frame, model))
    return best or model.task.declined(image, "no fetal head found")


def _attempt(image: Image, frame: int, model: Model) -> Attempt | None:
    limits = model.settings.judge
    head = find_head(image, frame, model)
    if head is None or head.head_probability < limits.decline_below:
        return None
    beliefs = {"head_probability": head.head_probability, "uncertainty": head.uncertainty}
    result = measure_ellipse(image, head.ellipse, frame, **beliefs)
    return Attempt(result, list(doubts_about(image, result, head, limits)), head.uncertainty or head.misfit)


PIPELINE = Pipeline(run, Settings, HeadInferer, FitEllipsed)
