"""The dual-branch boundary network of Yang, Liao, Chen and Kang, on ERFNet (Romera et al. 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Downsampler(nn.Module):
    """A strided convolution beside max pooling."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs - inputs, 3, 2, 1)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        convolved = self.convolution(features)
        return self.norm(torch.cat([convolved, functional.max_pool2d(features, 2).to(convolved.dtype)], 1)).relu()


class FactorisedUnit(nn.Module):
    """A residual unit of two 3x1 and 1x3 pairs, the second pair dilated."""

    def __init__(self, channels: int, dilation: int = 1, dropout: float = 0.0) -> None:
        super().__init__()

        def pair(gap: int) -> list[nn.Module]:
            return [
                nn.Conv2d(channels, channels, (3, 1), padding=(gap, 0), dilation=(gap, 1)),
                nn.ReLU(inplace=True),
                nn.Conv2d(channels, channels, (1, 3), padding=(0, gap), dilation=(1, gap)),
                nn.BatchNorm2d(channels),
            ]

        self.layers = nn.Sequential(*pair(1), nn.ReLU(inplace=True), *pair(dilation), nn.Dropout2d(dropout))

    def forward(self, features: Tensor) -> Tensor:
        return (features + self.layers(features)).relu()


class DualBranchNet(nn.Module):
    """Takes (batch, in_channels, rows, columns), with sides that are multiples of 8.

    At the same size, it gives the logits of background and skull line, then `embedding_channels` more
    channels. The defaults are the paper's network, with 2.079 M parameters. Train it with `DualBranchLoss`.

    Args:
        in_channels: The input's channels.
        embedding_channels: 0 leaves the second branch out (2.063 M parameters).
        width: The first stage's channels; the others have four and eight times as many.
        dropout: The rate in the encoder's units.
    """

    def __init__(
        self, in_channels: int = 1, embedding_channels: int = 4, width: int = 16, dropout: float = 0.1
    ) -> None:
        super().__init__()
        self.trunk = nn.Sequential(
            Downsampler(in_channels, width),
            Downsampler(width, 4 * width),
            *(FactorisedUnit(4 * width, 1, dropout) for _ in range(5)),
            Downsampler(4 * width, 8 * width),
            *(FactorisedUnit(8 * width, dilation, dropout) for dilation in (2, 4, 8, 16) * 2),
            _upsampler(8 * width, 4 * width),
        )
        self.branches = nn.ModuleList(
            nn.Sequential(_upsampler(4 * width, width), nn.ConvTranspose2d(width, outputs, 2, 2))
            for outputs in (2, embedding_channels)
            if outputs
        )

    def forward(self, image: Tensor) -> Tensor:
        features = self.trunk(image)
        return torch.cat([branch(features) for branch in self.branches], 1)


def _upsampler(inputs: int, outputs: int) -> nn.Sequential:
    enlarge = nn.ConvTranspose2d(inputs, outputs, 3, 2, 1, output_padding=1)
    return nn.Sequential(enlarge, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True), *map(FactorisedUnit, [outputs] * 2))
