"""The head transforms as MONAI dictionary transforms. Arrays are channel-first (channels, rows, columns)."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection
from monai.transforms import MapTransform
from monai.utils import convert_to_dst_type, convert_to_numpy

from calipers.transforms.head_region import fit_region
from calipers.transforms.skull_line import agreed_line, clean_boundary, fit_line


class AgreeWithEmbeddingd(MapTransform):
    """AND a binary line (1, rows, columns) with the skull's cluster of the embedding under `embedding_key`."""

    def __init__(self, keys: KeysCollection, embedding_key: str, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.embedding_key = embedding_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            line = agreed_line(_plane(data[key]) > 0, convert_to_numpy(data[self.embedding_key]))
            result[key] = convert_to_dst_type(line[None], data[key])[0]
        return result


class CleanBoundaryd(MapTransform):
    """DBSCAN clean-up of a binary line (1, rows, columns). `options` are those of `clean_boundary`."""

    def __init__(self, keys: KeysCollection, allow_missing_keys: bool = False, **options: Any) -> None:
        super().__init__(keys, allow_missing_keys)
        self.options = options

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            line = clean_boundary(_plane(data[key]) > 0, **self.options)
            result[key] = convert_to_dst_type(line[None], data[key])[0]
        return result


class FitEllipsed(MapTransform):
    """Replace a prediction (1, rows, columns) with its filled ellipse, and add the `Ellipse` as KEY_ellipse.

    The ellipse is None, and the mask empty, where none fits. Its x runs along the array's last axis.

    Args:
        keys: The predictions.
        threshold: The level of the edge: 0.5 for a mask or probabilities, 0 for logits.
        is_line: Whether a prediction is the skull's line, and not the region inside it.
    """

    def __init__(
        self, keys: KeysCollection, threshold: float = 0.5, is_line: bool = False, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.threshold = threshold
        self.is_line = is_line

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(dict(data)):
            field = _plane(data[key]) - self.threshold
            fit = fit_line(field > 0) if self.is_line else fit_region(field)
            mask = fit.ellipse.mask(*field.shape) if fit else np.zeros(field.shape, np.uint8)
            result[key] = convert_to_dst_type(mask[None], data[key])[0]
            result[f"{key}_ellipse"] = fit.ellipse if fit else None
        return result


def _plane(array: Any) -> np.ndarray:
    values = convert_to_numpy(array, dtype=np.float32)
    if values.ndim != 3 or len(values) != 1:
        raise ValueError(f"expected one channel, (1, rows, columns), but got {values.shape}")
    return values[0]
