"""MONAI's trainer, for batches that are augmented on the device and an objective that returns the loss."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from ignite.engine import Events
from ignite.metrics import Average
from monai.engines import IterationEvents, SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from calipers.errors import CalipersError
from calipers.training.objective import Batch, Objective
from calipers.training.ranks import from_first_rank, rank, rank_count


class Trainer(SupervisedTrainer):
    """Each step's output is `[{"loss": …}]`, and each epoch's metric is the mean `loss`.

    Args:
        objective: Holds the network. Under `torchrun` it runs in `DistributedDataParallel`.
        inferer: Called as `inferer(batch, objective)`.
        step_handlers: The recipe's own, such as the schedule. `train_handlers` can be replaced without losing them.
    """

    def __init__(
        self,
        device: torch.device,
        max_epochs: int,
        train_data_loader: Batches,
        objective: Objective,
        optimizer: torch.optim.Optimizer,
        inferer: Inferer,
        max_gradient_norm: float = 5.0,
        step_handlers: Sequence[Any] = (),
        train_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(
            device,
            max_epochs,
            train_data_loader,
            objective.network,
            optimizer,
            objective.to(device),
            inferer=inferer,
            key_train_metric={"loss": Average(lambda output: output[0]["loss"], device=device)},
            metric_cmp_fn=operator.lt,
            train_handlers=[*step_handlers, *train_handlers],
            decollate=False,
        )
        self.max_gradient_norm = max_gradient_norm
        self.add_event_handler(Events.EPOCH_STARTED, lambda: objective.train())

    def _iteration(self, engine: SupervisedTrainer, batchdata: Any) -> Any:
        # Not before the first step, because wrapping copies rank 0's starting weights to the others.
        # A static graph may leave a part unused, such as a frozen encoder.
        if rank_count() > 1 and isinstance(self.loss_function, Objective):
            self.loss_function = DistributedDataParallel(self.loss_function, static_graph=True)
        loss = self.inferer(batchdata, self.loss_function)
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), self.max_gradient_norm)
        self.fire_event(IterationEvents.BACKWARD_COMPLETED)
        self.optimizer.step()
        return [{"loss": loss.detach()}]


class Batches:
    """A loader for a dataset that has `to(device)` and `batch(indices, augment)`.

    For `training`, each rank takes `batch_size` augmented examples at a time from its share of a shuffled epoch.
    """

    def __init__(self, dataset: Any, batch_size: int, device: torch.device, training: bool = False) -> None:
        if batch_size < 1:
            raise CalipersError("the batch size must be above zero")
        if training and len(dataset) < rank_count():
            raise CalipersError(f"{len(dataset)} labelled examples are too few for {rank_count()} process(es)")
        self.dataset, self.device, self.training = dataset, device, training
        self.batch_size = min(batch_size, len(dataset) // rank_count()) if training else batch_size

    def __len__(self) -> int:
        if self.training:
            return len(self.dataset) // rank_count() // self.batch_size
        return len(range(0, len(self.dataset), self.batch_size))

    def __iter__(self) -> Iterator[Batch]:
        self.dataset.to(self.device)
        order = torch.arange(len(self.dataset))
        if self.training:
            order = from_first_rank(torch.randperm(len(order)))[rank() :: rank_count()]
        for indices in order.to(self.device).split(self.batch_size)[: len(self)]:
            yield self.dataset.batch(indices, self.training)


class MixedPrecisionInferer(Inferer):
    """Runs in bfloat16 on a device that computes in it natively. `SimpleInferer` in its place keeps to float32."""

    def __init__(self, device: torch.device) -> None:
        self.device_type = device.type
        if device.type == "cuda":
            self.enabled = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            self.enabled = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()

    def __call__(self, inputs: Batch, network: nn.Module) -> Tensor:  # type: ignore[override]
        layers = network.modules() if self.enabled and self.device_type == "cpu" else ()
        slow = [layer for layer in layers if isinstance(layer, nn.Conv2d) and _is_slow_in_bfloat16(layer)]
        for layer in slow:
            layer.forward = partial(_in_float32, layer)  # type: ignore[method-assign]
        try:
            with torch.autocast(self.device_type, torch.bfloat16, enabled=self.enabled):
                return network(inputs)
        finally:
            for layer in slow:
                del layer.forward


def _is_slow_in_bfloat16(layer: nn.Conv2d) -> bool:
    """On a CPU, the gradient of a wide or strided depthwise convolution takes many times as long."""
    return layer.groups > 1 and (layer.kernel_size[0] > 3 or layer.stride[0] > 1)


def _in_float32(layer: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(layer, features.float()).to(features.dtype)


class WeightAverage(AveragedModel):
    """A handler whose `module` is the running average of a trainer's network. A `decay` of 0 keeps the last weights."""

    def __init__(self, network: nn.Module, decay: float) -> None:
        super().__init__(network, use_buffers=True)
        self.decay = decay

    def attach(self, engine: SupervisedTrainer) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._update)

    def _update(self, engine: SupervisedTrainer) -> None:
        steps = engine.state.iteration - 1
        decay = min(self.decay, steps / (steps + 10))  # or a young average would hold on to the starting weights
        # An update takes milliseconds, which a GPU would wait for, and a slow average needs few.
        interval = 4 if decay > 0.97 else 1
        if steps % interval == 0:
            self.n_averaged.fill_(steps)  # a resumed run does not start from 0
            self.multi_avg_fn = partial(_average, get_ema_multi_avg_fn(decay**interval))
            self.update_parameters(engine.network)


def _average(of_weights: Callable[..., None], averaged: list[Tensor], current: list[Tensor], steps: Tensor) -> None:
    """Counts, such as batch normalisation's of its batches, are copied."""
    if averaged[0].is_floating_point():
        of_weights(averaged, current, steps)
    else:
        torch._foreach_copy_(averaged, current)


def parameter_groups(network: nn.Module) -> list[dict[str, Any]]:
    """An optimizer's `params`, with no weight decay for biases and normalisation."""
    return [
        {"params": [parameter for parameter in network.parameters() if parameter.ndim > 1]},
        {"params": [parameter for parameter in network.parameters() if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
