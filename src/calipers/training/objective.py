"""What a network is trained for."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

Batch = Mapping[str, Tensor]


class Objective(nn.Module):
    """A module whose `forward` takes a batch and returns the whole loss of all the bundle's networks.

    `loss` is the segmentation's part of that. Any of MONAI's will do: it gets logits and a target of their shape.
    """

    def __init__(self, network: Any, loss: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network = network
        self.loss = loss

    def initialise(self) -> None:
        """Load whatever a fresh network starts from, such as an ImageNet encoder."""

    def segment(self, batch: Batch, network: nn.Module) -> Tensor:
        """The evaluator's inferer: a binary channel for each region that is scored."""
        raise NotImplementedError

    def prepare_batch(self, batch: Batch, *_: object) -> tuple[Batch, Tensor]:
        """For the evaluator: the batch, and the true answer to `segment`."""
        raise NotImplementedError
