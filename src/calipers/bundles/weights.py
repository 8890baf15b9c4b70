"""Building a bundle's torch module, and storing its weights compactly."""

from __future__ import annotations

import io
import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from calipers.bundles.bundle import Bundle
from calipers.bundles.configs import build
from calipers.errors import CalipersError
from calipers.files import replacing

_MIN_WEIGHTS_TO_ROUND = 4096


def build_network(bundle: Bundle, options: Mapping[str, Any] | None = None) -> nn.Module:
    """The bundle's module with fresh weights. `options` replace arguments of its `network_def`."""
    changed = {"network_def": {**bundle.network_def, **options}} if options else {}
    return build({**bundle.inference, **changed}, "network_def", bundle.folder)


def load_network(bundle: Bundle) -> nn.Module:
    """The bundle's module with its trained weights, ready for inference.

    Args:
        bundle: From `find_bundle`.

    Example:
        >>> load_network(find_bundle("fetal_head")).outline
    """
    network = build_network(bundle)
    load_weights(network, bundle.weights_path)
    return network.eval()


def read_weights(path: Path) -> Any:
    """A checkpoint's state dict."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch does not check these sums itself
                raise zipfile.BadZipFile("a checksum does not match")
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise CalipersError(f"the checkpoint {path} holds more than weights, and could run code") from error
    except Exception as error:  # zipfile, zlib and torch each have their own
        raise CalipersError(f"the checkpoint {path} is missing or damaged: {str(error)[:120]}") from error
    return state.get("model", state) if isinstance(state, Mapping) else state  # MONAI's CheckpointSaver may nest it


def load_weights(network: nn.Module, path: Path) -> None:
    """Load every weight or raise: a checkpoint that is damaged, untrained or another network's is an error."""
    state = read_weights(path)
    try:
        network.load_state_dict(state)
    except (RuntimeError, AttributeError, TypeError) as error:
        raise CalipersError(f"the checkpoint {path} is not for this bundle's network: {str(error)[:200]}") from error
    if not all(torch.isfinite(tensor).all() for tensor in state.values()):
        raise CalipersError(f"the checkpoint {path} is damaged: some weights are not numbers")
    steps_seen = [tensor for name, tensor in state.items() if name.endswith("num_batches_tracked")]
    if steps_seen and not any(steps_seen):
        raise CalipersError(f"the checkpoint {path} has never been trained")


def save_weights(state: Mapping[str, Tensor], path: Path, bits: int = 16) -> None:
    """Write a plain state dict that any torch program can load.

    Kernels are stored in half precision. With fewer `bits`, large kernels are first rounded to that
    many, which lets the file's compression bring them to about `bits` bits a weight.
    """
    packed = io.BytesIO()
    torch.save({name: _stored(tensor.detach().cpu(), bits) for name, tensor in state.items()}, packed)
    with (
        replacing(path) as partial,
        zipfile.ZipFile(packed) as plain,
        zipfile.ZipFile(partial, "w") as deflated,
    ):
        for name in plain.namelist():
            deflated.writestr(zipfile.ZipInfo(name), plain.read(name), zipfile.ZIP_DEFLATED)


def _stored(tensor: Tensor, bits: int) -> Tensor:
    # Biases and normalisation statistics are few, and can exceed half precision's range.
    if not tensor.is_floating_point() or tensor.ndim < 2:
        return tensor.clone()
    if bits < 16 and tensor.numel() >= _MIN_WEIGHTS_TO_ROUND:
        tensor = tensor.float()
        # A step that is a power of two leaves zeros in the low bits of each half-precision number.
        largest = tensor.flatten(1).abs().amax(1).clamp_min(1e-6).view(-1, *[1] * (tensor.ndim - 1))
        step = 2 ** torch.ceil(torch.log2(largest / 2 ** (bits - 1)))
        tensor = torch.round(tensor / step) * step
    return tensor.half().contiguous()
