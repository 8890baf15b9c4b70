"""The networks of the fetal head bundles.

Each bundle's module has an `outline` network, which is also its `forward`.
"""

from typing import Any

import torch
from torch import Tensor, nn

from calipers.networks.dual_branch import DualBranchNet
from calipers.networks.fusion_unetpp import FusionUNetPlusPlus
from calipers.networks.layers import ConvNorm
from calipers.networks.mobilenet import MobileNetEncoder
from calipers.networks.pyramid import PyramidSegmenter


def standardised(images: Tensor) -> Tensor:
    """Each image at a like brightness and contrast, without amplifying the noise of a flat one."""
    centred = images - images.mean([2, 3], keepdim=True)
    return centred / (centred.abs().mean([2, 3], keepdim=True) + 0.02)


class HeadChecker(nn.Module):
    """The checker in a bundle of format 1: a crop around an ellipse in, and the logit of "a fetal head" out."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = MobileNetEncoder(deep_blocks=2)
        self.head = nn.Sequential(
            ConvNorm(self.encoder.channels[-1], 256, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.2)
        )
        self.logit = nn.Linear(256, 1)

    def forward(self, crop: Tensor) -> Tensor:
        return self.logit(self.head(self.encoder(0.3 + 0.2 * standardised(crop))[-1]))


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = ConvNorm(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features)


class _AroundTheRing(nn.Module):
    """Mixes each angle of (batch, channels, angles, 1) with two others `gap` away, and with the ring's mean."""

    def __init__(self, channels: int, gap: int, dropout: float) -> None:
        super().__init__()
        self.gap = gap
        self.layer = nn.Sequential(ConvNorm(4 * channels, channels, 1), nn.Dropout(dropout))

    def forward(self, ring: Tensor) -> Tensor:
        views = [ring, ring.roll(self.gap, 2), ring.roll(-self.gap, 2), ring.mean(2, keepdim=True).expand_as(ring)]
        return ring + self.layer(torch.cat(views, 1))


class EdgeNet(nn.Module):
    """Places the head's edge in a band unrolled along a rough ellipse.

    (batch, 1, angles, 64) in. Out is (batch, 2, angles / 4): at every fourth angle, the edge's offset
    from the ellipse and the log of its expected error, both as shares of the radius.
    """

    def __init__(self, width: int = 16, ring_width: int = 96, dropout: float = 0.1) -> None:
        super().__init__()
        self.overlap = 8
        self.local = nn.Sequential(
            ConvNorm(1, width, 5, 2),
            ConvNorm(width, 2 * width, 3, (1, 2)),
            _Residual(2 * width),
            ConvNorm(2 * width, 4 * width, 3, 2),
            _Residual(4 * width),
            nn.Dropout2d(dropout),
            nn.Conv2d(4 * width, ring_width, (1, 8), bias=False),
            nn.BatchNorm2d(ring_width),
            nn.ReLU(inplace=True),
        )
        self.ring = nn.Sequential(*(_AroundTheRing(ring_width, gap, dropout) for gap in (1, 2, 4, 8, 1)))
        self.head = nn.Conv2d(ring_width, 2, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, strip: Tensor) -> Tensor:
        strip = standardised(strip)
        closed = torch.cat([strip[:, :, -self.overlap :], strip, strip[:, :, : self.overlap]], 2)
        ring = self.local(closed)[:, :, self.overlap // 4 : -self.overlap // 4]
        output = self.head(self.ring(ring))[..., 0].float()
        return torch.stack([0.05 * output[:, 0], output[:, 1] - 4], 1)


class CheckedOutline(nn.Module):
    """Its outlines are checked by the bundle's part. `own_checker` is for the weights of a bundle of format 1."""

    def __init__(self, outline: nn.Module, own_checker: bool) -> None:
        super().__init__()
        self.outline = outline
        if own_checker:
            self.checker = HeadChecker()

    def forward(self, image: Tensor) -> Tensor:
        return self.outline(image)


class HeadNet(CheckedOutline):
    """The default bundle: a coarse outline, then `edge` for a second look at full resolution."""

    def __init__(
        self,
        edge_width: int = 16,
        ring_width: int = 96,
        dropout: float = 0.1,
        deep_blocks: int = 6,
        own_checker: bool = False,
    ) -> None:
        super().__init__(PyramidSegmenter(deep_blocks=deep_blocks), own_checker)
        self.edge = EdgeNet(edge_width, ring_width, dropout)


class CheckedFusionUNetPlusPlus(CheckedOutline):
    def __init__(self, own_checker: bool = False, **options: Any) -> None:
        super().__init__(FusionUNetPlusPlus(**options), own_checker)


class CheckedDualBranchNet(CheckedOutline):
    def __init__(self, own_checker: bool = False, **options: Any) -> None:
        super().__init__(DualBranchNet(**options), own_checker)
