"""The networks of the fetal femur's bundle."""

import torch
from torch import Tensor, nn

from calipers.networks.head import standardised
from calipers.networks.pyramid import PyramidSegmenter

CELL_PX = 4


class EndsNet(nn.Module):
    """Places a bone's two ends in its `shaft_view`, one in each half.

    (batch, 1, rows, columns) in. Out is (batch, 2, 3): for the left end and the right one, x, y, and how widely the
    votes for x spread, all in the view's pixels. Each cell of 4 x 4 pixels votes for a place, with a weight.
    """

    def __init__(self, deep_blocks: int = 2) -> None:
        super().__init__()
        self.cell_px = CELL_PX  # TorchScript reads no globals
        self.cells = PyramidSegmenter(3, stride=CELL_PX, full_size=False, deep_blocks=deep_blocks)

    def forward(self, view: Tensor) -> Tensor:
        logits, places = self.votes(view)
        weights = logits.softmax(2)[:, :, None]
        ends = (weights * places).sum(3, keepdim=True)
        spread = (weights * (places - ends).abs())[:, :, :1].sum(3)
        return torch.cat([ends[..., 0], spread], 2)

    def votes(self, view: Tensor) -> tuple[Tensor, Tensor]:
        """For each half of the view, its cells' logits (batch, 2, cells) and (x, y) places (batch, 2, 2, cells)."""
        cells = self.cells(0.3 + 0.2 * standardised(view)).float()
        x = cells[:, 1] + torch.arange(cells.shape[3], device=cells.device)
        y = cells[:, 2] + torch.arange(cells.shape[2], device=cells.device)[:, None]
        maps = torch.stack([cells[:, 0], self.cell_px * (x + 0.5) - 0.5, self.cell_px * (y + 0.5) - 0.5], 1)
        halves = torch.stack(maps.chunk(2, 3), 1).flatten(3)
        return halves[:, :, 0], halves[:, :, 1:]


class FemurNet(nn.Module):
    """A coarse `outline` of a bar on the bone, which is also its `forward`, and `ends` for a second look."""

    def __init__(self, deep_blocks: int = 3, ends_deep_blocks: int = 2) -> None:
        super().__init__()
        self.outline = PyramidSegmenter(deep_blocks=deep_blocks)
        self.ends = EndsNet(ends_deep_blocks)

    def forward(self, image: Tensor) -> Tensor:
        return self.outline(image)
