"""DCAW-Net: UNet 3+ with a class-guided gate, deep supervision and a VAE branch.

Gao and Gao 2022, doi:10.19734/j.issn.1001-3695.2021.09.0440. Its losses are in `dcaw_losses`.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from calipers.networks.layers import ConvNorm, EnlargingConvNorm, enlarge

SCALES = 5
LATENT_SIZE = 128


class DecoderStage(nn.Module):
    """Brings the features of several scales to one scale, gives each `width` channels, and fuses them."""

    def __init__(self, scale: int, source_channels: dict[int, int], width: int) -> None:
        super().__init__()
        self.scale = scale
        self.sources = list(source_channels)
        self.branches = nn.ModuleList(
            EnlargingConvNorm(channels, width, 1 << max(source - scale, 0))
            for source, channels in source_channels.items()
        )
        self.fuse = ConvNorm(len(self.sources) * width, SCALES * width)

    def forward(self, features: list[Tensor]) -> Tensor:
        joined = []
        for index, branch in enumerate(self.branches):
            source = self.sources[index]
            factor = 1 << abs(source - self.scale)
            joined.append(branch(F.max_pool2d(features[source], factor) if source < self.scale else features[source]))
        return self.fuse(torch.cat(joined, dim=1))


@dataclass(frozen=True)
class Reconstruction:
    """The VAE's picture of the input, and the Gaussian that its code was drawn from."""

    image: Tensor
    mean: Tensor
    log_variance: Tensor


class VariationalBranch(nn.Module):
    """Reconstructs the input from a 128-number code of the deepest features, to regularise the encoder."""

    def __init__(self, deepest_channels: int, image_channels: int, width: int) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            ConvNorm(deepest_channels, 16), nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(256, 2 * LATENT_SIZE)
        )
        self.expand = nn.Sequential(nn.Linear(LATENT_SIZE, 256), nn.ReLU(), nn.Unflatten(1, (16, 4, 4)))
        channels = [16, 4 * width, 2 * width, width, width]
        self.stages = nn.ModuleList(ConvNorm(channels[i], channels[i + 1]) for i in range(SCALES - 1))
        self.output = nn.Conv2d(width, image_channels, 1)

    def reconstruct(self, deepest: Tensor) -> Reconstruction:
        mean, log_variance = self.encode(deepest).float().chunk(2, dim=1)
        log_variance = log_variance.clamp(-10, 10)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        features = F.interpolate(self.expand(code), deepest.shape[-2:], mode="bilinear")
        for stage in self.stages:
            features = enlarge(stage(features), 2)
        return Reconstruction(self.output(features), mean, log_variance)


@dataclass(frozen=True)
class TrainingOutputs:
    """Everything that the losses need. A part that is switched off is None.

    Attributes:
        logits: (batch, 2, rows, columns) for each supervised stage, finest first, before the gate.
        presence: (batch, 2) logits of "no vessel" and "a vessel".
    """

    logits: list[Tensor]
    presence: Tensor | None
    reconstruction: Reconstruction | None


class DCAWNet(nn.Module):
    """Segments the lumen (channel 0) and all that the outer wall encloses (channel 1).

    The defaults are the paper's network. Rows and columns must be multiples of 16.

    Args:
        in_channels: One for a slice alone, or more for a slice among its neighbours.
        width: Channels of the first encoder stage and of every skip connection.
        dense_skips: Join all five scales at each decoder stage. Otherwise join two, as a U-Net does.
        class_guided: Blank the output where the deepest features show no vessel.
        deep_supervision: Give every decoder stage an output in training.
        vae: Reconstruct the input in training.
    """

    def __init__(
        self,
        in_channels: int = 1,
        width: int = 64,
        *,
        dense_skips: bool = True,
        class_guided: bool = True,
        deep_supervision: bool = True,
        vae: bool = True,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        channels = [width * 2**scale for scale in range(SCALES)]
        self.encoder = nn.ModuleList(
            nn.Sequential(ConvNorm(inputs, outputs), ConvNorm(outputs, outputs))
            for inputs, outputs in zip([in_channels, *channels], channels, strict=False)
        )
        self.decoder = nn.ModuleList()
        for scale in reversed(range(SCALES - 1)):
            sources = range(SCALES) if dense_skips else (scale, scale + 1)
            self.decoder.append(DecoderStage(scale, {source: channels[source] for source in sources}, width))
            channels[scale] = SCALES * width
        supervised = channels if deep_supervision else channels[:1]
        self.heads = nn.ModuleList(nn.Conv2d(inputs, 2, 3, padding=1) for inputs in supervised)
        self.classifier = nn.Sequential(nn.Dropout(0.5), nn.Conv2d(channels[-1], 2, 1)) if class_guided else None
        self.vae = VariationalBranch(channels[-1], in_channels, width) if vae else None

    def forward(self, images: Tensor) -> Tensor:
        """Gated, nested probabilities, (batch, 2, rows, columns)."""
        features = self._features(images)
        lumen, outer = self.heads[0](features[0]).sigmoid().chunk(2, dim=1)
        probabilities = torch.cat([lumen, torch.maximum(lumen, outer)], dim=1)
        presence = self._presence(features[-1])
        if presence is None:
            return probabilities
        return probabilities * (presence[:, 1] > presence[:, 0]).to(probabilities.dtype)[:, None, None, None]

    def training_outputs(self, images: Tensor) -> TrainingOutputs:
        features = self._features(images)
        return TrainingOutputs(
            [enlarge(head(features[scale]), 2**scale) for scale, head in enumerate(self.heads)],
            self._presence(features[-1]),
            self.vae.reconstruct(features[-1]) if self.vae else None,
        )

    def _features(self, images: Tensor) -> list[Tensor]:
        """The decoder's features at each scale, finest first. The last is the encoder's deepest."""
        features: list[Tensor] = []
        for block in self.encoder:
            features.append(block(F.max_pool2d(features[-1], 2) if len(features) > 0 else images))
        for index, stage in enumerate(self.decoder):
            features[-2 - index] = stage(features)
        return features

    def _presence(self, deepest: Tensor) -> Tensor | None:
        if self.classifier is None:
            return None
        return self.classifier(deepest).amax(dim=(2, 3))
