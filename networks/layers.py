"""Layers that several networks are made of."""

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


def enlarge(features: Tensor, factor: int) -> Tensor:
    """Bilinear interpolation to `factor` times the rows and columns."""
    return features if factor == 1 else functional.interpolate(features, scale_factor=float(factor), mode="bilinear")
