"""What 3D Slicer shows for a case, as far as the server has seen it.

Its module sends all the clicks each time but never the mask, and replaces whole segments with the reply. So the server
keeps the mask that it last gave or was sent, and applies only the clicks that are new.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from calipers.apps.label.editing import Prediction, add_click, clicks_on
from calipers.apps.store.studies import CACHE_BYTES
from calipers.core.annotation import Clicks
from calipers.errors import CalipersError

BACKGROUND = 0


class Click(NamedTuple):
    """The voxel (column, row, slice) is to be inside `label`, or outside it. Inside `BACKGROUND` is outside all."""

    voxel: tuple[int, int, int]
    label: int
    inside: bool = True


@dataclass
class Screen:
    """One client's mask of one image.

    Attributes:
        start: The last whole mask that was seen, with any brushwork; None for the model's outline.
        settled: The clicks that `start` already holds.
        applied: The clicks since, in their order. `mask` is their result.
    """

    start: np.ndarray | None = None
    settled: set[Click] = field(default_factory=set)
    applied: dict[Click, Click] = field(default_factory=dict)
    mask: np.ndarray | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)

    def shown(self, prediction: Prediction) -> np.ndarray:
        """A copy of the mask as it stands."""
        return next(mask for mask in (self.mask, self.start, prediction.mask) if mask is not None).copy()

    def outlined(self, mask: np.ndarray | None) -> None:
        """The client was given a new mask. Its points are still there, and count again with the next click."""
        with self.lock:
            self.start, self.mask, self.applied, self.settled = mask, None, {}, set()

    def seen(self, mask: np.ndarray) -> None:
        """The client has sent its mask."""
        with self.lock:
            self.settled |= self.applied.keys()
            self.start, self.mask, self.applied = mask, None, {}

    def clicked(self, prediction: Prediction, clicks: Sequence[Click]) -> np.ndarray:
        """The mask after these clicks. If one was deleted, the rest are applied again from the start."""
        with self.lock:
            self.settled &= set(clicks)
            wanted = [click for click in clicks if click not in self.settled]
            if not self.applied.keys() <= set(wanted):
                wanted = [*(click for click in self.applied if click in wanted), *wanted]
                self.mask, self.applied = None, {}
            mask, applied = self.shown(prediction), dict(self.applied)
            for click in wanted:
                try:
                    if click not in applied:
                        applied[click] = _apply(mask, prediction, list(applied.values()), click)
                except CalipersError:
                    self.settled.add(click)  # its point stays in Slicer, and must not stop the clicks after it
                    raise
            self.mask, self.applied = mask, applied
            return mask

    def gained(self, prediction: Prediction, clicks: Sequence[Click]) -> np.ndarray:
        """Apply more clicks, and return where their label is new. An empty frame gains the whole structure."""
        before = self.shown(prediction)
        after = self.clicked(prediction, [*self.settled, *self.applied, *clicks])
        self.seen(after)
        return np.isin(after, [click.label for click in clicks]) & (after != before)


class Screens:
    """By client, id and image. They are kept in memory, so after a restart clicks start from the model's outline."""

    def __init__(self) -> None:
        self._screens: LRUCache = LRUCache(CACHE_BYTES, lambda kept: kept[1])
        self._lock = threading.Lock()

    def of(self, key: tuple[object, ...], voxel_count: int) -> Screen:
        with self._lock:
            return self._screens.setdefault(key, (Screen(), min(2 * voxel_count, CACHE_BYTES)))[0]


def _apply(mask: np.ndarray, prediction: Prediction, earlier: Sequence[Click], click: Click) -> Click:
    """Change `mask`, and return what the click came to: one on the background is outside whatever lay under it."""
    under = int(mask[click.voxel[::-1]])
    if click.label == BACKGROUND:
        click = Click(click.voxel, under, inside=False)
    # Where clicks follow vessels, one in a lumen stands for the vessel, whichever of its labels is chosen.
    by_structure = not prediction.model.task.annotation.clicks_by_frame
    is_inside = under != BACKGROUND if by_structure else under == click.label
    if click.label == BACKGROUND or is_inside == click.inside:
        return click
    if by_structure and not click.inside and (wanted := [each.voxel for each in earlier if each.inside]):
        before = prediction.refine(clicks_on(prediction.image, wanted, [], 1))
        after = prediction.refine(clicks_on(prediction.image, wanted, click.voxel, 1))
        if before[click.voxel[::-1]]:  # a vessel that was also clicked inside loses only the stretch beyond
            mask[(before > 0) & (after == 0)] = BACKGROUND
            return click
    add_click(mask, prediction, _as_clicks(prediction, earlier, click.label), click.voxel, click.inside)
    return click


def _as_clicks(prediction: Prediction, clicks: Sequence[Click], label: int) -> Clicks:
    own = [click for click in clicks if click.label == label]
    inside, outside = ([click.voxel for click in own if click.inside == side] for side in (True, False))
    return clicks_on(prediction.image, inside, outside, label)
