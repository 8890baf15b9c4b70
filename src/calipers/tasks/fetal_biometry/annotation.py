"""An exam's pictures for annotators. Clicks, markups and shapes are those of each structure's own task."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calipers.core.annotation import Annotation, Clicks, Markup
from calipers.images import Image
from calipers.runtime.model import Model
from calipers.tasks.fetal_biometry.measuring import kinds_in
from calipers.tasks.fetal_biometry.result import BiometryResult
from calipers.tasks.fetal_biometry.structures import LABELS, TASKS
from calipers.transforms.fetal_planes import HEAD_PLANES


def markups(image: Image, result: BiometryResult) -> Sequence[Markup]:
    return TASKS[result.kind].annotation.markups(image, result.as_routed())


def refine(image: Image, model: Model, result: BiometryResult, clicks: Clicks) -> np.ndarray:
    """A click inside a structure says that the picture shows that one, whatever the classifier said."""
    kind = next(kind for kind, value in LABELS.items() if value == clicks.label)
    if not len(clicks.inside) and result.kind in TASKS:
        kind = result.kind
    route = model.routes[kind]
    routed = result.routed if result.kind == kind else route.task.declined(image, "")
    return route.task.annotation.refine(image, route, routed, replace(clicks, label=1)) * np.uint8(LABELS[kind])


def uncertainty(image: Image, model: Model, result: BiometryResult) -> float:
    """The chance that the plane is wrong, which is all that this bundle learns from a label."""
    return 1 - (result.plane_probability or 0)


def dice(image: Image, predicted: np.ndarray, reference: np.ndarray) -> float:
    if not (kinds := kinds_in(reference)):
        return float(not predicted.any())
    masks = ((mask == LABELS[kinds[0]]).view(np.uint8) for mask in (predicted, reference))
    return TASKS[kinds[0]].annotation.dice(image, *masks)


ANNOTATION = Annotation(
    markups=markups,
    refine=refine,
    clicks_by_frame=True,
    uncertainty=uncertainty,
    dice=dice,
    shapes={name: shape for task in TASKS.values() for name, shape in task.annotation.shapes.items()},
    choices={"plane": HEAD_PLANES},
)
