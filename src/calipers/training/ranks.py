"""Keeping the processes that `torchrun` starts in step. In a process on its own, nothing here does anything."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch import distributed as dist

from calipers.errors import CalipersError

Value = TypeVar("Value")


@dataclass(frozen=True)
class Ranks:
    """This process, on its `device`, as number `index` of `count`.

    Gradients are averaged here and not by DistributedDataParallel, which sees only calls to `forward`:
    an objective calls several of its network's parts.
    """

    device: torch.device
    index: int = 0
    count: int = 1
    joined: bool = False

    @property
    def is_first(self) -> bool:
        return self.index == 0

    def first_ones(self, value: Value) -> Value:
        """The first rank's `value`."""
        box = [value]
        if self.joined:
            dist.broadcast_object_list(box, 0, device=torch.device("cpu"))
        return box[0]

    def copy_first(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.joined else ():
            shared = tensor.detach().contiguous()
            dist.broadcast(shared, 0)
            tensor.detach().copy_(shared)

    def mean(self, number: float) -> float:
        total = torch.tensor(number, dtype=torch.float64)
        if self.joined:
            dist.all_reduce(total)
        return total.item() / self.count

    def average_gradients(self, network: nn.Module) -> None:
        if not self.joined:
            return
        # A part that no rank used must keep no gradient, or its weights would decay.
        users = torch.tensor([int(parameter.grad is not None) for parameter in network.parameters()])
        dist.all_reduce(users)
        used = [parameter for parameter, count in zip(network.parameters(), users.tolist(), strict=True) if count]
        flat = torch.cat([(torch.zeros_like(each) if each.grad is None else each.grad).flatten() for each in used])
        dist.all_reduce(flat)
        for parameter, mean in zip(used, flat.div_(self.count).split([each.numel() for each in used]), strict=True):
            parameter.grad = torch.empty_like(parameter).copy_(mean.view(parameter.shape))


@contextmanager
def joining_ranks(device_name: str | torch.device, *, required: bool) -> Iterator[Ranks]:
    """Join the others if `torchrun` started this process, each on a GPU of its own if the device is CUDA."""
    device = _usable(device_name)
    if not (dist.is_available() and (dist.is_initialized() or dist.is_torchelastic_launched())):
        if required:
            raise CalipersError("multi_gpu_train.json is for a command that torchrun starts")
        yield Ranks(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        if device.index >= torch.cuda.device_count():
            raise CalipersError(f"torchrun started more processes than there are GPUs ({torch.cuda.device_count()})")
        torch.cuda.set_device(device)
    ours = not dist.is_initialized()
    if ours:
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(device, dist.get_rank(), dist.get_world_size(), joined=True)
    finally:
        if ours:
            dist.destroy_process_group()


def _usable(name: str | torch.device) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise CalipersError(f"there is no device {name!r}; give cpu or cuda") from error
    if device.type == "cuda" and not torch.cuda.is_available():
        raise CalipersError("CUDA was asked for, but torch finds no GPU")
    return device
