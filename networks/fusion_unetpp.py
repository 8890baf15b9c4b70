"""Fusion UNet++: UNet++ (Zhou et al. 2018) with a node that fuses the last three of its top row."""

from typing import Any

import torch
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

_FUSED_NODES = 3


class FusionUNetPlusPlus(nn.Module):
    """Takes (batch, in_channels, rows, columns), with sides that are multiples of `2**depth`, and gives logits.

    The defaults are the paper's network: 9.16 M parameters, and 0.04 M more for the fusion node.
    Train it on `all_outputs` with `DeepSupervisionDiceLoss`.

    Args:
        in_channels: The input's channels.
        out_channels: The channels of each output.
        width: The top row's channels; each row below doubles them.
        depth: The number of down-samplings: 3, 4 or 5.
        dropout: The rate after every convolution.
        spatial_dropout: Whether whole channels are dropped, and not single values.
        fusion: Without the fusion node this is plain UNet++.
        output: What `forward` returns: "deepest" or "fusion".
    """

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 1,
        width: int = 32,
        depth: int = 4,
        dropout: float = 0.3,
        spatial_dropout: bool = True,
        fusion: bool = True,
        output: str = "deepest",
    ) -> None:
        super().__init__()
        if depth not in (3, 4, 5):
            raise ValueError(f"depth must be 3, 4 or 5, not {depth}")
        if output not in (("deepest", "fusion") if fusion else ("deepest",)):
            raise ValueError(f"output must be 'deepest' or, with the fusion node, 'fusion', not {output!r}")

        def node(inputs: int, outputs: int) -> nn.Sequential:
            options = {"act": "relu", "norm": "batch", "dropout": dropout, "dropout_dim": 1 + spatial_dropout}
            return nn.Sequential(
                *(Convolution(2, count, outputs, adn_ordering="NAD", **options) for count in (inputs, outputs))  # type: ignore[arg-type]
            )

        widths = [width * 2**row for row in range(depth + 1)]
        self.encoder = nn.ModuleList(map(node, [in_channels, *widths], widths))
        self.columns: Any = nn.ModuleList(
            nn.ModuleList(
                node(column * widths[row] + widths[row + 1], widths[row]) for row in range(depth + 1 - column)
            )
            for column in range(1, depth + 1)
        )
        self.heads = nn.ModuleList(nn.Conv2d(width, out_channels, 1) for _ in range(depth))
        fusing = [node(_FUSED_NODES * width, width), nn.Conv2d(width, out_channels, 1)]
        self.fusion = nn.Sequential(*fusing) if fusion else None
        self.fused_nodes = _FUSED_NODES
        self.output_index = depth if output == "fusion" else depth - 1

    def forward(self, image: Tensor) -> Tensor:
        # An exported graph keeps only what this output needs.
        return self.all_outputs(image)[self.output_index]

    def all_outputs(self, image: Tensor) -> list[Tensor]:
        """The logits of each top-row node from shallow to deep, then the fusion node's."""
        rows: list[list[Tensor]] = []
        for index, encode in enumerate(self.encoder):
            image = encode(functional.max_pool2d(image, 2) if index > 0 else image)
            rows.append([image])
        for column in self.columns:
            for row, node in enumerate(column):
                below = functional.interpolate(rows[row + 1][-1], scale_factor=2.0)
                rows[row].append(node(torch.cat(rows[row] + [below.to(image.dtype)], 1)))
        outputs = [head(rows[0][index + 1]) for index, head in enumerate(self.heads)]
        if self.fusion is not None:
            outputs.append(self.fusion(torch.cat(rows[0][-self.fused_nodes :], 1)))
        return outputs
