"""What the two networks are trained for."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from calipers.networks.carotid_locator import CarotidNetworks
from calipers.networks.dcaw_losses import DCAWLoss, cross_entropy, dice_losses

_LOCATOR_ENTROPY_WEIGHT = 20.0  # Lumens fill under a hundredth of the locator's view.


class CarotidObjective:
    """`loss_options` are the fields of `DCAWLoss`."""

    def __init__(self, loss_options: Mapping[str, Any]) -> None:
        self.section_loss = DCAWLoss(**loss_options)

    def initialise(self, network: CarotidNetworks) -> None:
        """Both networks start from random weights."""

    def loss(self, network: CarotidNetworks, batch: Mapping[str, Tensor]) -> Tensor:
        images = batch["image"]
        total = self.section_loss(network.segmenter.training_outputs(images), images, batch["target"], batch["known"])
        if "wide_image" not in batch:
            return total
        logits = network.locator.logits(batch["wide_image"]).float()
        targets, known = batch["wide_target"], batch["wide_known"]
        # The batch as one picture, so that a false vessel in a neck that has none counts too.
        (overlap,) = dice_losses(*(part.reshape(1, 1, len(part), -1) for part in (logits.sigmoid(), targets, known)))
        return total + 0.5 * overlap + _LOCATOR_ENTROPY_WEIGHT * cross_entropy(logits, targets, known)

    def score(self, network: CarotidNetworks, batch: Mapping[str, Tensor]) -> Tensor:
        """The mean of the lumen's and the outer wall's Dice, over the known pixels."""
        known = batch["known"] > 0.5
        predicted, true = (network.segmenter(batch["image"]) > 0.5) & known, (batch["target"] > 0.5) & known
        return (2 * (predicted & true).sum((2, 3)) / (predicted.sum((2, 3)) + true.sum((2, 3)))).nanmean(1)
