"""What all of our inferers share."""

from typing import Any

from calipers.errors import CalipersError
from calipers.runtime.networks import Predict, torch_runner
from calipers.transforms.raster import Raster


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
