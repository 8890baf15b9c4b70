"""The head bundles' inferer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calipers.runtime.inferer import Inferer
from calipers.runtime.networks import Predict
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Window


@dataclass
class HeadInferer(Inferer):
    """Show each frame to the `outline` network, shrunk to its input's size, and give its logits.

    Args:
        spatial_size: The network's input, as (x, y).
        logit_channels: How many of its outputs are logits. The others go in the prediction's metadata, as `embedding`.
    """

    spatial_size: Sequence[int]
    logit_channels: int | None = None

    def infer(self, image: Raster, predict: Predict, window: Window | None = None) -> Raster:
        """`window` is the part to look at; by default, all."""
        window = window or self.whole(image)
        outputs = [predict("outline", pyramid.window(window)[None, None])[0] for pyramid in image.pyramids]
        output = np.concatenate(outputs)
        if self.logit_channels is None:
            return image.with_values(output, window)
        embedding = output[:, self.logit_channels :].transpose(1, 3, 2, 0)
        return image.with_values(output[:, : self.logit_channels], window, embedding=embedding)

    def whole(self, image: Raster) -> Window:
        return Window.whole(image.values.shape[2:], (self.spatial_size[1], self.spatial_size[0]))
