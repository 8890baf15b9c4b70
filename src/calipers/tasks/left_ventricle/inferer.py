"""The ventricle bundles' inferers.

Each gives the logits of all frames through one window. The prediction's metadata has (frames, 3, 2) `keypoints` in its
own pixels, and `presence`, each frame's probability of being an apical view of a heart. `findings` is (frames, 3):
the probabilities of `Findings`, or NaN from a network that does not inspect.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from calipers.images import Spacing, to_uint8
from calipers.parallel import across_cores, in_slices
from calipers.runtime.inferer import Inferer
from calipers.runtime.networks import Predict
from calipers.transforms.predictions import sigmoid
from calipers.transforms.raster import Raster
from calipers.transforms.ventricle_keypoints import CLOSE_LENGTH, close_window, long_axis, order_keypoints
from calipers.transforms.windows import Window

_FRAMES_A_CALL = 4
_STILL_EXTRA_ROWS = 20
_SHORTEST_AXIS_PX = 4.0
_BLANK_DEVIATION = 1 / 255


class _Answer(NamedTuple):
    """For each frame: logits, keypoints in the frame's pixels, and the logits of presence and the findings."""

    logits: np.ndarray
    keypoints: np.ndarray
    presence: np.ndarray
    findings: np.ndarray


class Findings(NamedTuple):
    """Probabilities: that a view has four chambers and not two, and that its ventricle is cut off, or shadowed."""

    four_chambers: float
    cut_off: float
    shadowed: float


class VentricleInferer(Inferer):
    def infer(self, image: Raster, predict: Predict) -> Raster:
        answer, window = self.look(to_uint8(image.grey), image.pixel_size, predict)
        window = window.resized(answer.logits.shape[2:])
        keypoints = window.from_frame(answer.keypoints)
        beliefs = {"presence": sigmoid(answer.presence), "findings": sigmoid(answer.findings)}
        return image.with_values(answer.logits, window, keypoints=keypoints, **beliefs)

    def inspect(self, frames: np.ndarray, keypoints: np.ndarray, pixel_size: Spacing, predict: Predict) -> Findings:
        """The findings of a ventricle whose place is known."""
        return Findings(*_no_findings(1)[0])

    def look(self, frames: np.ndarray, pixel_size: Spacing, predict: Predict) -> tuple[_Answer, Window]:
        raise NotImplementedError


@dataclass
class WholeFrameInferer(VentricleInferer):
    """The paper's way: `segmenter` and `keypoints` see the whole frame. Neither can tell a heart from anything else.

    Args:
        side: Of the networks' square input.
    """

    side: int

    def look(self, frames: np.ndarray, pixel_size: Spacing, predict: Predict) -> tuple[_Answer, Window]:
        window = Window.whole(frames.shape[1:], (self.side, self.side), pixel_size)

        def ask_about(some: np.ndarray) -> _Answer:
            batch = _batch(some, window)
            keypoints = ((predict("keypoints", batch)[0] + 1) * self.side - 1) / 2
            beliefs = np.full(len(some), np.inf), _no_findings(len(some))
            return _Answer(predict("segmenter", batch)[0], window.to_frame(keypoints), *beliefs)

        return _gathered(ask_about, frames, frames_a_call=1), window


@dataclass
class TwoLooksInferer(VentricleInferer):
    """`locator` finds the ventricle on a few frames; `outliner` sees all through one window that holds it upright.

    Args:
        locator_side: Of the locator's square input.
        spatial_size: The outliner's input, as (x, y).
        give_up_below: With less belief in a heart than this, the prediction is all background.
        reframe_beyond: A clip is outlined again if the keypoints moved by more than this share of its length.
        still_zooms: A still has no neighbours to be smoothed with, so it is averaged over these, and mirrored.
    """

    locator_side: int
    spatial_size: Sequence[int]
    give_up_below: float
    reframe_beyond: float
    still_zooms: Sequence[float]

    def look(self, frames: np.ndarray, pixel_size: Spacing, predict: Predict) -> tuple[_Answer, Window]:
        shape, count = (self.spatial_size[1], self.spatial_size[0]), len(frames)
        located = self._locate(frames, pixel_size, predict)
        if located is None:
            background = np.broadcast_to(np.array([9, -9, -9, -9], np.float32)[:, None, None], (count, 4, 2, 2))
            nothing = _Answer(background, np.zeros((count, 3, 2)), np.full(count, -np.inf), _no_findings(count))
            return nothing, Window.whole(frames.shape[1:], shape, pixel_size)
        keypoints, presence_logit = located
        window = close_window(keypoints, pixel_size, shape)
        answer = _ask(predict, "outliner", frames, window)

        refined = answer.keypoints[_typical(answer)]
        moved = np.abs(window.from_frame(refined) - window.from_frame(keypoints)).max() / (CLOSE_LENGTH * shape[0])
        if _has_length(refined) and count == 1:
            # At ES the atrium may be as long as the ventricle, and the widest view sees further down.
            window = close_window(refined, pixel_size, shape)._replace(shape=(shape[0] + _STILL_EXTRA_ROWS, shape[1]))
            zoomed = [close_window(refined, pixel_size, shape, zoom) for zoom in self.still_zooms]
            answer = _averaged(predict, frames, window, zoomed)
        elif _has_length(refined) and moved > self.reframe_beyond:
            window = close_window(refined, pixel_size, shape)
            answer = _ask(predict, "outliner", frames, window)
        return answer._replace(presence=np.minimum(answer.presence, presence_logit)), window

    def inspect(self, frames: np.ndarray, keypoints: np.ndarray, pixel_size: Spacing, predict: Predict) -> Findings:
        window = close_window(keypoints, pixel_size, (self.spatial_size[1], self.spatial_size[0]))
        return Findings(*sigmoid(_ask(predict, "outliner", frames, window).findings.mean(axis=0)))

    def _locate(self, frames: np.ndarray, pixel_size: Spacing, predict: Predict) -> tuple[np.ndarray, float] | None:
        """The ventricle's keypoints on a typical frame, and the logit that it is one."""
        shape, count = (self.locator_side, self.locator_side), len(frames)
        probes = frames[np.unique(np.linspace(0, count, np.clip(count // 20, 3, 9), endpoint=False).astype(int))]
        far = _ask(predict, "locator", probes, Window.whole(frames.shape[1:], shape, pixel_size))
        best = _typical(far)
        if not _has_length(far.keypoints[best]):
            return None
        # On a wide screen the heart was only a few pixels long, so look again from nearer.
        window = close_window(far.keypoints[best], pixel_size, shape, zoom=0.9)
        near = _ask(predict, "locator", probes[best][None], window)
        logit = float(far.presence[best] + near.presence[0]) / 2
        is_found = _has_length(near.keypoints[0]) and sigmoid(logit) > self.give_up_below
        return (near.keypoints[0], logit) if is_found else None


def _averaged(predict: Predict, still: np.ndarray, window: Window, others: Sequence[Window]) -> _Answer:
    """The mean of the answers through other windows and their mirror images, at half the size of `window`."""
    common = window.resized((window.shape[0] // 2, window.shape[1] // 2))

    def ask_through(other: Window) -> tuple[np.ndarray, ...]:
        logits, keypoints, *beliefs = _ask(predict, "outliner", still, other)
        aligned = common.within(other.resized(logits.shape[2:])).interpolate(logits[0])
        return aligned[None], order_keypoints(*keypoints[0])[None], *beliefs

    answers = across_cores(ask_through, [each for zoomed in others for each in (zoomed, zoomed.mirrored())])
    return _Answer(*(np.mean(each, axis=0) for each in zip(*answers, strict=True)))


def _ask(predict: Predict, network: str, frames: np.ndarray, window: Window) -> _Answer:
    def ask_about(some: np.ndarray) -> _Answer:
        batch = _batch(some, window)
        logits, keypoints, presence, *inspected = predict(network, batch)
        findings = inspected[0] if inspected else _no_findings(len(batch))
        is_blank = batch[:, 0, ::8, ::8].std(axis=(1, 2)) < _BLANK_DEVIATION
        return _Answer(logits, window.to_frame(keypoints), np.where(is_blank, -10, presence), findings)

    return _gathered(ask_about, frames, _FRAMES_A_CALL)


def _gathered(ask_about: Callable[[np.ndarray], _Answer], frames: np.ndarray, frames_a_call: int) -> _Answer:
    """The answer for all the frames. Each part is put in its place as it comes, so the logits are held just once."""
    parts, whole = in_slices(len(frames), frames_a_call), None
    for part, answer in zip(parts, across_cores(ask_about, [frames[part] for part in parts]), strict=True):
        whole = whole or _Answer(*(np.empty((len(frames), *each.shape[1:]), each.dtype) for each in answer))
        for field, values in zip(whole, answer, strict=True):
            field[part] = values
    assert whole
    return whole


def _no_findings(frames: int) -> np.ndarray:
    return np.full((frames, len(Findings._fields)), np.nan)


def _batch(frames: np.ndarray, window: Window) -> np.ndarray:
    return window.sample_each(frames)[:, None] * np.float32(1 / 255)


def _typical(answer: _Answer) -> int:
    """Of the frames that most surely show a heart, the one whose keypoints are nearest to the median."""
    sure = np.flatnonzero(answer.presence >= min(answer.presence.max() - 1, 2.0))
    distances = np.abs(answer.keypoints[sure] - np.median(answer.keypoints[sure], axis=0)).sum(axis=(1, 2))
    return int(sure[distances.argmin()])


def _has_length(keypoints: np.ndarray) -> bool:
    return bool(np.linalg.norm(long_axis(keypoints)) >= _SHORTEST_AXIS_PX)
