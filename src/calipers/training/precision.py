"""Mixed precision, on the devices where it is faster."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def mixed_precision(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Run `network` in bfloat16 where the device computes in it natively."""
    # On a CPU, the gradient of a wide depthwise convolution is many times slower in bfloat16.
    slow = [
        layer
        for layer in (network.modules() if device.type == "cpu" else ())
        if isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.kernel_size[0] > 3
    ]
    for layer in slow:
        layer.forward = partial(_in_float32, layer)  # type: ignore[method-assign]
    try:
        with torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device)):
            yield
    finally:
        for layer in slow:
            del layer.forward


def _in_float32(layer: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(layer, features.float()).to(features.dtype)
