"""The networks of the fetal abdomen's bundle."""

from torch import Tensor, nn

from calipers.networks.head import EdgeNet
from calipers.networks.pyramid import PyramidSegmenter


class AbdomenNet(nn.Module):
    """A coarse `outline`, which is also its `forward`, and `edge` for a second look at full resolution.

    They are the head's networks, whose weights they start from, with fewer `deep_blocks` in the encoder.
    """

    def __init__(self, deep_blocks: int = 4, dropout: float = 0.15) -> None:
        super().__init__()
        self.outline = PyramidSegmenter(deep_blocks=deep_blocks)
        self.edge = EdgeNet(dropout=dropout)

    def forward(self, image: Tensor) -> Tensor:
        return self.outline(image)
