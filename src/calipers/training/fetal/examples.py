"""Labelled abdomens and femurs, held on the training device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from calipers.core.dataset import Case
from calipers.errors import CalipersError
from calipers.phantoms.fetal_abdomen import random_abdomen
from calipers.phantoms.fetal_femur import random_femur
from calipers.tasks.fetal_abdomen.cases import has_stray_landmark
from calipers.tasks.fetal_abdomen.cases import read_case as read_abdomen
from calipers.tasks.fetal_femur.cases import read_case as read_femur
from calipers.training.fetal.marks import cheapen, draw_calipers, draw_ellipse
from calipers.training.fetal.pictures import FIRST_PHANTOM_SEED, Labelled, Pictures, fitted, fitted_with_ellipse, stack
from calipers.training.fetal.scenes import plain_scenes
from calipers.training.fetal.shaft_views import shaft_views
from calipers.training.fetal.strips import edge_strips
from calipers.transforms.ellipse import Ellipse

_BLUR_PX = 0.8
_FAR_PX = 1000.0
_BAR_HALF_WIDTH = 0.06  # of the femur's length: thick enough for a coarse network to draw


class _Examples:
    """Batches of `image` and `distance`, the signed distance to the label in pixels, and of the second look's inputs.

    Args:
        data: Cases. One with an empty label teaches the outline network to find nothing in it.
        size: The outline network's (rows, columns).
        look_size: The second network's.
        looks: How many second looks at each picture a batch has.
        redrawn_share: Of the pictures, how many get a copy with calipers on it, or with a cheaper scanner's look.
        phantoms: How many synthetic pictures to add.
        max_zoom_out: How much smaller than usual a picture may be shown, as on a scanner's screen.
    """

    structure: str
    as_bars = False

    def __init__(
        self,
        data: Sequence[Case],
        size: Sequence[int],
        look_size: Sequence[int],
        looks: int = 2,
        redrawn_share: float = 0.0,
        phantoms: int = 0,
        max_zoom_out: float = 2.8,
    ) -> None:
        self.data, self.size, self.look_size = data, (size[0], size[1]), look_size
        self.looks, self.max_zoom_out = looks, max_zoom_out
        labelled = [self.read(case) for case in data if self.teaches(case)]
        if data and not any(shape for _, shape in labelled):
            raise CalipersError(f"every label is empty, so there is no {self.structure} to learn from")
        random = np.random.default_rng(0)
        labelled += [
            self._redrawn(picture, shape, random) for picture, shape in labelled if random.random() < redrawn_share
        ]
        labelled += map(self.phantom, range(FIRST_PHANTOM_SEED, FIRST_PHANTOM_SEED + phantoms))
        self._pictures = stack(labelled, keep_full=True, blur_px=_BLUR_PX)
        self._present = torch.tensor([shape is not None for _, shape in labelled], dtype=torch.bool)
        # A picture without a label lends its place in the second look to one that has a label.
        with_label = self._present.nonzero()[:, 0]
        own = torch.arange(len(labelled))
        self._looked_at = torch.where(self._present, own, with_label[own % max(1, len(with_label))])

    def __len__(self) -> int:
        return len(self._present)

    def to(self, device: torch.device) -> None:
        self._pictures = self._pictures.to(device)
        self._present, self._looked_at = self._present.to(device), self._looked_at.to(device)

    def batch(self, indices: Tensor, augment: bool) -> dict[str, Tensor]:
        batch = plain_scenes(self._pictures.take(indices), self.size, self.max_zoom_out, augment, self.as_bars)
        batch["distance"] = torch.where(self._present[indices, None, None, None], batch["distance"], _FAR_PX)
        if augment:
            batch |= self.second_look(self._pictures.take(self._looked_at[indices].repeat(self.looks)))
        return batch

    def _redrawn(self, picture: np.ndarray, shape: Ellipse | None, random: np.random.Generator) -> Labelled:
        picture, style = picture.copy(), random.random()
        if style < 0.7:
            cheapen(picture, random)
        if style > 0.55 and shape:
            self.mark(picture, shape, random)
        return picture, shape

    def teaches(self, case: Case) -> bool:
        return True

    def mark(self, picture: np.ndarray, shape: Ellipse, random: np.random.Generator) -> None:
        raise NotImplementedError

    def read(self, case: Case) -> Labelled:
        raise NotImplementedError

    def phantom(self, seed: int) -> Labelled:
        raise NotImplementedError

    def second_look(self, pictures: Pictures) -> dict[str, Tensor]:
        raise NotImplementedError


class AbdomenExamples(_Examples):
    """The second look is the edge network's `strip`, with its true `offsets`."""

    structure = "abdomen"

    def teaches(self, case: Case) -> bool:
        if has_stray_landmark(case):
            print(f"Left out {case['image']}: its two diameters do not cross near their middles")
        return not has_stray_landmark(case)

    def mark(self, picture: np.ndarray, shape: Ellipse, random: np.random.Generator) -> None:
        draw_ellipse(picture, shape, random)

    def read(self, case: Case) -> Labelled:
        return fitted_with_ellipse(*read_abdomen(case))

    def phantom(self, seed: int) -> Labelled:
        return random_abdomen(seed)

    def second_look(self, pictures: Pictures) -> dict[str, Tensor]:
        return edge_strips(pictures, self.look_size[0], self.look_size[1], max_error=0.08)


class FemurExamples(_Examples):
    """The label is a bar on the bone. The second look is a `view` along it, with its true `ends`."""

    structure = "femur"
    as_bars = True

    def mark(self, picture: np.ndarray, shape: Ellipse, random: np.random.Generator) -> None:
        draw_calipers(picture, shape.center + np.outer([-1, 1], shape.axes[0]), random)

    def read(self, case: Case) -> Labelled:
        image, ends = read_femur(case)
        picture, scale, offset = fitted(image)
        return picture, None if ends is None else _inside_bar(ends * scale + offset)

    def phantom(self, seed: int) -> Labelled:
        picture, ends = random_femur(seed)
        return picture, _inside_bar(ends)

    def second_look(self, pictures: Pictures) -> dict[str, Tensor]:
        return shaft_views(pictures, *self.look_size)


def _inside_bar(ends: np.ndarray) -> Ellipse:
    dx, dy = ends[1] - ends[0]
    width = 2 * _BAR_HALF_WIDTH
    return Ellipse.from_matrix(ends.mean(axis=0), np.array([[dx, -width * dy], [dy, width * dx]]) / 2)
