"""The left ventricle's dictionary transforms. Each takes logits, probabilities, a one-hot mask or a label map.

Channels that do not add up to one are separate masks, and the filter and the hull treat each alone.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.errors import CalipersError
from calipers.images import voxel_sizes
from calipers.transforms.cavity_outline import CavityOutline, trace_cavity
from calipers.transforms.keypoint_hull import convex_hull_merge, keypoint_triangle_filter
from calipers.transforms.predictions import Kind, kind_of, label_map, margins, one_hot, smooth_scores
from calipers.transforms.raster import Raster, as_array
from calipers.transforms.step import Data, Step, companion
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY
from calipers.upstream import is_monai_label_request


@dataclass
class KeypointTriangleFilterd(Step):
    """Turn to background the pieces of one label that miss the triangle of three keypoints. All else is unchanged.

    Args:
        keypoints_key: (3, 2) or (frames, 3, 2) points, in the order of the prediction's own spatial axes.
        label: The cavity's value or channel.

    Example:
        >>> KeypointTriangleFilterd("pred")({"pred": logits, "keypoints": [[60, 20], [40, 90], [80, 90]]})
    """

    keypoints_key: str = "keypoints"
    label: int = CAVITY

    def apply(self, raster: Raster, data: Data) -> Raster:
        keypoints = _keypoints_by_frame(companion(self.keypoints_key, raster, data), len(raster.values))
        return raster.with_values(self._filtered(raster.values, keypoints))

    def _filtered(self, values: np.ndarray, keypoints: np.ndarray) -> np.ndarray:
        kind = kind_of(values)
        if kind is Kind.SEPARATE_MASKS:
            return np.hstack([self._filtered(channel, keypoints) for channel in np.hsplit(values, values.shape[1])])
        inside = margins(values, self.label, kind) > 0
        dropped = inside & ~np.stack(
            [keypoint_triangle_filter(*frame) for frame in zip(inside, keypoints, strict=True)]
        )
        if not dropped.any():
            return values
        filtered = values.copy()
        pixels = np.moveaxis(filtered, 1, -1)
        if values.shape[1] == 1 or kind is Kind.BLACK_AND_WHITE:
            pixels[dropped] = -pixels[dropped] if kind is Kind.LOGITS else 0
        else:  # trading places with the background suits logits, probabilities and one-hot masks alike
            order = np.arange(values.shape[1])
            order[[0, self.label]] = self.label, 0
            pixels[dropped] = pixels[dropped][:, order]
        return filtered


@dataclass
class ConvexHullMerged(Step):
    """Give one label all of its pieces' convex hull. The result is a label map, or one-hot if there were channels.

    Args:
        label: The cavity's value or channel. Other labels lose only what the hull covers.

    Example:
        >>> ConvexHullMerged("pred")({"pred": label_map})
    """

    label: int = CAVITY

    def apply(self, raster: Raster, data: Data) -> Raster:
        return raster.with_values(self._merged(raster.values))

    def _merged(self, values: np.ndarray) -> np.ndarray:
        kind, channels = kind_of(values), values.shape[1]
        if kind is Kind.SEPARATE_MASKS:
            return np.hstack([self._merged(channel) for channel in np.hsplit(values, channels)])
        labels = label_map(values, kind)
        for frame in labels:
            frame[convex_hull_merge(frame == self.label)] = self.label
        return labels[:, None] if channels == 1 or kind is Kind.BLACK_AND_WHITE else one_hot(labels, channels)


@dataclass
class TraceCavityd(Step):
    """Trace the largest cavity, myocardium and atrium between the pixels, and draw them as a label map.

    Args:
        on_input_grid: Whether to draw on the grid of the image that our inferer was given.

    Example:
        >>> TraceCavityd("pred")({"pred": logits})["pred"].unique()
    """

    on_input_grid: bool = False

    def trace(self, raster: Raster, affine: np.ndarray) -> list[CavityOutline | None]:
        """Each frame's outline, in the pixels of the grid that `affine` places."""
        window, pixel_size = raster.window_on(affine), voxel_sizes(affine)[:2]
        scores = smooth_scores(raster.values, ATRIUM + 1)
        keypoints: Any = [None] * len(raster.values)
        if "keypoints" in raster.meta:
            keypoints = window.to_frame(_keypoints_by_frame(raster.meta["keypoints"], len(raster.values)))
        return [trace_cavity(*frame, window, pixel_size) for frame in zip(scores, keypoints, strict=True)]

    def items_for(self, key: str, data: Data) -> dict[Hashable, Any]:
        raster = Raster.of(data[key])
        drawn = raster.empty_mask(self.on_input_grid)
        for mask, outline in zip(drawn.values[:, 0], self.trace(raster, drawn.affine), strict=True):
            if outline:
                outline.paint(mask)
        return {key: drawn.like(data[key], keep_z=is_monai_label_request(data))}


def _keypoints_by_frame(keypoints: Any, frames: int) -> np.ndarray:
    points = as_array(keypoints).astype(float)
    if points.shape[-2:] not in ((3, 2), (3, 3)) or points[..., 0, 0].size not in (1, frames):
        raise CalipersError(f"the keypoints must be (3, 2) or ({frames}, 3, 2), not {points.shape}")
    return np.broadcast_to(points[..., :2].reshape(-1, 3, 2), (frames, 3, 2))
