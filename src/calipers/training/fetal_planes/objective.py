"""What the plane classifier is trained for."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from calipers.networks.planes import PlaneNet
from calipers.training.fetal_planes.views import UNKNOWN
from calipers.training.objective import Batch, Objective
from calipers.transforms.fetal_planes import CHECK_LOGITS, HEAD_PLANE_LOGITS, KIND_LOGITS

_CHECK_SMOOTHING = 0.005


class PlaneObjective(Objective):
    """`loss` is that of the kinds and of the head planes. It gets logits and class numbers.

    With `last_layers_only`, all else stays as it is, so that a few new pictures cannot undo what many taught.
    """

    def __init__(self, network: PlaneNet, loss: Callable[..., Tensor], last_layers_only: bool = False) -> None:
        super().__init__(network, loss)
        self.frozen = [network.encoder, network.features] if last_layers_only else []
        for module in self.frozen:
            module.requires_grad_(False)

    def initialise(self) -> None:
        self.network.encoder.load_imagenet()

    def forward(self, batch: Batch) -> Tensor:
        for module in self.frozen:
            module.eval()
        output = self.network(batch["image"]).float()
        kinds, head_planes, checks = (output[:, part] for part in (KIND_LOGITS, HEAD_PLANE_LOGITS, CHECK_LOGITS))
        total = 0 * output.sum()  # a small batch may have no answer for one of them
        for logits, answers in ((kinds, batch["kind"]), (head_planes, batch["head_plane"])):
            if (known := answers != UNKNOWN).any():
                total = total + self.loss(logits[known], answers[known])
        for logits, answers, weight in ((checks[:, 0], batch["on_head"], 1.5), (checks[:, 1], batch["covered"], 0.7)):
            if (known := answers != UNKNOWN).any():
                smoothed = answers[known].float().clamp(_CHECK_SMOOTHING, 1 - _CHECK_SMOOTHING)
                total = total + weight * functional.binary_cross_entropy_with_logits(logits[known], smoothed)
        return total

    def segment(self, batch: Batch, network: nn.Module) -> Tensor:
        return network(batch["image"])[:, KIND_LOGITS]

    def prepare_batch(self, batch: Batch, *_: object) -> tuple[Batch, Tensor]:
        return batch, batch["kind"]
