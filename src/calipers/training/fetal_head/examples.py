"""Labelled heads, held on the training device."""

from collections.abc import Sequence

import torch
from torch import Tensor

from calipers.core.dataset import Case
from calipers.errors import CalipersError
from calipers.phantoms.fetal_head import random_head
from calipers.tasks.fetal_head.cases import read_case
from calipers.training.fetal.pictures import FIRST_PHANTOM_SEED, Labelled, fitted_with_ellipse, stack
from calipers.training.fetal.scenes import stage_scenes
from calipers.training.fetal.strips import edge_strips

_STRIP_SHAPE = (128, 64)
_STRIPS_PER_HEAD = 2  # they are cheap, and decide the accuracy


class HeadExamples:
    """Batches of `image` and `distance`, the signed distance to the ellipse in pixels, negative inside.

    Args:
        data: Cases with `image`, `label` and optionally `spacing_mm`. Those with an empty label are left out.
        size: The outline network's (rows, columns).
        phantoms: How many synthetic heads to add.
        second_look: Whether to add the edge network's `strip` and its true `offsets`.
        max_zoom_out: How much smaller than usual a picture may be shown, as on a scanner's screen.
        augmentation: "full", or "paper" for rotation, scale, flips and gamma alone.
    """

    def __init__(
        self,
        data: Sequence[Case],
        size: Sequence[int],
        phantoms: int = 0,
        second_look: bool = False,
        max_zoom_out: float = 3.2,
        augmentation: str = "full",
    ) -> None:
        if augmentation not in ("full", "paper"):
            raise CalipersError(f'augmentation must be "full" or "paper", not {augmentation!r}')
        self.data = data
        self.size = (size[0], size[1])
        self.second_look = second_look
        self.max_zoom_out = max_zoom_out
        self.augmentation = augmentation
        seeds = range(FIRST_PHANTOM_SEED, FIRST_PHANTOM_SEED + phantoms)
        heads = [labelled for labelled in map(_read, data) if labelled[1]]
        if data and not heads:
            raise CalipersError("every label is empty, so there is no head to learn from")
        heads += map(random_head, seeds)
        self._count = len(heads)
        self._heads = stack(heads, keep_full=second_look)

    def __len__(self) -> int:
        return self._count

    def to(self, device: torch.device) -> None:
        self._heads = self._heads.to(device)

    def batch(self, indices: Tensor, augment: bool) -> dict[str, Tensor]:
        heads = self._heads.take(indices)
        style = self.augmentation if augment else "none"
        batch = stage_scenes(heads, self.size, self.max_zoom_out, style)
        if self.second_look and augment:
            batch |= edge_strips(self._heads.take(indices.repeat(_STRIPS_PER_HEAD)), *_STRIP_SHAPE)
        return batch


def _read(case: Case) -> Labelled:
    return fitted_with_ellipse(*read_case(case))
