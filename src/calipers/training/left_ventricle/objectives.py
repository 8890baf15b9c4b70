"""What the two left-ventricle bundles are trained for."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from calipers.networks.fcn_keypoints import FCN8s, FCNKeypoints
from calipers.networks.pretrained import imagenet_weights
from calipers.networks.ventricle import STRIDE, TwoLooks, VentricleNet
from calipers.training.left_ventricle.augment import halved
from calipers.training.trainer import Batch

VGG16_MODEL = "timm/vgg16.tv_in1k"


class TwoLooksObjective:
    """Labels, keypoints and presence, for the locator on wide views and the outliner on close ones."""

    def initialise(self, network: TwoLooks) -> None:
        for part in (network.locator, network.outliner):
            part.segmenter.encoder.load_imagenet()

    def loss(self, network: TwoLooks, batch: Batch) -> Tensor:
        outlining = _look_loss(network.outliner, batch, "close", 0.05, 0.1)
        return outlining + _look_loss(network.locator, batch, "wide", 0.3, 0.5)

    def score(self, network: TwoLooks, batch: Batch) -> Tensor:
        """Cavity Dice in the close view."""
        cavity = _enlarged(network(batch["close_image"])).argmax(1, keepdim=True) == 1
        return _dice(cavity.float(), batch["close_labels"][:, :1].round())[:, 0]


class KeypointHullObjective:
    """The paper's softmax loss for the FCN, and its Euclidean loss for the keypoints; Dice is our addition."""

    def __init__(self, dice_weight: float = 0.0) -> None:
        self.dice_weight = dice_weight

    def initialise(self, network: FCNKeypoints) -> None:
        if isinstance(network.segmenter, FCN8s):
            network.segmenter.load_vgg16(imagenet_weights(VGG16_MODEL))

    def loss(self, network: FCNKeypoints, batch: Batch) -> Tensor:
        image, cavity, is_heart = batch["wide_image"], batch["wide_labels"][:, :1], batch["wide_drawn"][:, 0]
        margin = _cavity_margin(network, image)
        # With two classes, this is the softmax loss.
        label_loss = 5 * functional.binary_cross_entropy_with_logits(margin, cavity)
        label_loss = label_loss + self.dice_weight * _mean(1 - _dice(margin.sigmoid(), cavity)[:, 0], is_heart)
        targets = (2 * batch["wide_keypoints"] + 1) / image.shape[-1] - 1
        squared_distances = (network.keypoints(image).float() - targets).square().sum((1, 2))
        return label_loss + _mean(squared_distances / 2, is_heart)

    def score(self, network: FCNKeypoints, batch: Batch) -> Tensor:
        """Cavity Dice of the segmenter alone."""
        cavity = _cavity_margin(network, batch["wide_image"]) > 0
        return _dice(cavity.float(), batch["wide_labels"][:, :1].round())[:, 0]


def _cavity_margin(network: FCNKeypoints, image: Tensor) -> Tensor:
    logits = network(image).float()
    return halved(logits[:, 1:] - logits[:, :1])


def _look_loss(
    network: VentricleNet, batch: Batch, view: str, keypoint_weight: float, presence_weight: float
) -> Tensor:
    logits, heatmaps, presence = network.maps(batch[f"{view}_image"])
    is_heart = batch[f"{view}_drawn"][:, 0]
    # Only presence learns from pictures without a heart, so that an unfamiliar heart keeps a whole outline.
    return (
        _label_loss(_enlarged(logits), batch[f"{view}_labels"], batch[f"{view}_drawn"])
        + keypoint_weight * _mean(_heatmap_loss(heatmaps, batch[f"{view}_keypoints"]), is_heart)
        + presence_weight * functional.binary_cross_entropy_with_logits(presence, 0.005 + 0.99 * is_heart)
    )


def _label_loss(logits: Tensor, labels: Tensor, has_label: Tensor) -> Tensor:
    """Cross-entropy and Dice. A label that a mask lacks is not taught as absent: it may just not be drawn."""
    probabilities = logits.softmax(1)[:, 1:]
    drawn = probabilities * has_label[..., None, None]
    rest, predicted_rest = ((1 - share.sum(1)).clamp(1e-6, 1) for share in (labels, drawn))
    entropy = -((labels * logits.log_softmax(1)[:, 1:]).sum(1) + rest * predicted_rest.log()).mean((1, 2))
    misfit = 1 - _dice(probabilities, labels)
    return (
        2 * _mean(entropy, has_label[:, 0])
        + 2 * _mean(misfit[:, 0], has_label[:, 0])
        + _mean(misfit[:, 1:], has_label[:, 1:])
    )


def _heatmap_loss(heatmaps: Tensor, keypoints: Tensor) -> Tensor:
    """Cross-entropy over each map's cells, against a Gaussian of one cell round the keypoint."""
    cells = (keypoints + 0.5) / STRIDE - 0.5
    x, y = (torch.arange(length, device=heatmaps.device) for length in heatmaps.shape[:1:-1])
    distances = (x - cells[..., 0, None, None]) ** 2 + (y[:, None] - cells[..., 1, None, None]) ** 2
    targets = (-distances / 2).flatten(2).softmax(2)
    return -(targets * heatmaps.flatten(2).log_softmax(2)).sum(2).mean(1)


def _enlarged(logits: Tensor) -> Tensor:
    return functional.interpolate(logits.contiguous(), scale_factor=STRIDE / 2, mode="bilinear")


def _dice(first: Tensor, second: Tensor) -> Tensor:
    return (2 * (first * second).sum((2, 3)) + 1) / ((first + second).sum((2, 3)) + 1)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp_min(1)
