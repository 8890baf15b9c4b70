"""Teaching a bundle's plane classifier which pictures its user rejects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from calipers.bundles.bundle import Bundle
from calipers.bundles.carrying import PARTS_FOLDER, files_to_run
from calipers.bundles.weights import load_network, save_weights
from calipers.core.dataset import Case
from calipers.datasets.cases import read_case
from calipers.ellipses.finding import find_ellipse
from calipers.fetal.planes import NETWORK, PART
from calipers.files import write_bytes, write_json
from calipers.images import Image, read_image
from calipers.phantoms.fetal_abdomen import random_abdomen
from calipers.phantoms.fetal_femur import random_femur
from calipers.phantoms.fetal_head import random_head
from calipers.runtime.frames import still_of
from calipers.runtime.graphs import write_graphs
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.training.fetal.pictures import FIRST_PHANTOM_SEED
from calipers.training.fetal_planes.examples import unlabelled_files
from calipers.transforms.fetal_planes import KINDS, head_view
from calipers.transforms.windows import Window

_PHANTOMS = {"head": random_head, "abdomen": random_abdomen, "femur": random_femur}
_PHANTOM_COUNT = 30
_MAX_ACCEPTED = 300
_SURE_LOGIT = 4.0
_REJECTION_WEIGHT = 3.0
_STIFFNESS = 0.1  # against a change of the weights


@dataclass
class Rejections:
    """For `BundleSaver.finish`: if anything is rejected, give the new bundle a classifier of its own that declines it.

    Only the last layer's weights for this structure move, in a way that changes little for the accepted pictures.

    Args:
        structure: "head", "abdomen" or "femur".
        cases: Those with an empty label are rejected, and the others accepted.
        others: Folders or tables of further pictures to reject.
    """

    structure: str
    cases: Sequence[Case]
    others: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        self._other_files = unlabelled_files(self.others)  # a wrong path must not wait for the end of the training

    def __call__(self, folder: Path) -> None:
        bundle = Bundle.read(folder)
        task = get_task(bundle.task)
        is_empty = [read_case(task, case)[1] is None for case in self.cases]  # type: ignore[index]
        rejected = [case["image"] for case, empty in zip(self.cases, is_empty, strict=True) if empty]
        accepted = [case["image"] for case, empty in zip(self.cases, is_empty, strict=True) if not empty]
        if not rejected and not self._other_files:
            return
        model, part = Model(task, bundle, device="cpu:0"), bundle.parts[PART]
        network = load_network(part)
        kept = map(read_image, accepted[:: len(accepted) // _MAX_ACCEPTED + 1])
        # A few accepted pictures say little of all the others that must still pass.
        seeds = range(FIRST_PHANTOM_SEED, FIRST_PHANTOM_SEED + _PHANTOM_COUNT)
        phantoms = (Image(_PHANTOMS[self.structure](seed, 200, 280)[0][None]) for seed in seeds)
        with torch.no_grad():
            good, bad = (
                [network.pooled(views) for image in images for views in self._views(image, model)]  # type: ignore[operator]
                for images in (chain(kept, phantoms), map(read_image, [*rejected, *self._other_files]))
            )
        if good and bad:
            self._refit(network, torch.cat(good), torch.cat(bad))
            _save_as_part(network, part, bundle)

    def _views(self, image: Image, model: Model) -> Iterator[Tensor]:
        """What the classifier would be shown, and its mirror image."""
        picture = model.prepare(still_of(image, len(image.pixels) // 2))
        shape = model.parts[PART].input_shape(NETWORK)[1:]
        window = Window.whole(picture.values.shape[2:], shape)
        if self.structure == "head":
            if (outline := find_ellipse(picture, model)) is None:
                return
            window = head_view(outline.ellipse, shape)
        view = picture.pyramids[0].window(window)
        yield torch.from_numpy(np.stack([view, view[:, ::-1]])[:, None])

    def _refit(self, network: nn.Module, good: Tensor, bad: Tensor) -> None:
        is_head = self.structure == "head"
        layer: nn.Linear = network.get_submodule("checks" if is_head else "kinds")  # type: ignore[assignment]
        row = 0 if is_head else KINDS.index(self.structure)
        with torch.no_grad():
            bad_odds = _log_odds(layer(bad), row, is_head)
        middle = good.mean(0)
        spread = (torch.cat([good, bad]) - middle).square().sum(1).mean()
        change = torch.zeros_like(middle, requires_grad=True)
        optimizer = torch.optim.LBFGS([change], max_iter=100, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            moved = (good - middle) @ change  # either way: what moves these would move unseen ones further
            passed = _REJECTION_WEIGHT * (bad_odds + (bad - middle) @ change + _SURE_LOGIT).relu()
            total = moved.square().sum() + passed.square().sum() + _STIFFNESS * spread * change.square().sum()
            total.backward()
            return total

        optimizer.step(loss)
        with torch.no_grad():
            layer.weight[row] += change
            layer.bias[row] -= middle @ change


def _log_odds(logits: Tensor, row: int, is_binary: bool) -> Tensor:
    if is_binary:
        return logits[:, row]
    return logits[:, row] - logits[:, torch.arange(logits.shape[1]) != row].logsumexp(1)


def _save_as_part(network: nn.Module, part: Bundle, bundle: Bundle) -> None:
    place = f"{PARTS_FOLDER}/{PART}"
    folder = bundle.folder / place
    for name, content in files_to_run(part).items():
        write_bytes(folder / name, content)
    copy = replace(part, folder=folder, weights_path=folder / "models" / "model.pt")
    save_weights(network.state_dict(), copy.weights_path)
    write_graphs(copy)
    write_json(
        bundle.folder / "configs" / "inference.json", bundle.changed({f"pipeline#parts#{PART}": place}).inference
    )
