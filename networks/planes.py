"""The network that names a fetal plane, and checks a head."""

import torch
from torch import Tensor, nn

from calipers.networks.head import standardised
from calipers.networks.layers import ConvNorm
from calipers.networks.mobilenet import MobileNetEncoder
from calipers.transforms.fetal_planes import HEAD_PLANES, KINDS


class PlaneNet(nn.Module):
    """A whole picture, or the `head_view` of an ellipse in it, as (batch, 1, rows, columns), to eleven logits.

    The first are of the `KINDS`, for a whole picture. The others are for a head view: of the `HEAD_PLANES`, and then
    that the ellipse lies on a fetal head and that something covers part of that head.
    """

    def __init__(self, width: int = 384, dropout: float = 0.3) -> None:
        super().__init__()
        self.encoder = MobileNetEncoder()
        self.features = ConvNorm(self.encoder.channels[-1], width, 1)
        self.dropout = nn.Dropout(dropout)
        self.kinds = nn.Linear(2 * width, len(KINDS))
        self.head_planes = nn.Linear(2 * width, len(HEAD_PLANES))
        self.checks = nn.Linear(2 * width, 2)

    def forward(self, view: Tensor) -> Tensor:
        pooled = self.dropout(self.pooled(view))
        return torch.cat([self.kinds(pooled), self.head_planes(pooled), self.checks(pooled)], 1)

    def pooled(self, view: Tensor) -> Tensor:
        """The features that the three last layers share."""
        features = self.features(self.encoder(0.3 + 0.2 * standardised(view))[-1])
        # The largest response keeps a small sign, such as the cerebellum, that the mean would dilute.
        return torch.cat([features.mean((2, 3)), 0.3 * features.amax((2, 3))], 1)
