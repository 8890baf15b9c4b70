"""The convolutional MobileNetV4-Small encoder (Qin et al. 2024, arXiv:2404.10518), for grey images."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from calipers.networks.layers import ConvNorm
from calipers.networks.pretrained import imagenet_weights

IMAGENET_MODEL = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
_GREY_MEAN, _GREY_DEVIATION = 0.3, 0.25


class _Block(NamedTuple):
    first_kernel: int  # 0 for no depthwise convolution before the expansion
    middle_kernel: int  # 0 for none inside it
    expanded: int


_STAGE_16 = [_Block(5, 5, 192), *[_Block(0, 3, 192)] * 4, _Block(3, 0, 384)]
_STAGE_32 = [_Block(3, 3, 576), _Block(5, 5, 512), _Block(0, 5, 512), _Block(0, 5, 384), *[_Block(0, 3, 512)] * 2]


class InvertedBottleneck(nn.Module):
    def __init__(self, inputs: int, outputs: int, block: _Block) -> None:
        super().__init__()
        self.keeps_size = inputs == outputs
        first, middle, expanded = block
        # The layers have the names of the published weights.
        self.layers = nn.Sequential()
        if first:
            self.layers.add_module("dw_start", ConvNorm(inputs, inputs, first, groups=inputs, relu=False))
        self.layers.add_module("pw_exp", ConvNorm(inputs, expanded, 1))
        if middle:
            self.layers.add_module(
                "dw_mid", ConvNorm(expanded, expanded, middle, 1 if self.keeps_size else 2, expanded)
            )
        self.layers.add_module("pw_proj", ConvNorm(expanded, outputs, 1, relu=False))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features) if self.keeps_size else self.layers(features)


class MobileNetEncoder(nn.Module):
    """Grey levels from 0 to 1 in; features at strides 2, 4, 8, 16 and 32 out, with `channels` channels.

    Args:
        deep_blocks: How many of the six blocks at stride 32 to keep. They hold most of the weights.
    """

    def __init__(self, deep_blocks: int = 6) -> None:
        super().__init__()
        self.channels = [32, 32, 64, 96, 128]
        self.stages = nn.ModuleList(
            [
                ConvNorm(1, 32, stride=2),
                nn.Sequential(ConvNorm(32, 32, stride=2), ConvNorm(32, 32, 1)),
                nn.Sequential(ConvNorm(32, 96, stride=2), ConvNorm(96, 64, 1)),
                _stage(64, 96, _STAGE_16),
                _stage(96, 128, _STAGE_32[:deep_blocks]),
            ]
        )
        self.mean, self.deviation = _GREY_MEAN, _GREY_DEVIATION

    def forward(self, image: Tensor) -> list[Tensor]:
        features = (image - self.mean) / self.deviation
        pyramid = []
        for stage in self.stages:
            features = stage(features)
            pyramid.append(features)
        return pyramid

    @torch.no_grad()
    def load_imagenet(self) -> None:
        """Start from timm's ImageNet weights, with the first filters summed over colour."""
        weights = imagenet_weights(IMAGENET_MODEL)
        weights["conv_stem.weight"] = weights["conv_stem.weight"].float().sum(1, keepdim=True)
        for name, layer in self.stages.named_modules():
            if isinstance(layer, ConvNorm):
                stage, *place = name.replace(".layers", "").split(".")
                block = ".".join(["blocks", str(int(stage) - 1), *place])
                convolution, norm = (
                    (f"{block}.conv", f"{block}.{'bn' if place[1:] else 'bn1'}") if place else _STEM_NAMES
                )
                layer[0].weight.copy_(weights[f"{convolution}.weight"])  # type: ignore[operator]
                for key in ("weight", "bias", "running_mean", "running_var"):
                    getattr(layer[1], key).copy_(weights[f"{norm}.{key}"])


_STEM_NAMES = ("conv_stem", "bn1")


def _stage(inputs: int, outputs: int, blocks: list[_Block]) -> nn.Sequential:
    return nn.Sequential(
        *(InvertedBottleneck(outputs if index else inputs, outputs, block) for index, block in enumerate(blocks))
    )
