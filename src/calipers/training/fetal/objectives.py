"""What the abdomen's and the femur's bundles are trained for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from calipers.bundles.bundle import find_bundle
from calipers.bundles.weights import read_weights
from calipers.networks.femur import CELL_PX
from calipers.training.fetal.strips import edge_loss
from calipers.training.objective import Batch, Objective


class _TwoLooks(Objective):
    """The outline's `loss` and the second look's, side by side. A fresh network starts from the bundle `start_from`."""

    def __init__(self, network: Any, loss: Callable[..., Tensor], start_from: str) -> None:
        super().__init__(network, loss)
        self.start_from = start_from

    def outline_loss(self, batch: Batch) -> Tensor:
        logits = self.network.outline(batch["image"]).float()
        return self.loss(logits, torch.sigmoid(-1.5 * batch["distance"])).mean()

    def segment(self, batch: Batch, network: nn.Module) -> Tensor:
        return network(batch["image"]) > 0

    def prepare_batch(self, batch: Batch, *_: object) -> tuple[Batch, Tensor]:
        return batch, batch["distance"] < 0

    def start(self, module: nn.Module, source: str) -> None:
        """Give a module the weights of the one named `source` in `start_from`, which may be deeper."""
        weights = read_weights(find_bundle(self.start_from).weights_path)
        module.load_state_dict({name: weights[f"{source}.{name}"] for name in module.state_dict()})


class AbdomenObjective(_TwoLooks):
    def initialise(self) -> None:
        self.start(self.network.outline, "outline")
        self.start(self.network.edge, "edge")

    def forward(self, batch: Batch) -> Tensor:
        return self.outline_loss(batch) + edge_loss(self.network.edge(batch["strip"]), batch["offsets"])


class FemurObjective(_TwoLooks):
    def initialise(self) -> None:
        self.start(self.network.outline.encoder, "outline.encoder")
        self.start(self.network.ends.cells.encoder, "outline.encoder")
        nn.init.constant_(self.network.outline.head.bias, -3.0)  # a bar covers little of a picture

    def forward(self, batch: Batch) -> Tensor:
        logits, places = self.network.ends.votes(batch["view"])
        return self.outline_loss(batch) + _ends_loss(logits, places, batch["ends"])


def _ends_loss(logits: Tensor, places: Tensor, ends: Tensor) -> Tensor:
    """The votes should be likely to fall near each end, and their mean should fall on it, above all along the bone."""
    misses = (places - ends[..., None]) / CELL_PX
    nearness = -(misses[:, :, 0].abs() / 0.5 + misses[:, :, 1].abs() / 0.7)
    log_likelihood = (logits.log_softmax(2) + nearness).logsumexp(2)
    errors = (logits.softmax(2)[:, :, None] * misses).sum(3).abs()
    return 0.3 * -log_likelihood.mean() + 0.6 * errors[..., 0].mean() + 0.15 * errors[..., 1].mean()
