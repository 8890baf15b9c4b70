"""What each head bundle is trained for."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from calipers.bundles.bundle import find_bundle
from calipers.bundles.weights import load_network
from calipers.networks.head import CheckedOutline
from calipers.networks.head_losses import DeepSupervisionDiceLoss, DualBranchLoss
from calipers.tasks.fetal_head.localization import CHECKER_RADII
from calipers.training.augment import chance, log_uniform, pixel_grid, sample, uniform, vary_appearance
from calipers.training.fetal.strips import edge_loss
from calipers.training.objective import Batch, Objective

_CHECKER_PX = 96
_LINE_HALF_WIDTH_PX = 2.0


class _OutlineObjective(Objective):
    """`checker_from` names the bundle whose checker is copied; it changes only where non-heads are given."""

    def __init__(self, network: CheckedOutline, loss: Callable[..., Tensor], checker_from: str | None) -> None:
        super().__init__(network, loss)
        self.checker_from = checker_from

    def initialise(self) -> None:
        if self.checker_from:
            source = load_network(find_bundle(self.checker_from))
            self.network.checker.load_state_dict(source.get_submodule("checker").state_dict())

    def segment(self, batch: Batch, network: nn.Module) -> Tensor:
        return network(batch["image"]) > 0

    def prepare_batch(self, batch: Batch, *_: object) -> tuple[Batch, Tensor]:
        return batch, batch["distance"] < 0


class FusionObjective(_OutlineObjective):
    """The mean `loss` of all the supervised outputs."""

    def forward(self, batch: Batch) -> Tensor:
        outputs = self.network.outline.all_outputs(batch["image"])
        return DeepSupervisionDiceLoss(self.loss)(outputs, (0.5 - batch["distance"]).clamp(0, 1))


class DualBranchObjective(_OutlineObjective):
    """`loss` and the score are those of the skull's line, whose Dice is far lower than that of the region."""

    def forward(self, batch: Batch) -> Tensor:
        _, line = self.prepare_batch(batch)
        return DualBranchLoss(line_loss=self.loss)(self.network(batch["image"]), line)

    def segment(self, batch: Batch, network: nn.Module) -> Tensor:
        output = network(batch["image"])
        return output[:, 1:2] > output[:, :1]

    def prepare_batch(self, batch: Batch, *_: object) -> tuple[Batch, Tensor]:
        return batch, (batch["distance"].abs() < _LINE_HALF_WIDTH_PX).float()


class HeadNetObjective(_OutlineObjective):
    """The outline's `loss` and, side by side with it, the edge's given strips and the checker's given non-heads."""

    def initialise(self) -> None:
        self.network.outline.encoder.load_imagenet()
        self.network.checker.encoder.load_imagenet()
        super().initialise()

    def forward(self, batch: Batch) -> Tensor:
        # Non-heads get no outline loss: the checker must see the most head-like thing in them.
        logits = self.network.outline(batch["image"]).float()
        target = torch.sigmoid(-1.5 * batch["distance"])
        loss = self.loss(logits[: len(target)], target).mean()
        if "strip" in batch:
            loss = loss + edge_loss(self.network.edge(batch["strip"]), batch["offsets"])
        if "detailed" in batch:
            crops, is_head, counts = _checker_examples(batch["detailed"], logits.detach(), target)
            verdicts = self.network.checker(crops)[:, 0].float()
            loss = loss + functional.binary_cross_entropy_with_logits(verdicts, 0.01 + 0.98 * is_head, counts)
        return loss


def _circle(region: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A region's centre, from the middle of the image, and the radius of its area."""
    x, y = pixel_grid(region.shape[2], region.shape[3], region.device)
    area = region.sum((2, 3), keepdim=True) + 1e-3
    center_x, center_y = ((region * axis).sum((2, 3), keepdim=True) / area for axis in (x, y))
    return center_x, center_y, (area / torch.pi).sqrt()


def _checker_examples(detailed: Tensor, logits: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Crops around found and stray ellipses; whether each lies on a head; and whether that is clear."""
    heads, rows = len(target), logits.shape[2]
    x, y, radius = _circle(logits.sigmoid())
    stray = chance(x, 0.15) | (radius < 4)
    x, y = (
        torch.where(stray, uniform(x, -0.3, 0.3) * rows, center + uniform(x, -0.08, 0.08) * radius) for center in (x, y)
    )
    radius = torch.where(stray, log_uniform(x, 0.06, 0.5) * rows, radius * log_uniform(x, 0.92, 1.08))

    true_x, true_y, true_radius = _circle(target)
    miss = (
        torch.hypot(x[:heads] - true_x, y[:heads] - true_y) / true_radius + (radius[:heads] / true_radius).log().abs()
    )
    miss = functional.pad(miss.flatten(), (0, len(x) - heads), value=9.0)

    detail = detailed.shape[2] / rows
    u, v = (
        axis * (2 * CHECKER_RADII / _CHECKER_PX) * radius for axis in pixel_grid(_CHECKER_PX, _CHECKER_PX, x.device)
    )
    middle_y, middle_x = ((length - 1) / 2 for length in detailed.shape[2:])
    crops = sample(detailed, (x + u) * detail + middle_x, (y + v) * detail + middle_y)
    return vary_appearance(crops, 0.4), (miss < 0.3).float(), ((miss < 0.3) | (miss > 0.7)).float()
