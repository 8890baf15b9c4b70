"""What the two networks are trained for."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from calipers.networks.dcaw_losses import DCAWLoss, cross_entropy, dice_losses
from calipers.training.objective import Batch, Objective

_LOCATOR_ENTROPY_WEIGHT = 20.0  # Lumens fill under a hundredth of the locator's view.
_RULED_OUT_LOGIT = -20.0


def dcaw_loss(options: Mapping[str, Any], **fields: Any) -> DCAWLoss:
    """The config's `loss`, whose fields come from `loss_options` or from its own keys."""
    return DCAWLoss(**{**options, **fields})


class CarotidObjective(Objective):
    """DCAW-Net's loss and the locator's. A `loss` that is no `DCAWLoss` sees unlabelled pixels as sure background."""

    def forward(self, batch: Batch) -> Tensor:
        images, targets, known = batch["image"], batch["target"], batch["known"]
        outputs = self.network.segmenter.training_outputs(images)
        if isinstance(self.loss, DCAWLoss):
            total = self.loss(outputs, images, targets, known)
        else:
            logits = outputs.logits[0].float().where(known > 0.5, _RULED_OUT_LOGIT)
            total = self.loss(logits, targets * (known > 0.5)).mean() + DCAWLoss().of_branches(outputs, images, targets)
        if "wide_image" not in batch:
            return total
        logits = self.network.locator.logits(batch["wide_image"]).float()
        targets, known = batch["wide_target"], batch["wide_known"]
        # The batch as one picture, so that a false vessel in a neck that has none counts too.
        (overlap,) = dice_losses(*(part.reshape(1, 1, len(part), -1) for part in (logits.sigmoid(), targets, known)))
        return total + 0.5 * overlap + _LOCATOR_ENTROPY_WEIGHT * cross_entropy(logits, targets, known)

    def segment(self, batch: Batch, network: nn.Module) -> Tensor:
        """The lumen and all that the outer wall encloses, on the known pixels."""
        return (network(batch["image"]) > 0.5) & (batch["known"] > 0.5)

    def prepare_batch(self, batch: Batch, *_: object) -> tuple[Batch, Tensor]:
        return batch, (batch["target"] > 0.5) & (batch["known"] > 0.5)
