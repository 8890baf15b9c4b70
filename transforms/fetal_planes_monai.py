"""The plane classifier's dictionary transform."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from calipers.errors import CalipersError
from calipers.transforms.fetal_planes import KINDS, kind_probabilities
from calipers.transforms.raster import Raster
from calipers.transforms.step import Data, Step


@dataclass
class NamePlaned(Step):
    """Add KEY_plane: "head", "abdomen", "femur" or "other", for the classifier's logits or probabilities.

    Of several frames, the kind that most of them show is given.

    Example:
        >>> NamePlaned("pred")({"pred": inferer(image[None], network)[0]})["pred_plane"]
    """

    def trace(self, raster: Raster, _: object = None) -> list[dict[str, float]]:
        """Each frame's probabilities."""
        if (channels := raster.values.shape[1]) != len(KINDS):
            raise CalipersError(f"the prediction has {channels} channels, and not one for each of {', '.join(KINDS)}")
        return [kind_probabilities(scores) for scores in raster.values.mean(axis=(2, 3))]

    def items_for(self, key: str, data: Data) -> dict[Hashable, Any]:
        names = [max(beliefs, key=beliefs.__getitem__) for beliefs in self.trace(Raster.of(data[key]))]
        return {f"{key}_plane": max(names, key=names.count)}
