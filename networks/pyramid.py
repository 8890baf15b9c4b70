"""A light segmentation network: MobileNetV4 features merged from coarse to fine."""

from torch import Tensor, nn
from torch.nn import functional

from calipers.networks.layers import ConvNorm, enlarge
from calipers.networks.mobilenet import MobileNetEncoder


class PyramidSegmenter(nn.Module):
    """Grey (batch, 1, rows, columns) from 0 to 1 in, with sides that are multiples of 32; logits out.

    Args:
        out_channels: The number of logit maps.
        width: The decoder's channels.
        stride: The finest level that is decoded: 2, 4 or 8.
        full_size: Whether the logits are interpolated from that level to the input's size.
        deep_blocks: See `MobileNetEncoder`.
    """

    def __init__(
        self, out_channels: int = 1, width: int = 32, stride: int = 4, full_size: bool = True, deep_blocks: int = 6
    ) -> None:
        super().__init__()
        self.encoder = MobileNetEncoder(deep_blocks)
        *finer, deepest = self.encoder.channels[stride.bit_length() - 2 :]
        self.top = ConvNorm(deepest, width, 1)
        self.laterals = nn.ModuleList(ConvNorm(channels, width, 1) for channels in reversed(finer))
        # Full convolutions would dominate the cost at the finest level.
        self.merges = nn.ModuleList(
            [
                *(ConvNorm(width, width) for _ in finer[1:]),
                nn.Sequential(ConvNorm(width, width, groups=width), ConvNorm(width, width, 1)),
            ]
        )
        self.head = nn.Conv2d(width, out_channels, 1)
        self.enlargement = stride if full_size else 1

    def forward(self, image: Tensor) -> Tensor:
        return self.decode(self.encoder(image))

    def decode(self, pyramid: list[Tensor]) -> Tensor:
        """Logits from the encoder's features, for a network that also uses those itself."""
        features = self.top(pyramid[-1])
        for level, (lateral, merge) in enumerate(zip(self.laterals, self.merges)):  # noqa: B905 (TorchScript)
            features = merge(functional.interpolate(features, scale_factor=2.0) + lateral(pyramid[-2 - level]))
        return enlarge(self.head(features), self.enlargement)
