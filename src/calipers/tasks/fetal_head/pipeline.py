"""Outline, measure and check a fetal head."""

import numpy as np

from calipers.core.result import Result
from calipers.core.task import Pipeline
from calipers.images import Image
from calipers.runtime.model import Model
from calipers.tasks.fetal_head.checks import doubts_about
from calipers.tasks.fetal_head.inferer import HeadInferer
from calipers.tasks.fetal_head.localization import find_head
from calipers.tasks.fetal_head.measuring import measure_ellipse
from calipers.tasks.fetal_head.settings import Settings
from calipers.transforms.head_monai import FitEllipsed

MAX_FRAMES_TRIED = 32
_MIN_SIDE_PX = 16


def run(image: Image, model: Model) -> Result:
    """Of a clip, the clearest frame is measured, and a person must confirm that it shows the right plane."""
    limits = model.settings.judge
    ranked = []
    for frame in _frames_to_try(image):
        head = find_head(image, frame, model)
        if head is None or head.head_probability < limits.decline_below:
            continue
        beliefs = {"head_probability": head.head_probability, "uncertainty": head.uncertainty}
        result = measure_ellipse(image, head.ellipse, frame, **beliefs)
        doubts = list(doubts_about(image, result, head, limits))
        ranked.append(((len(doubts), head.uncertainty or head.misfit), result.doubted(*doubts)))
    if not ranked:
        return model.task.declined(image, "no fetal head found")
    _, best = min(ranked, key=lambda entry: entry[0])
    if len(image.pixels) == 1:
        return best
    return best.doubted(f"frame {best.frame} of this clip is the clearest; check that it shows the standard plane")


def _frames_to_try(image: Image) -> list[int]:
    count, *sides_px = image.pixels.shape
    if min(sides_px) < _MIN_SIDE_PX:
        return []
    if count <= MAX_FRAMES_TRIED:
        return list(range(count))
    return np.linspace(0, count - 1, MAX_FRAMES_TRIED).round().astype(int).tolist()


PIPELINE = Pipeline(run, Settings, HeadInferer, FitEllipsed)
