"""The two networks of Zhu, Fu and Chen: FCN-8s on VGG16, and a regressor of three keypoints."""

from collections.abc import Mapping

import torch
from torch import nn

from calipers.errors import CalipersError
from calipers.networks.layers import ConvNorm, enlarge

_VGG16_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # filters, convolutions
_IMAGENET_MEAN, _IMAGENET_DEVIATION = 0.449, 0.226


def _bilinear_upsampler(channels: int, factor: int) -> nn.ConvTranspose2d:
    """A transposed convolution that starts as bilinear interpolation."""
    layer = nn.ConvTranspose2d(channels, channels, 2 * factor, factor, factor // 2, bias=False)
    ramp = 1 - (torch.arange(2 * factor) - factor + 0.5).abs() / factor
    with torch.no_grad():
        layer.weight.copy_(torch.eye(channels)[:, :, None, None] * torch.outer(ramp, ramp))
    return layer


class FCN8s(nn.Module):
    """FCN-8s: grey images in 0..1, with sides divisible by 32, to class logits of the same size.

    ``width`` scales VGG16's filter counts; ``dense_channels`` is the size of its two dense layers,
    which are 1x1 convolutions here. ``batch_norm`` is not in the paper; it speeds up a short training.
    """

    def __init__(self, classes: int = 2, width: float = 1.0, dense_channels: int = 4096, batch_norm: bool = False):
        super().__init__()
        self.mean, self.deviation = _IMAGENET_MEAN, _IMAGENET_DEVIATION
        self.blocks = nn.ModuleList()
        channels = [1]
        for filters, convolutions in _VGG16_BLOCKS:
            layers: list[nn.Module] = []
            channels.append(round(filters * width))
            for index in range(convolutions):
                layers += [nn.Conv2d(channels[-1 if index else -2], channels[-1], 3, padding=1)]
                layers += [*([nn.BatchNorm2d(channels[-1])] if batch_norm else []), nn.ReLU(inplace=True)]
            self.blocks.append(nn.Sequential(*layers, nn.MaxPool2d(2)))
        self.dense = nn.Sequential(
            nn.Conv2d(channels[5], dense_channels, 1),
            nn.ReLU(inplace=True),
            nn.Dropout(0.5),
            nn.Conv2d(dense_channels, dense_channels, 1),
            nn.ReLU(inplace=True),
            nn.Dropout(0.5),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.scores = nn.ModuleList(nn.Conv2d(size, classes, 1) for size in (dense_channels, channels[4], channels[3]))
        for parameter in self.scores.parameters():
            nn.init.zeros_(parameter)
        self.upsamplers = nn.ModuleList(_bilinear_upsampler(classes, 2) for _ in range(2))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = (images - self.mean) / self.deviation
        pooled = []
        for block in self.blocks:
            features = block(features)
            pooled.append(features)
        logits = self.upsamplers[0](self.scores[0](self.dense(features)))
        logits = self.upsamplers[1](logits + self.scores[1](pooled[3]))
        # As in Long et al., the last enlargement is bilinear and is not learnt.
        return enlarge((logits + self.scores[2](pooled[2])).float(), 8)

    @torch.no_grad()
    def load_vgg16(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Start from VGG16's ``features.N`` tensors, keeping each layer's strongest filters when narrower.

        The colour channels of the first layer are summed, which is the same as feeding it a grey image.
        """
        indices = sorted({int(name.split(".")[1]) for name in weights if name.startswith("features.")})
        layers = [layer for layer in self.blocks.modules() if isinstance(layer, nn.Conv2d)]
        kept = None
        for index, layer in zip(indices, layers, strict=True):
            whole = weights[f"features.{index}.weight"].float()
            weight = whole.sum(dim=1, keepdim=True) if kept is None else whole[:, kept]
            if kept is not None:  # Make up for the inputs that were dropped.
                weight = weight * whole.norm() / weight.norm()
            kept = weight.flatten(1).norm(dim=1).topk(layer.out_channels).indices.sort().values
            layer.weight.copy_(weight[kept])
            layer.get_parameter("bias").copy_(weights[f"features.{index}.bias"][kept])


class KeypointRegressor(nn.Module):
    """Eight convolutions and two dense layers: square grey images of ``side`` pixels to (batch, 3, 2) keypoints.

    Coordinates are (x, y), from -1 at the image's left or top edge to 1 at the opposite edge.
    """

    def __init__(
        self, side: int = 256, channels: tuple[int, ...] = (16, 32, 48, 64, 96, 96, 128, 128), hidden: int = 256
    ):
        super().__init__()
        layers: list[nn.Module] = []
        for index, (before, after) in enumerate(zip((1, *channels), channels, strict=False)):
            layers += ConvNorm(before, after, stride=1 if index else 2)
            if index in (0, 1, 3, 5, 7):
                layers.append(nn.MaxPool2d(2))
        self.convolutions = nn.Sequential(*layers)
        self.dense = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels[-1] * (side // 64) ** 2, hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, 6),
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.dense(self.convolutions(images)).reshape(-1, 3, 2)


class FCNKeypoints(nn.Module):
    """The two networks of Zhu, Fu and Chen. Calling it segments, and its attribute `keypoints` is the second network.

    Args:
        width: Scales VGG16's numbers of filters.
        dense_channels: The size of the FCN's two dense layers.
        segmenter: "fcn", or "unet" for a U-Net in its place, as in the paper's ablation.
        side: The side of the square input, in pixels.
        batch_norm: Whether the FCN has batch normalisation, which the paper's lacks.
    """

    def __init__(
        self,
        width: float = 1.0,
        dense_channels: int = 4096,
        segmenter: str = "fcn",
        side: int = 256,
        batch_norm: bool = False,
    ):
        super().__init__()
        self.side = side
        self.segmenter: nn.Module
        if segmenter == "fcn":
            self.segmenter = FCN8s(2, width, dense_channels, batch_norm)
        elif segmenter == "unet":
            from monai.networks.nets import BasicUNet

            features = [round(filters * width) for filters in (64, 128, 256, 512, 1024, 64)]
            self.segmenter = BasicUNet(2, 1, 2, features, act="relu", norm="batch")
        else:
            raise CalipersError(f"segmenter must be 'fcn' or 'unet'; got {segmenter!r}.")
        self.keypoints = KeypointRegressor(side)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.segmenter(images)
