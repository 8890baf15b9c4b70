"""MONAI transforms that turn DCAW-Net's two nested probabilities into labels."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

import numpy as np
from monai.config import KeysCollection
from monai.config.type_definitions import NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_dst_type, convert_to_numpy

from calipers.errors import CalipersError
from calipers.transforms.vessel_sections import paint_sections, trace_sections


class NestedContourLabels(Transform):
    """From (2, height, width) probabilities to (1, height, width) labels: each lumen (1) in a closed wall (2)."""

    def __init__(self, pixel_mm: float = 0.4) -> None:
        self.pixel_mm = (pixel_mm, pixel_mm)

    def __call__(self, probabilities: NdarrayOrTensor) -> NdarrayOrTensor:
        if probabilities.ndim != 3 or len(probabilities) != 2:
            raise CalipersError(f"the probabilities must be (2, height, width), not {tuple(probabilities.shape)}")
        lumen, outer = convert_to_numpy(probabilities, dtype=np.float32)
        labels = np.zeros((1, *lumen.shape), np.uint8)
        paint_sections(labels, trace_sections(lumen, outer, self.pixel_mm), self.pixel_mm)
        return convert_to_dst_type(labels, probabilities)[0]


class NestedContourLabelsd(MapTransform):
    """Dictionary form of :class:`NestedContourLabels`."""

    def __init__(self, keys: KeysCollection, pixel_mm: float = 0.4, allow_missing_keys: bool = False) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = NestedContourLabels(pixel_mm)

    def __call__(self, data: Mapping[Hashable, NdarrayOrTensor]) -> dict[Hashable, NdarrayOrTensor]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}
