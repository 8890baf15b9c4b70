"""What each head bundle is trained for."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from calipers.bundles.bundle import find_bundle
from calipers.bundles.weights import load_network
from calipers.networks.head import CheckedOutline
from calipers.networks.head_losses import DeepSupervisionDiceLoss, DualBranchLoss
from calipers.training.fetal.strips import edge_loss
from calipers.training.objective import Batch, Objective

_LINE_HALF_WIDTH_PX = 2.0


class _OutlineObjective(Objective):
    """`checker_from` is for a network with `own_checker`, which is never trained: the bundle to copy that from."""

    def __init__(self, network: CheckedOutline, loss: Callable[..., Tensor], checker_from: str | None = None) -> None:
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
    """The outline's `loss` and, side by side with it, the edge's given strips."""

    def initialise(self) -> None:
        self.network.outline.encoder.load_imagenet()
        super().initialise()

    def forward(self, batch: Batch) -> Tensor:
        logits = self.network.outline(batch["image"]).float()
        target = torch.sigmoid(-1.5 * batch["distance"])
        loss = self.loss(logits, target).mean()
        if "strip" in batch:
            loss = loss + edge_loss(self.network.edge(batch["strip"]), batch["offsets"])
        return loss
