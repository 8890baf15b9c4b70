"""What all of our inferers share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.errors import CalipersError
from calipers.runtime.networks import Predict, torch_runner
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Window


class Inferer:
    """Called as MONAI's inferers are, and imports without torch.

    The prediction is on the grid that the network saw, which its affine places on the image.

    Example:
        >>> inferer(preprocessing({"image": "head.dcm"})["image"][None], network)
    """

    def __call__(self, inputs: Any, network: Any, **where: Any) -> Any:
        """`inputs` is (batch, 1, x, y) or (batch, 1, x, y, z). `where` are the keywords of `infer`.

        Our own runner gives a `Raster` and a `Predict` in place of a tensor and a module.
        """
        if isinstance(inputs, Raster):
            return self.infer(inputs, network, **where)
        import torch
        from monai.data import list_data_collate

        if inputs.ndim not in (4, 5):
            raise CalipersError(f"{type(self).__name__} takes (batch, 1, x, y[, z]), not {tuple(inputs.shape)}")
        predict = torch_runner(network)
        images = (Raster.of(inputs[index]) for index in range(len(inputs)))
        batch = list_data_collate([self.infer(image, predict, **where).tensor for image in images])
        return batch.to(inputs.device) if torch.is_tensor(inputs) else batch

    def infer(self, image: Raster, predict: Predict) -> Raster:
        raise NotImplementedError


@dataclass
class OutlineInferer(Inferer):
    """Show each frame to the `outline` network, shrunk to its input's size, and give its logits.

    Args:
        spatial_size: The network's input, as (x, y).
    """

    spatial_size: Sequence[int]

    def infer(self, image: Raster, predict: Predict, window: Window | None = None) -> Raster:
        """`window` is the part to look at; by default, all."""
        window = window or self.whole(image)
        outputs = [predict("outline", pyramid.window(window)[None, None])[0] for pyramid in image.pyramids]
        return image.with_values(np.concatenate(outputs), window)

    def whole(self, image: Raster) -> Window:
        return Window.whole(image.values.shape[2:], (self.spatial_size[1], self.spatial_size[0]))
