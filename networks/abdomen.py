"""The networks of the fetal abdomen's bundle."""

from torch import Tensor, nn

from calipers.networks.head import EdgeNet
from calipers.networks.pyramid import PyramidSegmenter


class AbdomenNet(nn.Module):
    """A coarse `outline`, which is also its `forward`, and `edge` for a second look at full resolution.

    Both have the shapes of the head's, whose weights they start from.
    """

    def __init__(self, dropout: float = 0.15) -> None:
        super().__init__()
        self.outline = PyramidSegmenter()
        self.edge = EdgeNet(dropout=dropout)

    def forward(self, image: Tensor) -> Tensor:
        return self.outline(image)
