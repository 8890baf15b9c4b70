"""Where the locator sees carotid lumens, over a whole scan."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cv2
import numpy as np

from calipers.runtime.networks import Predict
from calipers.tasks.carotid_wall.settings import Settings
from calipers.transforms.cross_sections import AxialVolume, View
from calipers.transforms.vessel_branches import Chains

THREADS = 2  # One prepares an input or traces an output while the network runs for the other.
_MEMORY = 0.85  # What a level passes on to the next when evidence is gathered along a vessel.
_LEAST_PERSISTENCE = 0.3
_SAME_PLANE_MM = 0.6


class LumenMap:
    """The locator's probability of carotid lumen on a coarse (level, y, x) grid over the whole scan."""

    def __init__(self, volume: AxialVolume, predict: Predict, view: View) -> None:
        extent = volume.extent_mm
        count = max(round(extent[0] / view.plane_step_mm), min(len(volume.voxels), 3))
        self.slices = np.unique(((np.arange(count) + 0.5) * len(volume.voxels) / count).astype(int))
        # With a margin, as in training, where the view mostly reaches past the scan.
        rows, columns = (16 * int(size / view.pixel_mm / 16 + 2) for size in extent[1:])

        levels_mm = self.slices * volume.spacing_mm[0]

        @cache
        def plane_at(height_mm: float) -> np.ndarray:
            return view.resampled(volume, np.array([height_mm]), volume.middle, (rows, columns))[0]

        def look(level_mm: float) -> np.ndarray:
            # A neighbouring plane is nearly always another level's own, so each is resampled once.
            wanted = view.heights(level_mm)
            nearest = levels_mm[abs(levels_mm - wanted[:, None]).argmin(axis=1)]
            heights = np.where(abs(nearest - wanted) <= _SAME_PLANE_MM, nearest, wanted)
            image = view.standardised(np.stack([plane_at(height) for height in heights]), volume, volume.middle)
            return predict("locator", image[None])[0][0, 0]

        with ThreadPoolExecutor(THREADS) as pool:
            self.probability = np.stack(list(pool.map(look, levels_mm)))
        y = view.axis(volume.middle.imag, rows).reshape(-1, 2).mean(1)
        x = view.axis(volume.middle.real, columns).reshape(-1, 2).mean(1)
        self.places = x + 1j * y[:, None]

    def persistence(self) -> np.ndarray:
        """The mean probability along the best path through each cell: high in a tube, and low in a lone blob."""
        total = _gather(self.probability) + _gather(self.probability[::-1])[::-1] - self.probability
        ones = np.ones((len(self.slices), 1, 1), np.float32)
        return np.minimum(total / (_gather(ones) + _gather(ones)[::-1] - 1), 2 * self.probability)

    def centres(self, slice_count: int) -> Iterator[tuple[int, complex]]:
        """Each slice with the middle of each lumen that its nearest level shows."""
        persistence = self.persistence()
        for index in range(slice_count):
            level = persistence[abs(self.slices - index).argmin()]
            count, pieces = cv2.connectedComponents((level > _LEAST_PERSISTENCE).view(np.uint8))
            yield from ((index, complex(self.places[pieces == piece].mean())) for piece in range(1, count))

    def near(self, chains: Chains, margin_mm: float) -> np.ndarray:
        """The cells within a margin of the vessels' lumens."""
        cells = np.zeros(self.probability.shape, bool)
        for chain in chains:
            for level in np.flatnonzero((self.slices >= chain[0].slice) & (self.slices <= chain[-1].slice)):
                section = chain[self.slices[level] - chain[0].slice]
                cells[level] |= abs(self.places - section.centre) < section.lumen.mean() + margin_mm
        return cells

    def around(self, chains: Chains, reach_mm: float, onward_slices: float) -> np.ndarray:
        """The cells near the vessels' middles, which are taken to go straight on for some slices beyond their ends."""
        cells = np.zeros(self.probability.shape, bool)
        for chain in chains:
            first, last = chain[0].slice, chain[-1].slice
            for level in np.flatnonzero((self.slices >= first - onward_slices) & (self.slices <= last + onward_slices)):
                section = chain[self.slices[level].clip(first, last) - first]
                cells[level] |= abs(self.places - section.centre) < reach_mm
        return cells

    def support(self, chains: Chains) -> float:
        """The mean, over the levels that the vessels cross, of the highest probability in their lumens."""
        cells = self.near(chains, 1.0)
        crossed = cells.any(axis=(1, 2))
        return float((self.probability * cells).max(axis=(1, 2))[crossed].mean()) if crossed.any() else 0.0

    def other_carotid_x(self, x_mm: float, settings: Settings) -> float | None:
        """Where the locator sees a carotid on the other side of the neck from `x_mm`, if it does."""
        evidence = self.persistence().max(axis=0) * (abs(self.places.real - x_mm) > 1.5 * settings.least_apart_mm)
        return float(self.places.flat[evidence.argmax()].real) if evidence.max() > settings.least_support else None


def _gather(probability: np.ndarray) -> np.ndarray:
    total = probability.copy()
    for level in range(1, len(total)):
        total[level] += _MEMORY * cv2.dilate(total[level - 1], np.ones((3, 3), np.uint8))
    return total
