"""Telling what a prediction holds, and reading its labels whichever it is.

Values are (frames, channels, rows, columns). Where several channels compete, the first is the background.
"""

from collections.abc import Iterator
from enum import Enum

import cv2
import numpy as np

from calipers.errors import CalipersError

_WHITE_FROM = 128  # a mask that was saved as a black-and-white picture


class Kind(Enum):
    """What a prediction holds, by the name that messages give it."""

    LOGITS = "logits"
    PROBABILITIES = "probabilities"
    ONE_HOT = "a one-hot mask"
    LABEL_MAP = "a label map"
    BLACK_AND_WHITE = "a black-and-white picture"
    SEPARATE_MASKS = "separate masks or probabilities, whose channels do not add up to one"


def kind_of(values: np.ndarray) -> Kind:
    """What the values are, judged by their range. Those that fit no kind are refused."""
    lowest = values.min()
    if lowest < 0:
        return Kind.LOGITS
    highest = values.max()
    if not np.isfinite(highest):
        raise CalipersError("the prediction holds values that are not numbers")
    has_channels = values.shape[1] > 1
    if has_channels and highest <= 1 and any(np.abs(frame.sum(axis=0) - 1).max() > 0.01 for frame in values):
        return Kind.SEPARATE_MASKS
    is_whole = values.dtype.kind != "f" or all(np.array_equal(frame, np.rint(frame)) for frame in values)
    if highest <= 1 and not is_whole:
        return Kind.PROBABILITIES
    if highest <= 1 and has_channels:
        return Kind.ONE_HOT
    if highest >= _WHITE_FROM and (values == values[:, :1]).all():
        return Kind.BLACK_AND_WHITE
    if is_whole and not has_channels:
        return Kind.LABEL_MAP
    if lowest > 0 and not is_whole:
        return Kind.LOGITS
    found = "a colour picture" if is_whole else "a label map that was blurred or interpolated"
    raise CalipersError(
        f"the prediction, from {lowest:g} to {highest:g}, seems to be {found}; "
        "give logits, probabilities, a one-hot mask or a label map"
    )


def margins(values: np.ndarray, label: int = 1, kind: Kind | None = None) -> np.ndarray:
    """float32 (frames, rows, columns): above zero where `label` wins, and zero on its sub-pixel edge."""
    kind = kind or kind_of(values)
    values = values.astype(np.float32, copy=False)
    if kind is Kind.LABEL_MAP:
        return (values[:, 0] == label) - np.float32(0.5)
    if kind is Kind.SEPARATE_MASKS and values.any():
        raise CalipersError(f"the prediction is {kind.value}; give one channel, or a softmax with the background first")
    channels = 1 if kind is Kind.BLACK_AND_WHITE else values.shape[1]
    if not 1 <= label < max(channels, 2):
        raise CalipersError(f"the prediction is {kind.value} in {channels} channel(s), and has no label {label}")
    if kind is Kind.BLACK_AND_WHITE:
        return values[:, 0] - values.max() / 2
    if channels == 1:
        return values[:, 0] if kind is Kind.LOGITS else values[:, 0] - np.float32(0.5)
    rival = values[:, 0]
    for other in range(1, channels):
        if other != label:
            rival = np.maximum(rival, values[:, other])
    return values[:, label] - rival


def label_map(values: np.ndarray, kind: Kind | None = None) -> np.ndarray:
    """uint8 (frames, rows, columns): the label that wins at each pixel."""
    kind = kind or kind_of(values)
    if kind is Kind.LABEL_MAP:
        return values[:, 0].astype(np.uint8)
    if values.shape[1] == 1 or kind in (Kind.BLACK_AND_WHITE, Kind.SEPARATE_MASKS):
        return (margins(values, 1, kind) > 0).view(np.uint8)
    labels = np.empty(values[:, 0].shape, np.uint8)
    for index, frame in enumerate(values):  # all at once would copy the clip
        labels[index] = frame[1] > frame[0] if len(frame) == 2 else frame.argmax(axis=0)
    return labels


def one_hot(labels: np.ndarray, channels: int) -> np.ndarray:
    """float32 (frames, channels, rows, columns) from a label map."""
    values = np.empty((len(labels), channels, *labels.shape[1:]), np.float32)
    return np.equal(labels[:, None], np.arange(channels, dtype=labels.dtype)[:, None, None], out=values)


def smooth_scores(values: np.ndarray, channels: int) -> Iterator[np.ndarray]:
    """Each frame's competing channels, to trace contours in.

    A hard mask gets up to `channels`, blurred to lose its staircase.
    """
    kind = kind_of(values)
    if kind in (Kind.LOGITS, Kind.PROBABILITIES):
        if values.shape[1] > 1:
            return iter(values.astype(np.float32, copy=False))
        return (np.stack([np.zeros_like(margin), margin]) for margin in margins(values, 1, kind))
    labels = label_map(values, kind)
    channels = channels if labels.max() > 1 else 2
    frames = (one_hot(frame[None], channels)[0] for frame in labels)
    return (np.stack([cv2.GaussianBlur(plane, (3, 3), 0.7) for plane in frame]) for frame in frames)


def sigmoid(logits: np.ndarray | float) -> np.ndarray:
    return (1 + np.tanh(np.asarray(logits) / 2)) / 2


def softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
