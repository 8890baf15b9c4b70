"""The plane classifier's inferer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calipers.fetal.planes import kind_logits
from calipers.runtime.inferer import Inferer
from calipers.runtime.networks import Predict
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Window


@dataclass
class PlaneInferer(Inferer):
    """Show each frame to the `classifier`, and give the logits of its kinds, as one pixel that covers the frame.

    Args:
        spatial_size: The network's input, as (x, y).
    """

    spatial_size: Sequence[int]

    def infer(self, image: Raster, predict: Predict) -> Raster:
        frame_shape, shape = image.values.shape[2:], (self.spatial_size[1], self.spatial_size[0])
        whole = Window.whole(frame_shape, shape)
        logits = np.stack([kind_logits(pyramid, whole, predict) for pyramid in image.pyramids])
        return image.with_values(logits[..., None, None], Window(np.eye(2, 3), frame_shape).resized((1, 1)))
