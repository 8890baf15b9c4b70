"""The losses of the two published head networks. Targets are (batch, 1, rows, columns) from 0 to 1."""

from collections.abc import Callable, Sequence

import torch
from monai.losses import DiceCELoss, DiceLoss
from torch import Tensor, nn
from torch.nn import functional


class DeepSupervisionDiceLoss(nn.Module):
    """The mean Dice loss, or other `loss`, of several outputs' logits, such as `FusionUNetPlusPlus.all_outputs`."""

    def __init__(self, loss: Callable[..., Tensor] | None = None) -> None:
        super().__init__()
        self.loss = loss or DiceLoss(sigmoid=True)

    def forward(self, outputs: Sequence[Tensor], target: Tensor) -> Tensor:
        return torch.stack([self.loss(logits.float(), target) for logits in outputs]).mean()


class DiscriminativeLoss(nn.Module):
    """Pulls the embeddings of line and of background together, and the two apart (De Brabandere et al. 2017).

    With L1 distances, it is the sum of three terms, each averaged over the clusters that are present:
    max(0, |x − μ| − variance_margin)² averaged over a cluster's pixels; max(0, 2 distance_margin − |μ₀ − μ₁|)²;
    and regulariser · |μ|.
    """

    def __init__(self, variance_margin: float = 0.5, distance_margin: float = 1.5, regulariser: float = 0.001) -> None:
        super().__init__()
        self.variance_margin = variance_margin
        self.distance_margin = distance_margin
        self.regulariser = regulariser

    def forward(self, embedding: Tensor, target: Tensor) -> Tensor:
        """`embedding` is (batch, channels, rows, columns)."""
        embedding, on_line = embedding.float().flatten(2), (target > 0.5).flatten(2)
        members = torch.cat([~on_line, on_line], 1).float()
        counts = members.sum(2)
        shares = members / counts.clamp_min(1)[..., None]
        means = [(embedding * shares[:, cluster, None]).sum(2, keepdim=True) for cluster in (0, 1)]
        stray = (embedding - torch.where(on_line, means[1], means[0])).abs().sum(1, keepdim=True)
        variance = (functional.relu(stray - self.variance_margin) ** 2 * shares).sum((1, 2))
        distance = functional.relu(2 * self.distance_margin - (means[0] - means[1]).abs().sum((1, 2))) ** 2
        size = (means[0].abs() + means[1].abs()).sum((1, 2))
        clusters = (counts > 0).sum(1)
        return ((variance + self.regulariser * size) / clusters + distance * (clusters == 2)).mean()


class DualBranchLoss(nn.Module):
    """For `DualBranchNet`'s output: `line_loss` (Dice and cross-entropy) plus any embedding's `DiscriminativeLoss`."""

    def __init__(
        self, variance_margin: float = 0.5, distance_margin: float = 1.5, line_loss: Callable[..., Tensor] | None = None
    ) -> None:
        super().__init__()
        self.line_loss = line_loss or DiceCELoss(sigmoid=True)
        self.discriminative = DiscriminativeLoss(variance_margin, distance_margin)

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        # A softmax over two classes is the sigmoid of their difference.
        logits = output[:, 1:2].float() - output[:, :1].float()
        loss = self.line_loss(logits, target).mean()
        return loss + self.discriminative(output[:, 2:], target) if output.shape[1] > 2 else loss
