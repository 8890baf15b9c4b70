"""Joining the processes that `torchrun` starts. A process on its own is rank 0 of 1."""

import atexit
import gc
import os
from typing import TypeVar

import torch
from torch import distributed as dist

from calipers.errors import CalipersError
from calipers.machine import best_device

Value = TypeVar("Value")

_SEEDS_PER_RANK = 10**9


def start_rank(device: str | torch.device | None, seed: int, distributed: bool = False) -> torch.device:
    """Join the others if `torchrun` started this process, seed its own draws, and return its own device.

    With `distributed`, a process that `torchrun` did not start is an error.
    """
    try:
        device = torch.device(device or best_device())  # evaluate.json, laid over train.json, names none
    except RuntimeError as error:
        raise CalipersError(f"there is no device {device!r}; give cpu or cuda") from error
    if device.type == "cuda" and not torch.cuda.is_available():
        raise CalipersError("CUDA was asked for, but torch finds no GPU")
    if dist.is_torchelastic_launched():
        if device.type == "cuda":
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
            if device.index >= torch.cuda.device_count():
                raise CalipersError(f"torchrun started more processes than the {torch.cuda.device_count()} GPUs")
            torch.cuda.set_device(device)
        if not dist.is_initialized():
            dist.init_process_group("nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo")
            atexit.register(_leave_group)
    elif distributed and not dist.is_initialized():
        raise CalipersError("multi_gpu_train.json is for a command that torchrun starts")
    torch.manual_seed(seed + _SEEDS_PER_RANK * rank())
    return device


def _leave_group() -> None:
    """The group's threads must end before Python does, or one that frees a tensor aborts the process."""
    gc.collect()  # a finished trainer's `DistributedDataParallel` would keep them alive
    dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def rank_count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def from_first_rank(value: Value) -> Value:
    """The `value` that rank 0 gave. Every rank must call this."""
    box = [value]
    if dist.is_initialized():
        dist.broadcast_object_list(box)
    return box[0]
