"""The default left-ventricle model: a network that finds the heart, and one that outlines it close up."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from calipers.networks.layers import ConvNorm
from calipers.networks.pyramid import PyramidSegmenter

STRIDE = 4
_CLASSES, _KEYPOINTS = 4, 3
_PEAK_RADIUS_CELLS = 3.0


class VentricleNet(nn.Module):
    """Grey (batch, 1, rows, columns) from 0 to 1 in, with sides that are multiples of 32. Three outputs:

    - logits of background, cavity, myocardium and atrium, at a quarter of the input's size;
    - (batch, 3, 2) keypoints, as (x, y) in the input's pixels;
    - (batch,) logits that an apical view of a heart is there at all.

    One that `inspects` has a fourth, from `Inspection`.
    """

    def __init__(self, width: int, deep_blocks: int, inspects: bool = False) -> None:
        super().__init__()
        self.segmenter = PyramidSegmenter(_CLASSES + _KEYPOINTS, width, STRIDE, False, deep_blocks)
        self.presence = nn.Sequential(
            nn.Conv2d(self.segmenter.encoder.channels[-1], 128, 1),
            nn.ReLU(inplace=True),
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(128, 1, 1),
        )
        self.inspection = Inspection(self.segmenter.encoder.channels[-2:]) if inspects else None

    def maps(self, image: Tensor) -> list[Tensor]:
        """As `forward`, with each keypoint as a map of logits."""
        # Scanners differ widely in gain, so every picture gets the same mean and contrast.
        centred = image - image.mean((2, 3), keepdim=True)
        deviation = (centred * centred).mean((2, 3), keepdim=True).sqrt()
        pyramid = self.segmenter.encoder(0.3 + 0.25 * centred / (deviation + 0.02))
        maps = self.segmenter.decode(pyramid).float()
        outputs = [maps[:, :4], maps[:, 4:], self.presence(pyramid[-1]).float().flatten()]
        if self.inspection is not None:
            outputs.append(self.inspection(pyramid[-2], pyramid[-1]).float())
        return outputs

    def forward(self, image: Tensor) -> list[Tensor]:
        outputs = self.maps(image)
        outputs[1] = peak_positions(outputs[1])
        return outputs


class Inspection(nn.Module):
    """(batch, 3) logits: that the view has four chambers and not two, that the cavity is cut off, and is shadowed."""

    def __init__(self, channels: Sequence[int], width: int = 96) -> None:
        super().__init__()
        self.finer = ConvNorm(channels[0], width // 2, 1)
        self.merge = ConvNorm(2 * width + channels[1], width, 1)
        self.logits = nn.Linear(2 * width, 3)
        # A finding that the data cannot teach, such as the view, then stays undecided.
        nn.init.zeros_(self.logits.weight)
        nn.init.zeros_(self.logits.bias)

    def forward(self, finer: Tensor, deepest: Tensor) -> Tensor:
        features = self.merge(torch.cat([functional.pixel_unshuffle(self.finer(finer), 2), deepest], 1))
        return self.logits(torch.cat([features.mean([2, 3]), features.amax([2, 3])], 1))


class TwoLooks(nn.Module):
    """`locator` sees the whole screen, any way up; `outliner` sees the ventricle upright. Calling it outlines."""

    def __init__(
        self, locator_width: int = 32, locator_blocks: int = 4, outliner_width: int = 64, inspects: bool = False
    ) -> None:
        super().__init__()
        self.locator = VentricleNet(locator_width, locator_blocks)
        self.outliner = VentricleNet(outliner_width, 6, inspects)

    def forward(self, image: Tensor) -> Tensor:
        return self.outliner(image)[0]


def peak_positions(heatmaps: Tensor, stride: int = STRIDE, radius: float = _PEAK_RADIUS_CELLS) -> Tensor:
    """Each map's centre of mass round its highest cell, so that a second peak does not pull it away."""
    x = torch.arange(heatmaps.shape[3], device=heatmaps.device).float().view(1, 1, 1, -1)
    y = torch.arange(heatmaps.shape[2], device=heatmaps.device).float().view(1, 1, -1, 1)
    peak_x = heatmaps.amax(2, keepdim=True).argmax(3, keepdim=True).float()
    peak_y = heatmaps.amax(3, keepdim=True).argmax(2, keepdim=True).float()
    near = ((x - peak_x).abs() <= radius).float() * ((y - peak_y).abs() <= radius).float()
    weights = (heatmaps - heatmaps.amax((2, 3), keepdim=True)).exp() * near + 1e-12
    cells = torch.stack([(weights * x).sum((2, 3)), (weights * y).sum((2, 3))], 2) / weights.sum((2, 3))[..., None]
    return (cells + 0.5) * stride - 0.5
