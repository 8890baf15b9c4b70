"""Pictures of known planes, and of other things, as batches for the plane classifier."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from calipers.core.dataset import Case
from calipers.datasets.manifest import files_of_split
from calipers.ellipses.finding import find_ellipse
from calipers.errors import CalipersError
from calipers.images import Image, read_image, to_uint8
from calipers.phantoms.fetal_abdomen import random_abdomen
from calipers.phantoms.fetal_femur import random_femur
from calipers.phantoms.fetal_head import head_phantom, random_head
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_biometry.cases import read_case
from calipers.tasks.fetal_head.cases import read_case as read_head
from calipers.training.augment import add_screen_clutter, cast_shadows, chance, vary_appearance
from calipers.training.fetal.pictures import FIRST_PHANTOM_SEED
from calipers.training.fetal_planes.collages import jumble, medallion, random_part
from calipers.training.fetal_planes.lookalikes import lookalike
from calipers.training.fetal_planes.views import UNKNOWN, Picture, View, checker_view, plain_view, whole_view
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.fetal_planes import HEAD_PLANES
from calipers.transforms.preparing_monai import SquarePixelsd
from calipers.transforms.raster import Raster

# Every picture is shrunk to this, or the network would tell planes by the sizes at which a data set stores them.
_LONGEST_SIDE_PX = 400
_PARTS_PER_FILE = 20
_SMALL_HEAD_MM = 110
_MIN_RADIUS_PX = 8
_MAX_MISFIT, _MAX_UNCERTAINTY = 0.09, 0.03  # beyond these, a head's outline is too often wrong to learn from
# How often each group of pictures is shown: whole, and as a head view.
_MIX = {
    "head_thalamic": (1.6, 4.2),
    "head_ventricular": (0.8, 3.6),
    "head_cerebellar": (0.8, 3.6),
    "head_other": (0.3, 0.6),
    "head": (1.0, 2.5),
    "small head": (0.7, 2.0),
    "abdomen": (7.0, 4.0),
    "femur": (5.0, 1.0),
    "thorax": (5.5, 2.0),
    "other": (3.0, 1.0),
    "jumble": (1.8, 0.3),
    "not fetal": (1.3, 1.8),
    "medallion": (0.6, 1.8),
    "lookalike": (1.6, 2.8),
    "synthetic head": (0.7, 2.6),
    "synthetic limb": (1.4, 0.5),
}


class PlaneExamples:
    """Batches of `image`, with the fields of `View` as the answers. Training draws its own, whatever the indices.

    Args:
        data: Cases with `image`, and a plane's name as `label`.
        size: The network's (rows, columns).
        outline_from: The head bundle that finds each picture's head, or its most head-like thing. Without one, the
            examples are only for validation.
        heads: A folder of outlined heads, as `fetal-head` trains on. They teach what a head is, and not its plane.
        others: Folders or tables of pictures, clips or volumes that show no fetus.
        phantoms: How many synthetic abdomens and femurs to add, with twice as many heads, and five times as many
            lookalikes and jumbles.
    """

    def __init__(
        self,
        data: Sequence[Case],
        size: Sequence[int],
        outline_from: str | None = None,
        heads: str | None = None,
        others: str | Sequence[str] | None = None,
        phantoms: int = 0,
    ) -> None:
        self.data, self.size, self.device = data, (size[0], size[1]), torch.device("cpu")
        task = get_task("fetal-head")
        self._outliner = Model(task, task.bundle(outline_from), device="cpu") if outline_from else None
        labelled = [self._labelled(case) for case in data]
        self._pictures = [picture for _, picture in labelled]
        self._groups: dict[str, list[Picture]] = defaultdict(list)
        made = (*self._jumbles(5 * phantoms), *_synthetic(phantoms))
        for group, picture in (*labelled, *_outlined_heads(heads), *self._not_fetal(others), *made):
            self._groups[group].append(picture)

    def __len__(self) -> int:
        return len(self._pictures)

    def to(self, device: torch.device) -> None:
        self.device = device

    def batch(self, indices: Tensor, augment: bool) -> dict[str, Tensor]:
        if augment:
            views = list(self._random_views(len(indices)))
        else:
            views = [plain_view(self._pictures[index], self.size) for index in indices.tolist()]
        pixels, *answers = (torch.from_numpy(np.array(field)).to(self.device) for field in zip(*views, strict=True))
        image = pixels[:, None] / 255
        if augment:
            image = _dressed(image, is_whole=answers[0] != UNKNOWN)
        return {"image": image, **dict(zip(View._fields[1:], answers, strict=True))}

    def _random_views(self, count: int) -> Iterator[View]:
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        groups = list(self._groups.values())
        shares = np.array([_MIX[name] for name in self._groups]).ravel()
        # Evenly spaced draws give each batch the same mix.
        for choice in np.searchsorted(shares.cumsum() / shares.sum(), (np.arange(count) + random.random()) / count):
            group, view = groups[choice // 2], (whole_view, checker_view)[choice % 2]
            yield view(group[random.integers(len(group))], self.size, random)

    def _labelled(self, case: Case) -> tuple[str, Picture]:
        image, plane = read_case(case)
        pixels = _shrunk(image, len(image.pixels) // 2)
        if plane in (*HEAD_PLANES, "head"):
            return plane, Picture(
                pixels, "head", self._outline(pixels, is_head=True), plane if plane in HEAD_PLANES else ""
            )
        return plane, Picture(pixels, plane, self._outline(pixels))

    def _not_fetal(self, sources: str | Sequence[str] | None) -> Iterator[tuple[str, Picture]]:
        """Parts of each file's frames, some as negatives, and medallions that are cut from those."""
        random, parts = np.random.default_rng(0), []
        for image in map(read_image, unlabelled_files(sources)):
            for frame in np.linspace(0, len(image.pixels), _PARTS_PER_FILE + 2)[1:-1]:
                part = random_part(_shrunk(image, int(frame)), random, 0.3 if random.random() < 0.7 else 1)
                parts.append(255 - part if random.random() < 0.2 else part)
        yield from (("not fetal", Picture(part, "other", self._outline(part))) for part in parts)
        for _ in range(2 * len(parts)):
            pixels, ellipse = medallion(parts, random)
            yield "medallion", Picture(pixels, "other", ellipse, speckled=False)

    def _jumbles(self, count: int) -> Iterator[tuple[str, Picture]]:
        random = np.random.default_rng(0)
        sources = [picture.pixels for picture in self._pictures if picture.kind != "femur"]
        for _ in range(count if sources else 0):
            yield "jumble", Picture(jumble(sources, random), "other", None)

    def _outline(self, pixels: np.ndarray, is_head: bool = False) -> Ellipse | None:
        if self._outliner is None:
            return None
        outline = find_ellipse(self._outliner.prepare(Image(pixels[None])), self._outliner)
        if outline is None or outline.ellipse.semi_minor < _MIN_RADIUS_PX:
            return None
        is_unsure = outline.misfit > _MAX_MISFIT or (outline.uncertainty or 0) > _MAX_UNCERTAINTY
        return None if is_head and is_unsure else outline.ellipse


def unlabelled_files(sources: str | Sequence[str] | None) -> list[Path]:
    """The images in some folders, or in the training split of some tables."""
    paths = []
    for source in [sources] if isinstance(sources, str) else sources or ():
        if not (found := files_of_split(source)):
            raise CalipersError(f"{source} names no images")
        paths += found
    return paths


def _dressed(images: Tensor, is_whole: Tensor) -> Tensor:
    """Shadows, another scanner's look, and a screen's furniture in the margins. Each is drawn only where it is used."""
    margins = (images < 0.02).float()
    shadowed = chance(is_whole, 0.2)
    cluttered = torch.where(is_whole, chance(is_whole, 0.45), chance(is_whole, 0.1))
    if shadowed.any():
        images[shadowed] = cast_shadows(images[shadowed], 1)
    images = vary_appearance(images, 0.75)
    if cluttered.any():
        images[cluttered] = add_screen_clutter(images[cluttered], margins[cluttered], 1)
    return images


def _shrunk(image: Image, frame: int = 0) -> np.ndarray:
    pixels = to_uint8(SquarePixelsd("image").apply(Raster.of(image), {}).grey[frame])
    size = np.maximum(np.rint(np.array(pixels.shape[::-1]) * _LONGEST_SIDE_PX / max(pixels.shape)), 16).astype(int)
    return cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)


def _outlined_heads(source: str | None) -> Iterator[tuple[str, Picture]]:
    for case in cases_for("fetal-head", source) if source else ():
        if case["split"] in ("val", "test"):
            continue
        image, ellipse = read_head(case)
        if ellipse:
            pixels = _shrunk(image)
            scale = np.divide(pixels.shape, image.pixels.shape[1:])[::-1]
            is_small = case["spacing_mm"] and ellipse.scaled(case["spacing_mm"]).perimeter < _SMALL_HEAD_MM
            yield "small head" if is_small else "head", Picture(pixels, "head", ellipse.scaled(scale, scale / 2 - 0.5))


def _synthetic(count: int) -> Iterator[tuple[str, Picture]]:
    for seed in range(FIRST_PHANTOM_SEED, FIRST_PHANTOM_SEED + count):
        for variant, shape in ((seed, (400, 560)), (seed + count, (200, 280))):
            pixels, ellipse = random_head(variant, *shape)
            yield "synthetic head", Picture(pixels, "head", ellipse, "head_thalamic")
        pixels, ellipse = random_abdomen(seed, 286, 400)
        yield "synthetic limb", Picture(pixels, "abdomen", ellipse)
        yield "synthetic limb", Picture(random_femur(seed, 286, 400)[0], "femur", None)
        if seed % 4 == 0:
            yield "synthetic limb", Picture(head_phantom(ellipse, 286, 400, seed, skull=False), "abdomen", ellipse)
    for seed in range(FIRST_PHANTOM_SEED, FIRST_PHANTOM_SEED + 5 * count):
        pixels, ellipse = lookalike(seed)
        yield "lookalike", Picture(pixels, "other", ellipse, speckled=False)
