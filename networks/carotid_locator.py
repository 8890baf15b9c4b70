"""The carotid locator, and the bundle's network that holds it beside DCAW-Net."""

import torch
from torch import Tensor, nn

from calipers.networks.dcaw import DCAWNet
from calipers.networks.layers import ConvNorm, enlarge


class CarotidLocator(nn.Module):
    """A small U-Net that marks carotid lumens in a coarse, wide view of the neck.

    It sees far enough to tell a carotid from the jugular vein and the vertebral artery by their arrangement.
    Rows and columns must be multiples of 16. The output has half as many of each.
    """

    def __init__(self, in_channels: int = 3, width: int = 24) -> None:
        super().__init__()
        channels = [width, 2 * width, 3 * width, 4 * width]
        self.encoder = nn.ModuleList(
            nn.Sequential(ConvNorm(inputs, outputs, stride=2), ConvNorm(outputs, outputs))
            for inputs, outputs in zip([in_channels, *channels], channels, strict=False)
        )
        self.context = nn.ModuleList(ConvNorm(channels[-1], channels[-1], dilation=dilation) for dilation in (2, 1))
        self.decoder = nn.ModuleList(ConvNorm(channels[i + 1] + channels[i], channels[i]) for i in (2, 1, 0))
        self.head = nn.Conv2d(width, 1, 3, padding=1)
        nn.init.constant_(self.head.bias, -4.0)  # type: ignore[arg-type]  # Nearly every pixel is background.

    def forward(self, images: Tensor) -> Tensor:
        """The probability of carotid lumen, (batch, 1, rows / 2, columns / 2)."""
        return self.logits(images).sigmoid()

    def logits(self, images: Tensor) -> Tensor:
        skips = [images]
        for block in self.encoder:
            skips.append(block(skips[-1]))
        features = skips.pop()
        for block in self.context:
            features = features + block(features)
        for block in self.decoder:
            features = block(torch.cat([enlarge(features, 2), skips.pop()], dim=1))
        return self.head(features)


class CarotidNetworks(nn.Module):
    """The two networks of a carotid bundle. The arguments but `locator_width` are those of `DCAWNet`."""

    def __init__(self, in_channels: int = 1, width: int = 64, locator_width: int = 24, **switches: bool) -> None:
        super().__init__()
        self.segmenter = DCAWNet(in_channels, width, **switches)
        self.locator = CarotidLocator(width=locator_width)

    def forward(self, images: Tensor) -> Tensor:
        return self.segmenter(images)
