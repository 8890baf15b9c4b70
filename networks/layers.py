"""Layers that several networks are made of."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ConvNorm(nn.Sequential):
    """A convolution that keeps the size but for its stride, batch normalisation and, by default, ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 3,
        stride: int | tuple[int, int] = 1,
        groups: int = 1,
        dilation: int = 1,
        relu: bool = True,
    ) -> None:
        convolution = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, groups, bias=False)
        super().__init__(convolution, nn.BatchNorm2d(outputs))
        if relu:
            self.append(nn.ReLU(inplace=True))


class EnlargingConvNorm(ConvNorm):
    """`enlarge`, and then `ConvNorm`."""

    def __init__(self, inputs: int, outputs: int, factor: int) -> None:
        super().__init__(inputs, outputs, relu=False)
        self.factor = factor

    def forward(self, features: Tensor) -> Tensor:
        if self.factor <= 2:
            return self[1](self[0](enlarge(features, self.factor))).relu()
        return self[1](convolve_enlarged(features, self[0].weight, self.factor)).relu()  # type: ignore[arg-type]


def enlarge(features: Tensor, factor: int) -> Tensor:
    """Bilinear interpolation to `factor` times the rows and columns."""
    return features if factor == 1 else functional.interpolate(features, scale_factor=float(factor), mode="bilinear")


def convolve_enlarged(features: Tensor, kernel: Tensor, factor: int) -> Tensor:
    """A padded 3 × 3 convolution of `enlarge(features, factor)`, at a fraction of its cost.

    Both are linear, so the channels are mixed at the small size, once for each of the nine taps.
    """
    rows, columns = features.shape[2], features.shape[3]
    mixed = functional.conv2d(features, kernel.permute(0, 2, 3, 1).flatten(0, 2)[..., None, None])
    mixed = mixed.reshape(-1, len(kernel), 3, 3, rows, columns).transpose(3, 4)
    mixed = mixed.reshape(-1, len(kernel), 3 * rows, 3 * columns)
    down, across = (_shifted_enlargements(count, factor, features.device) for count in (rows, columns))
    return down.T @ (mixed @ across)


def _shifted_enlargements(count: int, factor: int, device: torch.device) -> Tensor:
    """(3 × count, factor × count): linear interpolation along an axis, as each of a kernel's three taps sees it."""
    sources = torch.arange(count, device=device).float()[:, None]
    places = (torch.arange(count * factor, device=device).float() + 0.5) / factor - 0.5
    weights = (1 - (torch.minimum(places.relu(), sources[-1]) - sources).abs()).relu()
    padded = torch.cat([0 * sources, weights, 0 * sources], dim=1)
    return torch.cat([padded[:, :-2], weights, padded[:, 2:]])
