"""The femur's dictionary transform. It takes logits, probabilities, a one-hot mask or a label map."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.transforms.bone import Shaft, bar_mask, fit_shaft, left_first, length_of
from calipers.transforms.predictions import margins
from calipers.transforms.raster import Raster
from calipers.transforms.step import Data, Step
from calipers.upstream import is_monai_label_request


@dataclass
class FitShaftd(Step):
    """Replace a prediction with a thin bar between the two ends of its bone, in one channel.

    KEY_ends is the (2, 2) ends in the mask's pixels, with x along its first spatial axis, and KEY_length_mm is their
    distance, from the affine. They are NaN where there is no bone, or no calibration. Of several frames, each gets its
    own mask, and the longest bone is given.

    Args:
        label: The bone's value or channel.
        on_input_grid: Whether to draw on the grid of the image that our inferer was given.
        max_gap: The longest gap that is bridged, as a share of the joined length. Pieces in line that lie further
            apart are two bones, as on a split screen.

    Example:
        >>> Compose([LoadImaged("mask"), FitShaftd("mask")])({"mask": "femur_mask.nii.gz"})["mask_length_mm"]
    """

    label: int = 1
    on_input_grid: bool = False
    max_gap: float = 0.12

    def trace(self, raster: Raster, affine: np.ndarray) -> list[Shaft | None]:
        """Each frame's shaft, in the pixels of the grid that `affine` places."""
        window = raster.window_on(affine)
        shafts = (fit_shaft(field > 0, self.max_gap) for field in margins(raster.values, self.label))
        return [shaft and shaft._replace(ends=left_first(window.to_frame(shaft.ends))) for shaft in shafts]

    def items_for(self, key: str, data: Data) -> dict[Hashable, Any]:
        raster = Raster.of(data[key])
        drawn = raster.empty_mask(self.on_input_grid)
        found = []
        for mask, shaft in zip(drawn.values[:, 0], self.trace(raster, drawn.affine), strict=True):
            if shaft:
                mask[:] = bar_mask(shaft.ends, *mask.shape)
                found.append(shaft.ends)
        longest = max(found, key=length_of, default=np.full((2, 2), np.nan))
        return {
            key: drawn.like(data[key], keep_z=is_monai_label_request(data)),
            f"{key}_ends": longest,
            f"{key}_length_mm": length_of(longest * drawn.pixel_size) if drawn.meta["calibrated"] else np.nan,
        }
