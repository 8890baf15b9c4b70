"""The head bundles' inferer."""

from dataclasses import dataclass

from calipers.runtime.inferer import OutlineInferer
from calipers.runtime.networks import Predict
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Window


@dataclass
class HeadInferer(OutlineInferer):
    """An `OutlineInferer` for networks that may also give an embedding.

    Args:
        logit_channels: How many of its outputs are logits. The others go in the prediction's metadata, as `embedding`.
    """

    logit_channels: int | None = None

    def infer(self, image: Raster, predict: Predict, window: Window | None = None) -> Raster:
        output = super().infer(image, predict, window)
        if self.logit_channels is None:
            return output
        embedding = output.values[:, self.logit_channels :].transpose(1, 3, 2, 0)
        return output.with_values(output.values[:, : self.logit_channels], embedding=embedding)
