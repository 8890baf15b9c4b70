"""ImageNet weights to start training from. Inference never needs them."""

import os
from pathlib import Path

from torch import Tensor

from calipers.errors import CalipersError


def imagenet_weights(model: str) -> dict[str, Tensor]:
    """A Hugging Face model's tensors. Offline, put them in $CALIPERS_PRETRAINED/OWNER/NAME.safetensors."""
    try:
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file
    except ImportError as error:
        raise CalipersError(
            "training from scratch needs the extra [pretrained]: pip install '.[pretrained]'"
        ) from error
    folder = os.environ.get("CALIPERS_PRETRAINED")
    try:
        return load_file(
            Path(folder, f"{model}.safetensors") if folder else hf_hub_download(model, "model.safetensors")
        )
    except Exception as error:
        raise CalipersError(f"the ImageNet weights {model} cannot be fetched: {error}") from error
