"""The left ventricle's training set, held on the device."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from calipers.batch import map_in_order
from calipers.errors import CalipersError
from calipers.machine import core_count
from calipers.progress import with_progress
from calipers.tasks.left_ventricle.cases import Case
from calipers.tasks.pairs import files_of_split
from calipers.training.left_ventricle import augment as views
from calipers.training.left_ventricle.pictures import CANVAS_PX, case_pictures, negative_pictures, phantom_pictures
from calipers.transforms.ventricle_views import CLOSE_LENGTH


class VentricleExamples:
    """Labelled frames. Each augmented batch is topped up with phantoms and with pictures that have no heart.

    A batch has `wide_image`, `wide_labels` and `wide_keypoints`; the same three with `close_` if `close_shape`
    is given; `is_heart`; and `has_label` (batch, 3), which says which of the three labels were drawn.

    Args:
        data: The cases.
        wide_side: The size of the view of the whole picture.
        close_shape: The (rows, columns) of the view of the upright ventricle.
        not_hearts: Ultrasound images without an adult heart: folders, or tables whose `train` split is used.
        synthetic: How many phantom hearts to make, and how many decoys.
        variety: From 0 to 1, how far the wide views stray from an upright picture that fills the frame.
        restyled: The share of views that get another scanner's look.
    """

    def __init__(
        self,
        data: Sequence[Case],
        wide_side: int,
        close_shape: Sequence[int] | None = None,
        not_hearts: Sequence[str] = (),
        synthetic: int = 0,
        variety: float = 1.0,
        restyled: float = 0.5,
    ) -> None:
        self.data, self.wide_side, self.close_shape = data, wide_side, close_shape
        self.variety, self.restyled = variety, restyled
        read = with_progress(map_in_order(case_pictures, data, min(core_count(), 4)), "reading", len(data))
        hearts = [picture for pictures in read for picture in pictures]
        if data and not hearts:
            raise CalipersError("no mask has a cavity (label 1), so there is nothing to train on")
        random = np.random.default_rng(0)
        phantoms = phantom_pictures(synthetic, random)
        paths = [path for source in not_hearts for path in files_of_split(source)]
        others = negative_pictures(paths, hearts, synthetic, random)
        self._counts = len(hearts), len(phantoms), len(others)
        pictures = [*hearts, *phantoms, *others]
        self._layers = torch.from_numpy(np.array([picture.layers for picture in pictures]))
        self._keypoints = torch.from_numpy(np.array([picture.keypoints for picture in pictures], np.float32))

    def __len__(self) -> int:
        return self._counts[0]

    def to(self, device: torch.device) -> None:
        self._layers, self._keypoints = self._layers.to(device), self._keypoints.to(device)

    def batch(self, indices: Tensor, augment: bool) -> dict[str, Tensor]:
        if augment:
            indices = self._topped_up(indices)
        layers, keypoints = self._layers[indices].float().div_(255), self._keypoints[indices]
        has_label = layers[:, 1:].amax((2, 3)) > 0
        batch = {"is_heart": has_label[:, 0].float(), "has_label": has_label.float()}

        window = views.wide_window(keypoints, CANVAS_PX, self.wide_side, self.variety * augment)
        seen, points = views.look_through(layers, keypoints, window, (self.wide_side,) * 2, 1.5 * augment)
        image = seen[:, :1]
        if augment:
            image = views.restyle(views.mount(image, 0.08), min(1.3 * self.restyled, 1), 0.5)
        batch |= {"wide_image": image, "wide_labels": seen[:, 1:], "wide_keypoints": points}

        if self.close_shape:
            rows, columns = self.close_shape
            window = views.close_window(keypoints, rows, augment)
            bend_px = 0.03 * CLOSE_LENGTH * rows * augment
            seen, points = views.look_through(layers, keypoints, window, (rows, columns), bend_px)
            image = seen[:, :1]
            if augment:
                image = views.restyle(views.open_valve(image, points, 0.12), self.restyled, 0.25)
            batch |= {"close_image": image, "close_labels": seen[:, 1:], "close_keypoints": points}
        return batch

    def _topped_up(self, indices: Tensor) -> Tensor:
        hearts, phantoms, others = self._counts
        parts = [indices]
        for first, count, one_in in ((hearts, phantoms, 10), (hearts + phantoms, others, 4)):
            if count:
                parts.append(torch.randint(first, first + count, (-(-len(indices) // one_in),), device=indices.device))
        return torch.cat(parts)
