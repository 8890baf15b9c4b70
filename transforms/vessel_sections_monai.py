"""The carotid's dictionary transform."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.errors import CalipersError
from calipers.images import voxel_sizes
from calipers.transforms.predictions import Kind, kind_of, label_map, sigmoid
from calipers.transforms.raster import Raster
from calipers.transforms.step import Data, Step
from calipers.transforms.vessel_sections import LUMEN, Section, paint_sections, trace_sections


@dataclass
class NestedContourLabelsd(Step):
    """Trace each lumen (1) inside a closed wall (2), and draw them as a label map. A volume is traced in axial slices.

    It takes DCAW-Net's two nested channels, the lumen and all that the outer wall encloses, as probabilities or
    logits; or a label map; or three competing channels.

    Args:
        pixel_mm: The pixel size to assume where the affine gives none.
        on_input_grid: Whether to draw on the grid of the image that our inferer was given.

    Example:
        >>> NestedContourLabelsd("pred")({"pred": network(crop)[0]})["pred"].unique()
    """

    pixel_mm: float = 0.4
    on_input_grid: bool = False

    def trace(self, raster: Raster, slice_index: int) -> list[Section]:
        """The sections in one plane of an `AxialVolume`, at their places in it."""
        ((lumen, outer),) = _nested(raster.values)
        origin = -complex(*raster.affine[:2, 3])
        return trace_sections(lumen, outer, raster.pixel_size[::-1], origin, slice_index)

    def items_for(self, key: str, data: Data) -> dict[Hashable, Any]:
        raster = Raster.of(data[key])
        nested, drawn = _nested(raster.values), raster.empty_mask(on_input_grid=False)
        sizes = voxel_sizes(raster.affine)[::-1]
        axial = int(abs(raster.affine[2, 2::-1] / sizes).argmax()) if len(nested) > 1 else 0
        pixel_mm = tuple(np.delete(sizes, axial)) if raster.meta["calibrated"] else (self.pixel_mm, self.pixel_mm)
        lumens, outers, masks = (np.moveaxis(each, axial, 0) for each in (*nested.swapaxes(0, 1), drawn.values[:, 0]))
        for index in np.flatnonzero(lumens.max(axis=(1, 2)) > 0.5):
            sections = trace_sections(lumens[index].copy(), outers[index].copy(), pixel_mm, slice_index=index)
            paint_sections(masks, sections, pixel_mm)
        drawn = drawn.resampled_to_input() if self.on_input_grid else drawn
        return {key: drawn.like(data[key])}


def _nested(values: np.ndarray) -> np.ndarray:
    """float32 (frames, 2, rows, columns): how much of each pixel the lumen covers, and the whole vessel."""
    kind, channels = kind_of(values), values.shape[1]
    if channels == 2 and kind is Kind.SEPARATE_MASKS:
        return values.astype(np.float32, copy=False)
    if channels == 2 and kind is Kind.LOGITS:
        return sigmoid(values).astype(np.float32)
    if channels != 3 and kind is not Kind.LABEL_MAP:
        raise CalipersError(f"the prediction is {kind.value} in {channels} channel(s), which is not a lumen and a wall")
    labels = label_map(values, kind)
    return np.stack([labels == LUMEN, labels > 0], axis=1).astype(np.float32)
