"""MONAI transforms for the keypoint triangle filter and the convex hull merge.

They follow MONAI's conventions: masks are channel-first and two-dimensional, each channel is treated
alone, and a keypoint's coordinates are in the order of the mask's own spatial axes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping

import numpy as np
from monai.config import KeysCollection
from monai.config.type_definitions import NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_dst_type, convert_to_numpy

from calipers.errors import CalipersError
from calipers.transforms.keypoint_hull import convex_hull_merge, keypoint_triangle_filter


def _each_channel(mask: NdarrayOrTensor, step: Callable[[np.ndarray], np.ndarray]) -> NdarrayOrTensor:
    if mask.ndim != 3:
        raise CalipersError(f"The mask must be (channels, height, width); got shape {tuple(mask.shape)}.")
    return convert_to_dst_type(np.stack([step(channel) for channel in convert_to_numpy(mask)]), mask)[0]


class KeypointTriangleFilter(Transform):
    """Erase the pieces of a mask that do not touch the triangle of three keypoints. The rest keep their values."""

    def __call__(self, mask: NdarrayOrTensor, keypoints: NdarrayOrTensor) -> NdarrayOrTensor:  # type: ignore[override]
        corners_xy = np.squeeze(convert_to_numpy(keypoints, wrap_sequence=True))[..., ::-1]
        return _each_channel(mask, lambda channel: channel * keypoint_triangle_filter(channel, corners_xy))


class ConvexHullMerge(Transform):
    """Replace each channel of a binary mask by its filled convex hull."""

    def __call__(self, mask: NdarrayOrTensor) -> NdarrayOrTensor:
        return _each_channel(mask, convex_hull_merge)


class KeypointTriangleFilterd(MapTransform):
    """Dictionary form of :class:`KeypointTriangleFilter`; the (3, 2) keypoints are under ``keypoints_key``."""

    def __init__(self, keys: KeysCollection, keypoints_key: str = "keypoints", allow_missing_keys: bool = False):
        super().__init__(keys, allow_missing_keys)
        self.keypoints_key = keypoints_key

    def __call__(self, data: Mapping[Hashable, NdarrayOrTensor]) -> dict[Hashable, NdarrayOrTensor]:
        keep, keypoints = KeypointTriangleFilter(), data[self.keypoints_key]
        return {**data, **{key: keep(data[key], keypoints) for key in self.key_iterator(data)}}


class ConvexHullMerged(MapTransform):
    """Dictionary form of :class:`ConvexHullMerge`."""

    def __call__(self, data: Mapping[Hashable, NdarrayOrTensor]) -> dict[Hashable, NdarrayOrTensor]:
        return {**data, **{key: ConvexHullMerge()(data[key]) for key in self.key_iterator(data)}}
