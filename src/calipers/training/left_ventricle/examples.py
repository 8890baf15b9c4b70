"""The left ventricle's training set, held on the device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from calipers.core.dataset import Case
from calipers.datasets.manifest import files_of_split
from calipers.errors import CalipersError
from calipers.machine import core_count
from calipers.parallel import map_in_order
from calipers.progress import with_progress
from calipers.training.augment import cast_shadows
from calipers.training.left_ventricle import augment as views
from calipers.training.left_ventricle import hiding
from calipers.training.left_ventricle.pictures import CANVAS_PX, case_pictures, negative_pictures, phantom_pictures
from calipers.transforms.ventricle_keypoints import CLOSE_LENGTH

_FOUR_CHAMBERS = {"2CH": 0.0, "4CH": 1.0}
# A finding goes from false to true between these shares of the cavity's border.
_CUT_OFF_SHARES, _SHADOWED_SHARES = (0.06, 0.15), (0.1, 0.22)
_FROM_DIM_TO_DARK = 0.55, 0.8


class VentricleExamples:
    """Labelled frames. Each augmented batch is topped up with phantoms and with pictures that have no heart.

    A batch has `wide_image`; `wide_labels`, at half its size; `wide_keypoints`; and `wide_drawn` (batch, 3), which
    says which of the three labels each picture has. With `close_shape`, it has the same four under `close_`,
    and for the close views also `findings`, which `Inspection` should give (NaN where unknown). `paired` then says
    for each of the first examples whether the one `len(paired)` later is its other phase.

    Args:
        data: The cases.
        wide_side: The size of the view of the whole picture.
        close_shape: The (rows, columns) of the view of the upright ventricle.
        not_hearts: Ultrasound images without an adult heart: folders, or tables whose `train` split is used.
        synthetic: How many phantom hearts to make, and how many decoys.
        variety: From 0 to 1, how far the wide views stray from an upright picture that fills the frame.
        restyled: From 0 to 1, how many views get another scanner's look.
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
        owned = [(case, picture) for case, pictures in zip(data, read, strict=True) for picture in pictures]
        hearts = [picture for _, picture in owned if picture.is_heart]
        rejected = [picture for _, picture in owned if not picture.is_heart]
        if data and not hearts:
            raise CalipersError("no mask has a cavity (label 1), so there is nothing to train on")
        random = np.random.default_rng(0)
        phantoms = phantom_pictures(synthetic, random)
        paths = [path for source in not_hearts for path in files_of_split(source)]
        others = negative_pictures(paths, hearts, synthetic, random)
        others += rejected * (1 + len(others) // max(len(rejected), 1))  # so that the decoys do not drown them
        self._counts = len(hearts), len(phantoms), len(others)
        pictures = [*hearts, *phantoms, *others]
        self._layers = torch.from_numpy(np.array([picture.layers for picture in pictures]))
        self._keypoints = torch.from_numpy(np.array([picture.keypoints for picture in pictures], np.float32))
        self._drawn = torch.tensor([picture.layers[1:4].any(axis=(1, 2)).tolist() for picture in pictures]).float()
        # Phantoms alone must not teach the views.
        beliefs = _FOUR_CHAMBERS if len({heart.view for heart in hearts} - {""}) > 1 else {}
        self._four_chambers = torch.tensor([beliefs.get(picture.view, torch.nan) for picture in pictures])
        self._other_phase = torch.tensor(
            _other_phases([case for case, picture in owned if picture.is_heart]), dtype=torch.long
        )

    def __len__(self) -> int:
        return self._counts[0]

    def to(self, device: torch.device) -> None:
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(self, name, value.to(device))

    def batch(self, indices: Tensor, augment: bool) -> dict[str, Tensor]:
        if not self.close_shape:
            return self._wide(self._topped_up(indices, 0.12, 0.2) if augment else indices, augment)
        if not augment:
            return self._close(indices, self.close_shape, False)
        # Finding a heart takes fewer examples than outlining one, and more of what is not a heart.
        wide = self._wide(self._topped_up(indices[: -(-len(indices) // 3)], 0.15, 0.6), True)
        half = len(indices) // 2
        others = self._other_phase[indices[:half]]
        paired = others >= 0
        indices = torch.cat([indices[:half], others.where(paired, indices[half : 2 * half]), indices[2 * half :]])
        return wide | self._close(self._topped_up(indices, 0.08, 0.1), self.close_shape, True) | {"paired": paired}

    def _wide(self, indices: Tensor, augment: bool) -> dict[str, Tensor]:
        layers, keypoints = self._layers[indices].float(), self._keypoints[indices]
        window = views.wide_window(keypoints, CANVAS_PX, self.wide_side, self.variety * augment)
        image, labels, points = views.look_through(layers, keypoints, window, (self.wide_side,) * 2, 1.5 * augment)
        if augment:
            image = views.for_some(0.25, views.open_valve, image, points)
            image = views.for_some(0.35 * self.restyled, lambda some: cast_shadows(some, 1), image)
            _cut_off(image, labels, points, 0.15 * self.variety)
            image = views.restyle(views.for_some(0.08 * self.variety, views.mount, image), 1.4 * self.restyled, 0.4)
        return self._named("wide", indices, image, labels, points)

    def _close(self, indices: Tensor, shape: Sequence[int], augment: bool) -> dict[str, Tensor]:
        layers, keypoints, (rows, columns) = self._layers[indices].float(), self._keypoints[indices], shape
        window, bend_px = views.close_window(keypoints, rows, augment), 0.025 * CLOSE_LENGTH * rows * augment
        image, labels, points = views.look_through(layers, keypoints, window, (rows, columns), bend_px)
        if not augment:
            return self._named("close", indices, image, labels, points)
        image = views.for_some(0.25, views.open_valve, image, points)
        shadowed = _shadow(image, labels[:, :1], points, 0.12)
        is_cropped = _cut_off(image, labels, points, 0.25)
        cut_off = _ramp(hiding.share_of_border(1 - labels[:, 3:], labels[:, :1]), *_CUT_OFF_SHARES)
        four_chambers = self._four_chambers[indices].masked_fill(is_cropped & (cut_off > 0), torch.nan)
        findings = torch.stack([four_chambers, cut_off, shadowed], 1).where(self._drawn[indices, :1] > 0, torch.nan)
        image = views.restyle(image, self.restyled, 0.15)
        return self._named("close", indices, image, labels, points) | {"findings": findings}

    def _named(self, view: str, indices: Tensor, image: Tensor, labels: Tensor, points: Tensor) -> dict[str, Tensor]:
        parts = {"image": image, "labels": labels[:, :3], "keypoints": points, "drawn": self._drawn[indices]}
        return {f"{view}_{name}": part for name, part in parts.items()}

    def _topped_up(self, indices: Tensor, phantom_share: float, other_share: float) -> Tensor:
        hearts, phantoms, others = self._counts
        parts = [indices]
        for first, count, share in ((hearts, phantoms, phantom_share), (hearts + phantoms, others, other_share)):
            if count:
                size = max(1, round(share * len(indices)))
                parts.append(torch.randint(first, first + count, (size,), device=indices.device))
        return torch.cat(parts)


def _other_phases(cases: Sequence[Case]) -> list[int]:
    """For each still at ED or ES, the place of the same view at the other phase; otherwise -1."""
    keys = [(case["patient"], case.get("view"), case.get("phase", "")) for case in cases]
    places = {key: place for place, key in enumerate(keys)}
    return [places.get((patient, view, {"ED": "ES", "ES": "ED"}.get(phase, "?")), -1) for patient, view, phase in keys]


def _cut_off(images: Tensor, labels: Tensor, points: Tensor, share: float) -> Tensor:
    """Crop some of the images in place, with their atria and scans. Returns which."""
    chosen, is_cropped = views.some_of(images, share), torch.zeros_like(images[:, 0, 0, 0], dtype=torch.bool)
    kept = 1 - hiding.beyond_an_edge(images[chosen], labels[chosen, :1], points[chosen])
    images[chosen] *= kept
    labels[chosen, 2:] *= views.halved(kept)
    return is_cropped.index_fill(0, chosen, True)


def _shadow(images: Tensor, cavities: Tensor, points: Tensor, share: float) -> Tensor:
    """Shadow some of the images in place. Returns, from 0 to 1, whether a wall is lost."""
    chosen = views.some_of(images, share)
    darkness = hiding.in_a_shadow(images[chosen], points[chosen])
    images[chosen] *= 1 - darkness
    lost = hiding.share_of_border(_ramp(views.halved(darkness), *_FROM_DIM_TO_DARK), cavities[chosen])
    return torch.zeros_like(images[:, 0, 0, 0]).index_copy(0, chosen, _ramp(lost, *_SHADOWED_SHARES))


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)
