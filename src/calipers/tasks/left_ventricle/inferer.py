"""Run a bundle's networks on a still or a clip."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np

from calipers.errors import CalipersError
from calipers.images import Spacing
from calipers.runtime.model import Model
from calipers.transforms.ventricle_keypoints import long_axis, order_keypoints
from calipers.transforms.ventricle_views import CLOSE_LENGTH, View

_FRAMES_A_CALL = 4
_SHORTEST_AXIS_PX = 4.0
_BLANK_DEVIATION = 1 / 255


@dataclass(frozen=True)
class Sighting:
    """What the networks say of each frame, through one window.

    Attributes:
        view: The window, at the size of `logits`.
        logits: (frames, rows, columns, labels), each label's against the background's.
        keypoints: (frames, 3, 2), in the frame's pixels.
        presence: (frames,) probabilities that this is an apical view of a heart.
    """

    view: View
    logits: np.ndarray
    keypoints: np.ndarray
    presence: np.ndarray


def look(frames: np.ndarray, pixel_size: Spacing, model: Model) -> Sighting | None:
    """`frames` are uint8 (frames, rows, columns). None when there is plainly no heart."""
    method = model.steps["method"]
    if method not in _METHODS:
        raise CalipersError(f"{model.bundle.name} has the unknown method {method!r}; use {' or '.join(_METHODS)}")
    return _METHODS[method](frames, pixel_size, model)


def _one_look(frames: np.ndarray, pixel_size: Spacing, model: Model) -> Sighting:
    """The paper's way: both networks see the whole frame. Neither can tell a heart from anything else."""
    side = model.input_shape("segmenter")[-1]
    view = View.whole(frames.shape[1:], pixel_size, side)
    logits, keypoints = np.empty((len(frames), side, side, 1), np.float32), np.empty((len(frames), 3, 2))
    for index, frame in enumerate(frames):
        batch = _batch(frame[None], view)
        logits[index] = _against_background(model.predict("segmenter", batch)[0])[0]
        keypoints[index] = view.to_frame(((model.predict("keypoints", batch)[0][0] + 1) * side - 1) / 2)
    return Sighting(view, logits, keypoints, np.ones(len(frames)))


def _two_looks(frames: np.ndarray, pixel_size: Spacing, model: Model) -> Sighting | None:
    """Find the ventricle on a few frames, then outline every frame through one window that holds it upright."""
    located = _locate(frames, pixel_size, model)
    if located is None:
        return None
    keypoints, presence_logit = located
    _, rows, columns = model.input_shape("outliner")
    view = View.close(keypoints, pixel_size, (rows, columns))
    logits, points, presence = _predict(model, "outliner", frames, view)

    refined = points[_typical(points, presence)]
    moved = np.abs(view.from_frame(refined) - view.from_frame(keypoints)).max() / (CLOSE_LENGTH * rows)
    if _has_length(refined) and (len(frames) == 1 or moved > model.steps["reframe_beyond"]):
        view = View.close(refined, pixel_size, (rows, columns))
        if len(frames) == 1:
            logits, points, presence = _averaged(model, frames, view, refined, pixel_size)
        else:
            logits, points, presence = _predict(model, "outliner", frames, view)
    return Sighting(view.resized(logits.shape[1:3]), logits, points, sigmoid(np.minimum(presence, presence_logit)))


def _locate(frames: np.ndarray, pixel_size: Spacing, model: Model) -> tuple[np.ndarray, float] | None:
    """The ventricle's keypoints on a typical frame, and the logit that it is one."""
    side, count = model.input_shape("locator")[-1], len(frames)
    probes = frames[np.unique(np.linspace(0, count, np.clip(count // 20, 3, 9), endpoint=False).astype(int))]
    _, points, presence = _predict(model, "locator", probes, View.whole(frames.shape[1:], pixel_size, side))
    best = _typical(points, presence)
    if not _has_length(points[best]):
        return None
    # On a wide screen the heart was only a few pixels long, so look again from nearer.
    near = View.close(points[best], pixel_size, (side, side), zoom=0.9)
    _, points, near_presence = _predict(model, "locator", probes[best][None], near)
    logit = float(presence[best] + near_presence[0]) / 2
    return (points[0], logit) if _has_length(points[0]) and sigmoid(logit) > model.steps["give_up_below"] else None


def _averaged(
    model: Model, frames: np.ndarray, view: View, keypoints: np.ndarray, pixel_size: Spacing
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A still has no neighbours to be smoothed with, so average it over several zooms and their mirror images."""
    answers, common = [], view.resized((view.shape[0] // 2, view.shape[1] // 2))
    for zoom in model.steps["still_zooms"]:
        zoomed = View.close(keypoints, pixel_size, view.shape, zoom)
        for other in (zoomed, zoomed.mirrored()):
            logits, points, presence = _predict(model, "outliner", frames, other)
            shape = logits.shape[1:3]
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            matrix = common.within(other.resized(shape)).matrix
            aligned = cv2.warpAffine(
                logits[0], matrix, common.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
            )
            answers.append((aligned[None], order_keypoints(*points[0])[None], presence))
    logits, points, presence = (np.mean(each, axis=0) for each in zip(*answers, strict=True))
    return logits, points, presence


def _predict(model: Model, network: str, frames: np.ndarray, view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Logits against the background, keypoints in the frame, and presence logits."""

    def predict(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        batch = _batch(frames[start : start + _FRAMES_A_CALL], view)
        logits, keypoints, presence = model.predict(network, batch)
        is_blank = batch[:, 0, ::8, ::8].std(axis=(1, 2)) < _BLANK_DEVIATION
        return _against_background(logits), view.to_frame(keypoints), np.where(is_blank, -10, presence)

    if len(frames) <= _FRAMES_A_CALL:
        return predict(0)
    with ThreadPoolExecutor(2) as pool:  # One call cuts out its frames while the other is in the network.
        answers = pool.map(predict, range(0, len(frames), _FRAMES_A_CALL))
        logits, keypoints, presence = (np.concatenate(each) for each in zip(*answers, strict=True))
    return logits, keypoints, presence


def _batch(frames: np.ndarray, view: View) -> np.ndarray:
    return np.stack([view.sample(frame) for frame in frames])[:, None] * np.float32(1 / 255)


def _against_background(logits: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray((logits[:, 1:] - logits[:, :1]).transpose(0, 2, 3, 1))


def _typical(keypoints: np.ndarray, presence: np.ndarray) -> int:
    """Of the frames that most surely show a heart, the one whose keypoints are nearest to the median."""
    sure = np.flatnonzero(presence >= min(presence.max() - 1, 2.0))
    return int(sure[np.abs(keypoints[sure] - np.median(keypoints[sure], axis=0)).sum(axis=(1, 2)).argmin()])


def _has_length(keypoints: np.ndarray) -> bool:
    return bool(np.linalg.norm(long_axis(keypoints)) >= _SHORTEST_AXIS_PX)


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return (1 + np.tanh(np.asarray(logits) / 2)) / 2


_METHODS = {"two_looks": _two_looks, "one_look": _one_look}
