"""The losses of DCAW-Net, each usable alone.

Probabilities and targets are (batch, outputs, rows, columns). `known` has that shape too, and is zero where
nobody labelled: such a pixel is neither vessel nor background, and gets no gradient.
"""

import math
from dataclasses import dataclass

import torch
from monai.losses import DiceLoss
from torch import Tensor
from torch.nn import functional as F

from calipers.networks.dcaw import Reconstruction, TrainingOutputs

EPSILON = 1e-5
PLANE = (-2, -1)
_dice_of_each_plane = DiceLoss(squared_pred=True, reduction="none", smooth_nr=0, smooth_dr=EPSILON)


def weighted_mean(values: Tensor, weights: Tensor, dim: int | None = None) -> Tensor:
    """Zero when all the weights are."""
    return (values * weights).sum(dim) / weights.sum(dim).clamp(min=1)


def dice_losses(probabilities: Tensor, targets: Tensor, known: Tensor | None = None) -> Tensor:
    """1 − Dice for each output, with squared terms below the line, averaged over the targets that are not empty."""
    if known is not None:
        probabilities, targets = probabilities * known, targets * known
    return weighted_mean(_dice_of_each_plane(probabilities, targets).flatten(1), targets.amax(PLANE) > 0.5, dim=0)


def adaptive_weighted_sum(losses: Tensor) -> Tensor:
    """Σ (1 + Lᵢ/ΣL)·Lᵢ: the output that is doing worse counts for more."""
    return ((1 + losses / (losses.sum() + EPSILON)) * losses).sum()


def compactness(probabilities: Tensor) -> Tensor:
    """Perimeter² / (4π area) of each plane: about 1 for a disc, and more for any other shape."""
    padded = F.pad(probabilities, (1, 1, 1, 1))
    across = (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2
    down = (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2
    # Without the subtraction, flat background would add to the perimeter.
    perimeter = ((across.square() + down.square() + EPSILON).sqrt() - math.sqrt(EPSILON)).sum(PLANE)
    return perimeter.square() / (4 * math.pi * (probabilities.abs().sum(PLANE) + EPSILON))


def compactness_loss(probabilities: Tensor, targets: Tensor, *, beyond_target: bool = False) -> Tensor:
    """The mean compactness of the predictions whose target is one round object.

    That loss also falls when a prediction merely fades. With `beyond_target`, only what exceeds the target's own
    compactness counts, so a right answer costs nothing, and a bifurcation's two vessels can take part.
    """
    present = targets.amax(PLANE) > 0.5
    predicted, expected = compactness(probabilities), compactness(targets)
    if beyond_target:
        return weighted_mean((predicted - expected).relu(), present)
    return weighted_mean(predicted, present & (expected < 1.3))


def vae_losses(reconstruction: Reconstruction, images: Tensor) -> tuple[Tensor, Tensor]:
    """The squared reconstruction error and the KL penalty, both per pixel."""
    mean, log_variance = reconstruction.mean, reconstruction.log_variance
    divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / images.numel()
    return F.mse_loss(reconstruction.image.float(), images.float()), divergence


def cross_entropy(logits: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    return weighted_mean(F.binary_cross_entropy_with_logits(logits, targets, reduction="none"), known)


@dataclass(frozen=True)
class DCAWLoss:
    """The whole loss. The defaults are the paper's; a weight of zero switches its term off.

    Attributes:
        adaptive: Weight the two Dice losses adaptively, instead of adding them.
        side_weight: The weight of each coarser output under deep supervision.
        cross_entropy_weight: Not in the paper. It makes probabilities estimate the fraction of a pixel covered.
    """

    adaptive: bool = True
    side_weight: float = 1.0
    compactness_weight: float = 1.0
    compactness_beyond_target: bool = False
    presence_weight: float = 1.0
    vae_weight: float = 0.1
    cross_entropy_weight: float = 0.0

    def __call__(self, outputs: TrainingOutputs, images: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        stages = [logits.float().sigmoid() for logits in outputs.logits]
        finest, *sides = (self._dice(probabilities, targets, known) for probabilities in stages)
        total = finest + self.side_weight * sum(sides)
        if self.compactness_weight:
            shape = compactness_loss(stages[0] * known, targets * known, beyond_target=self.compactness_beyond_target)
            total = total + self.compactness_weight * shape
        if self.cross_entropy_weight:
            total = total + self.cross_entropy_weight * cross_entropy(outputs.logits[0].float(), targets, known)
        return total + self.of_branches(outputs, images, targets)

    def of_branches(self, outputs: TrainingOutputs, images: Tensor, targets: Tensor) -> Tensor:
        """The terms of the gate and of the VAE."""
        total = images.new_zeros(())
        if outputs.presence is not None:
            present = targets.flatten(1).amax(1) > 0.5
            classes = torch.stack([~present, present], dim=1).float()
            total = total + self.presence_weight * F.binary_cross_entropy_with_logits(outputs.presence.float(), classes)
        if outputs.reconstruction is not None:
            total = total + self.vae_weight * sum(vae_losses(outputs.reconstruction, images))
        return total

    def _dice(self, probabilities: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        losses = dice_losses(probabilities, targets, known)
        return adaptive_weighted_sum(losses) if self.adaptive else losses.sum()
