"""What the plane classifier says of a picture, or of an ellipse in it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from calipers.core.result import Result
from calipers.images import Image
from calipers.runtime.frames import Attempt, clearest, still_of
from calipers.runtime.model import Model
from calipers.runtime.networks import Predict
from calipers.runtime.parts import Networks
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.fetal_planes import (
    CHECK_LOGITS,
    HEAD_PLANE_LOGITS,
    HEAD_PLANES,
    KIND_LOGITS,
    head_view,
    kind_probabilities,
)
from calipers.transforms.predictions import sigmoid, softmax
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Pyramid, Window

PART = "planes"  # its role in `pipeline#parts`
NETWORK = "classifier"
_SURE, _NEARER = 0.93, 0.75
_SURE_OF_HEAD_PLANE = 0.85
SURROUNDING_RADII = 2.2
_seen: ContextVar[dict[tuple[Predict, bytes], np.ndarray]] = ContextVar("seen")


class HeadCheck(NamedTuple):
    """The beliefs that an ellipse lies on a fetal head, and that something covers part of that head."""

    on_head: float
    covered: float


@contextmanager
def sharing_looks() -> Iterator[None]:
    """Within the block, a view is classified once, though both a router and its route ask."""
    token = _seen.set({})
    try:
        yield
    finally:
        _seen.reset(token)


def kind_logits(pyramid: Pyramid, window: Window, predict: Predict) -> np.ndarray:
    """Of the `KINDS`. Unless one look at the window is sure, they are averaged with a nearer, mirrored one."""

    def look(at: Window) -> np.ndarray:
        view, seen = pyramid.window(at), _seen.get({})
        if (key := (predict, view.tobytes())) not in seen:
            seen[key] = predict(NETWORK, view[None, None])[0][0, KIND_LOGITS]
        return seen[key]

    logits = look(window)
    if max(kind_probabilities(logits).values()) > _SURE:
        return logits
    middle = (np.array(window.shape[::-1]) - 1) / 2
    nearer = Window.through(_NEARER * window.matrix[:, :2], window.shape, middle, window.to_frame(middle))
    return (logits + look(nearer.mirrored())) / 2


def kind_beliefs(picture: Raster, classifier: Networks, around: Ellipse | None = None) -> dict[str, float]:
    """The probabilities that a prepared still shows a "head", an "abdomen", a "femur" or some "other" thing.

    If the ellipse `around` is small on the screen, only its surroundings are looked at.

    Example:
        >>> kind_beliefs(model.prepare(image), model.parts["planes"])["abdomen"]
    """
    shape = classifier.input_shape(NETWORK)[1:]
    window = Window.whole(picture.values.shape[2:], shape)
    if around:
        window = min(window, Window.around(around, SURROUNDING_RADII, shape), key=lambda each: each.matrix[0, 0])
    return kind_probabilities(kind_logits(picture.pyramids[0], window, classifier.predict))


def clearest_of_kind(kind: str, image: Image, model: Model, attempt: Callable[[int, Raster], Attempt | None]) -> Result:
    """`clearest`, among the frames that the classifier believes to show an "abdomen" or a "femur".

    `attempt` takes a frame's number and its prepared still. The model's `judge` has `decline_below` and
    `review_below`, and its result has KIND_probability.
    """
    limits, beliefs = model.settings.judge, []

    def checked(frame: int) -> Attempt | None:
        picture = model.prepare(still_of(image, frame))
        beliefs.append(belief := kind_beliefs(picture, model.parts[PART])[kind])
        if belief < limits.decline_below or (found := attempt(frame, picture)) is None:
            return None
        unsure = [f"this may not be a fetal {kind}"] if belief < limits.review_below else []
        return Attempt(_believed(found.result, kind, belief), [*unsure, *found.doubts], found.error)

    best = clearest(image, checked)
    return best or _believed(model.task.declined(image, f"no fetal {kind} found"), kind, max(beliefs, default=None))


def _believed(result: Any, kind: str, belief: float | None) -> Result:
    return replace(result, **{f"{kind}_probability": belief})


def check_head(picture: Raster, ellipse: Ellipse, classifier: Networks) -> HeadCheck:
    """`ellipse` is in the prepared still's pixels."""
    checks = classifier.predict(NETWORK, _view_of(picture, ellipse, classifier)[None, None])[0][0, CHECK_LOGITS]
    return HeadCheck(*sigmoid(checks).tolist())


def head_plane_beliefs(picture: Raster, ellipse: Ellipse, classifier: Networks) -> dict[str, float]:
    """The probability of each of the `HEAD_PLANES`, from the head as it lies and, if unsure, turned half round."""
    view = _view_of(picture, ellipse, classifier)
    logits = classifier.predict(NETWORK, view[None, None])[0][0, HEAD_PLANE_LOGITS]
    if softmax(logits).max() < _SURE_OF_HEAD_PLANE:
        logits = (logits + classifier.predict(NETWORK, view[None, None, ::-1, ::-1])[0][0, HEAD_PLANE_LOGITS]) / 2
    return dict(zip(HEAD_PLANES, softmax(logits).tolist(), strict=True))


def _view_of(picture: Raster, ellipse: Ellipse, classifier: Networks) -> np.ndarray:
    return picture.pyramids[0].window(head_view(ellipse, classifier.input_shape(NETWORK)[1:]))
