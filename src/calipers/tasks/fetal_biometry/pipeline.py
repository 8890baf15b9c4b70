"""Name a picture's plane, and hand it to the model that measures that."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2

from calipers.core.task import Pipeline
from calipers.fetal.planes import head_plane_beliefs, sharing_looks
from calipers.images import Image
from calipers.runtime.frames import frames_to_try, still_of
from calipers.runtime.model import Model
from calipers.tasks.fetal_biometry.inferer import PlaneInferer
from calipers.tasks.fetal_biometry.result import BiometryResult
from calipers.tasks.fetal_biometry.settings import Settings
from calipers.tasks.fetal_biometry.structures import TASKS
from calipers.transforms.fetal_planes_monai import NamePlaned
from calipers.transforms.raster import Raster

Beliefs = Mapping[str, float]

_NONE_OF_THEM = "this is not a fetal head, abdomen or femur"


@sharing_looks()
def run(image: Image, model: Model) -> BiometryResult:
    """A clip is of the structure that most of its frames show, and that structure's model chooses the frame."""
    limits = model.settings.judge
    pictures = {frame: model.prepare(still_of(image, frame)) for frame in frames_to_try(image)}
    frames = [model.trace(model.infer(picture), picture, None)[0] for picture in pictures.values()]
    kind, belief = _commonest(frames)
    head_belief = max((beliefs["head"] for beliefs in frames), default=0.0)
    if kind == "head" or head_belief > limits.try_head_above:
        head = model.routes["head"].measure(image)
        if head.status == "ok" or (head.measured and kind == "head"):
            return _as_head(
                head, pictures.get(frame := head.frame or 0) or model.prepare(still_of(image, frame)), model
            )
        if kind == "head":
            kind, belief = "other", 1 - (head.head_probability or 0)
    if kind == "other":
        return BiometryResult(
            status="declined", reason=_NONE_OF_THEM, calibration=image.calibration, plane=kind, plane_probability=belief
        )
    return BiometryResult.of(model.routes[kind].measure(image), kind, belief)


def _commonest(frames: Sequence[Beliefs]) -> tuple[str, float]:
    """The structure that the most frames show, or else "other", and the highest belief in it."""
    names = [max(beliefs, key=beliefs.__getitem__) for beliefs in frames]
    kind = max((name for name in names if name != "other"), key=names.count, default="other")
    return kind, max((beliefs[kind] for beliefs in frames), default=1.0)


def _as_head(head: Any, picture: Raster, model: Model) -> BiometryResult:
    ellipse = head.ellipse.transformed(cv2.invertAffineTransform(picture.window_on(picture.input_affine).matrix))
    beliefs = head_plane_beliefs(picture, ellipse, model.networks)
    plane = max(beliefs, key=beliefs.__getitem__)
    return BiometryResult.of(head, plane, beliefs[plane])


PIPELINE = Pipeline(run, Settings, PlaneInferer, NamePlaned, routes=TASKS)
