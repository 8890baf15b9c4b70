"""What the two left-ventricle bundles are trained for."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional

from calipers.networks.dcaw_losses import weighted_mean
from calipers.networks.fcn_keypoints import FCN8s
from calipers.networks.layers import enlarge
from calipers.networks.pretrained import imagenet_weights
from calipers.networks.ventricle import STRIDE
from calipers.training.left_ventricle.augment import halved
from calipers.training.objective import Batch, Objective

VGG16_MODEL = "timm/vgg16.tv_in1k"
_RULED_OUT_LOGIT = -20.0
_dice_losses = DiceLoss(reduction="none", smooth_nr=1, smooth_dr=1)


class PartialLabelLoss:
    """Cross-entropy and Dice. A label that a mask lacks is not taught as absent: it may just not be drawn."""

    def __call__(self, logits: Tensor, labels: Tensor, drawn: Tensor) -> Tensor:
        """`logits` start with the background's, which `labels` and `drawn` (batch, labels) leave out."""
        probabilities = logits.softmax(1)[:, 1:]
        of_drawn = probabilities * drawn[..., None, None]
        rest, predicted_rest = ((1 - share.sum(1)).clamp(1e-6, 1) for share in (labels, of_drawn))
        entropy = -((labels * logits.log_softmax(1)[:, 1:]).sum(1) + rest * predicted_rest.log()).mean((1, 2))
        misfit = _dice_losses(probabilities, labels).flatten(1)
        of_cavity = weighted_mean(entropy + misfit[:, 0], drawn[:, 0])
        return 2 * of_cavity + weighted_mean(misfit[:, 1:], drawn[:, 1:])


class CavityLoss(PartialLabelLoss):
    """The FCN's softmax loss, as in its paper, on hearts and other pictures alike. Dice is our addition."""

    def __init__(self, dice_weight: float = 0.0) -> None:
        self.dice_weight = dice_weight

    def __call__(self, logits: Tensor, labels: Tensor, drawn: Tensor) -> Tensor:
        margin = logits[:, 1:] - logits[:, :1]
        misfit = weighted_mean(_dice_losses(margin.sigmoid(), labels).flatten(1), drawn)
        return 5 * functional.binary_cross_entropy_with_logits(margin, labels) + self.dice_weight * misfit


class _VentricleObjective(Objective):
    def _label_loss(self, logits: Tensor, labels: Tensor, drawn: Tensor) -> Tensor:
        """Any other loss than ours sees hearts alone, with the labels that were not drawn as background."""
        if isinstance(self.loss, PartialLabelLoss):
            return self.loss(logits, labels, drawn)
        hearts = drawn[:, 0] > 0
        logits, labels, is_drawn = logits[hearts], labels[hearts], drawn[hearts, :, None, None] > 0
        undrawn = logits[:, 1:].masked_fill(is_drawn, -torch.inf)
        background = torch.cat([logits[:, :1], undrawn], 1).logsumexp(1, keepdim=True)
        logits = torch.cat([background, logits[:, 1:].where(is_drawn, background + _RULED_OUT_LOGIT)], 1)
        target = torch.cat([(1 - labels.sum(1, keepdim=True)).clamp_min(0), labels], 1)
        if any(getattr(part, "to_onehot_y", False) for part in self.modules()):
            target = target.argmax(1, keepdim=True)
        return self.loss(logits, target).mean()


class TwoLooksObjective(_VentricleObjective):
    """Labels, keypoints and presence, for the locator on wide views and the outliner on close ones.

    The outliner also learns its findings, the cavity's volume, and the ratio of the volumes at ED and ES.
    """

    def initialise(self) -> None:
        for part in (self.network.locator, self.network.outliner):
            part.segmenter.encoder.load_imagenet()

    def forward(self, batch: Batch) -> Tensor:
        close, wide = self.network.outliner.maps(batch["close_image"]), self.network.locator.maps(batch["wide_image"])
        for maps in (close, wide):
            maps[0] = enlarge(maps[0].contiguous(), STRIDE // 2)
        outlining = self._look_loss(close, batch, "close", keypoint_weight=0.05, presence_weight=0.1)
        locating = self._look_loss(wide, batch, "wide", keypoint_weight=0.3, presence_weight=0.5)
        inspecting = sum(_findings_loss(logits, batch["findings"]) for logits in close[3:])
        return outlining + locating + 0.4 * _volume_loss(close[0], batch) + 0.3 * inspecting

    def segment(self, batch: Batch, network: nn.Module) -> Tensor:
        """The cavity in the close view."""
        return enlarge(network(batch["close_image"]).contiguous(), STRIDE // 2).argmax(1, keepdim=True) == 1

    def prepare_batch(self, batch: Batch, *_: object) -> tuple[Batch, Tensor]:
        return batch, batch["close_labels"][:, :1] > 0.5

    def _look_loss(
        self, maps: Sequence[Tensor], batch: Batch, view: str, keypoint_weight: float, presence_weight: float
    ) -> Tensor:
        logits, heatmaps, presence = maps[:3]
        drawn = batch[f"{view}_drawn"]
        is_heart = drawn[:, 0]
        # Only presence learns from pictures without a heart, so that an unfamiliar heart keeps a whole outline.
        return (
            self._label_loss(logits, batch[f"{view}_labels"], drawn)
            + keypoint_weight * weighted_mean(_heatmap_loss(heatmaps, batch[f"{view}_keypoints"]), is_heart)
            + presence_weight * functional.binary_cross_entropy_with_logits(presence, 0.005 + 0.99 * is_heart)
        )


class KeypointHullObjective(_VentricleObjective):
    """`loss` for the FCN, and the paper's Euclidean loss for the keypoints."""

    def initialise(self) -> None:
        if isinstance(self.network.segmenter, FCN8s):
            self.network.segmenter.load_vgg16(imagenet_weights(VGG16_MODEL))

    def forward(self, batch: Batch) -> Tensor:
        image, is_heart = batch["wide_image"], batch["wide_drawn"][:, :1]
        label_loss = self._label_loss(halved(self.network(image).float()), batch["wide_labels"][:, :1], is_heart)
        targets = (2 * batch["wide_keypoints"] + 1) / image.shape[-1] - 1
        squared_distances = (self.network.keypoints(image).float() - targets).square().sum((1, 2))
        return label_loss + weighted_mean(squared_distances / 2, is_heart[:, 0])

    def segment(self, batch: Batch, network: nn.Module) -> Tensor:
        """The cavity, by the segmenter alone."""
        return halved(network(batch["wide_image"])).argmax(1, keepdim=True)

    def prepare_batch(self, batch: Batch, *_: object) -> tuple[Batch, Tensor]:
        return batch, batch["wide_labels"][:, :1] > 0.5

    def inference_changes(self, network_options: Mapping[str, Any]) -> dict[str, Any]:
        """What the trained bundle's inference.json must say differently, if its pictures have another size."""
        if not (side := network_options.get("side")):
            return {}
        shapes = {f"pipeline#networks#{name}#input_shape": [1, side, side] for name in ("segmenter", "keypoints")}
        return {"inferer#side": side, **shapes}


def _volume_loss(logits: Tensor, batch: Batch) -> Tensor:
    """The relative error of the discs' volume, and its change between the phases, which is what spoils an EF."""
    cavities = (logits.softmax(1)[:, 1], batch["close_labels"][:, 0])
    predicted, drawn = ((cavity.sum(2).square().sum(1) + 1).log() for cavity in cavities)
    errors = predicted - drawn
    is_whole = (batch["findings"][:, 1:].sum(1) < 0.5).float()
    first, second = slice(len(batch["paired"])), slice(len(batch["paired"]), 2 * len(batch["paired"]))
    changes, is_pair = errors[first] - errors[second], batch["paired"] * is_whole[first] * is_whole[second]
    return 0.5 * weighted_mean(errors.abs().clamp(max=0.5), is_whole) + weighted_mean(
        changes.abs().clamp(max=0.5), is_pair
    )


def _findings_loss(logits: Tensor, findings: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, 0.005 + 0.99 * findings.nan_to_num(), reduction="none")
    return weighted_mean(losses, findings.isfinite().float()) * findings.shape[1]


def _heatmap_loss(heatmaps: Tensor, keypoints: Tensor) -> Tensor:
    """Cross-entropy over each map's cells, against a Gaussian of one cell round the keypoint."""
    cells = (keypoints + 0.5) / STRIDE - 0.5
    x, y = (torch.arange(length, device=heatmaps.device) for length in heatmaps.shape[:1:-1])
    distances = (x - cells[..., 0, None, None]) ** 2 + (y[:, None] - cells[..., 1, None, None]) ** 2
    targets = (-distances / 2).flatten(2).softmax(2)
    return -(targets * heatmaps.flatten(2).log_softmax(2)).sum(2).mean(1)
