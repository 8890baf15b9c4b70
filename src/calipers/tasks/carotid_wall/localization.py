"""Finding both carotids with no clicks: the locator proposes seeds, and the segmenter must confirm a vessel."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np

from calipers.runtime.model import Predict
from calipers.tasks.carotid_wall.following import Follower
from calipers.tasks.carotid_wall.settings import Settings
from calipers.transforms.cross_sections import AxialVolume
from calipers.transforms.vessel_branches import Chains, mean_x
from calipers.transforms.vessel_sections import RAYS

MOST_ROUNDS = 6  # Each tries a seed on either side.
THREADS = 2  # One prepares an input or traces an output while the network runs for the other.
CERTAIN_SUPPORT = 0.9  # A pair with this much need not be brighter than its surroundings.
FELLOW_SUPPORT = 0.08
FELLOW_LIKENESS = 0.7  # A vertebral artery is seldom this share of a carotid's width.
SURROUND_MM = 1.2
THICKEST_GUESS_MM = 1.4  # Where it sees no wall, the segmenter draws one of about 1 mm.
MEMORY = 0.85  # What a level passes on to the next when evidence is gathered along a vessel.


class Seed(NamedTuple):
    level: int
    place: complex


class LumenMap:
    """The locator's probability of carotid lumen on a coarse (level, y, x) grid over the whole scan."""

    def __init__(self, volume: AxialVolume, predict: Predict, steps: Settings) -> None:
        view, extent = steps.locator, volume.extent_mm
        count = max(round(extent[0] / view.plane_step_mm), min(len(volume.voxels), 3))
        self.slices = np.unique(((np.arange(count) + 0.5) * len(volume.voxels) / count).astype(int))
        # With a margin, as in training, where the view mostly reaches past the scan.
        rows, columns = (16 * int(size / view.pixel_mm / 16 + 2) for size in extent[1:])

        def look(index: int) -> np.ndarray:
            image = view.cut(volume, index * volume.spacing_mm[0], volume.middle, (rows, columns))
            return predict("locator", image[None])[0][0, 0]

        with ThreadPoolExecutor(THREADS) as pool:
            self.probability = np.stack(list(pool.map(look, self.slices)))
        y = view.axis(volume.middle.imag, rows).reshape(-1, 2).mean(1)
        x = view.axis(volume.middle.real, columns).reshape(-1, 2).mean(1)
        self.places = x + 1j * y[:, None]

    def persistence(self) -> np.ndarray:
        """The mean probability along the best path through each cell: high in a tube, and low in a lone blob."""
        total = _gather(self.probability) + _gather(self.probability[::-1])[::-1] - self.probability
        ones = np.ones((len(self.slices), 1, 1), np.float32)
        return np.minimum(total / (_gather(ones) + _gather(ones)[::-1] - 1), 2 * self.probability)

    def near(self, chains: Chains, margin_mm: float) -> np.ndarray:
        """The cells within a margin of the vessels' lumens."""
        cells = np.zeros(self.probability.shape, bool)
        for chain in chains:
            for level in np.flatnonzero((self.slices >= chain[0].slice) & (self.slices <= chain[-1].slice)):
                section = chain[self.slices[level] - chain[0].slice]
                cells[level] |= abs(self.places - section.centre) < section.lumen.mean() + margin_mm
        return cells

    def support(self, chains: Chains) -> float:
        """The mean, over the levels that the vessels cross, of the highest probability in their lumens."""
        cells = self.near(chains, 1.0)
        crossed = cells.any(axis=(1, 2))
        return float((self.probability * cells).max(axis=(1, 2))[crossed].mean()) if crossed.any() else 0.0

    def other_carotid_x(self, x_mm: float, steps: Settings) -> float | None:
        """Where the locator sees a carotid on the other side of the neck from `x_mm`, if it does."""
        promise = self.persistence().max(axis=0) * (abs(self.places.real - x_mm) > 1.5 * steps.least_apart_mm)
        return float(self.places.flat[promise.argmax()].real) if promise.max() > steps.least_support else None


def _gather(probability: np.ndarray) -> np.ndarray:
    total = probability.copy()
    for level in range(1, len(total)):
        total[level] += MEMORY * cv2.dilate(total[level - 1], np.ones((3, 3), np.uint8))
    return total


def find_carotids(lumens: LumenMap, volume: AxialVolume, predict: Predict, steps: Settings) -> list[Chains]:
    """The chains of none, one or two arteries, the patient's right first."""
    promise = lumens.persistence()
    shortest = min(steps.shortest_artery_mm / volume.spacing_mm[0], len(volume.voxels) / 2)
    arteries: list[Chains] = []

    def follow(seed: Seed) -> Chains:
        # With a follower of its own, so that its answer does not depend on the other thread.
        return Follower(volume, predict, steps).follow(lumens.slices[seed.level], seed.place)

    for _ in range(MOST_ROUNDS):
        if not (seeds := _best_seeds(promise, lumens.places, steps.least_support, 2 * steps.least_apart_mm)):
            break
        with ThreadPoolExecutor(THREADS) as pool:
            vessels = list(pool.map(follow, seeds))
        for seed, chains in zip(seeds, vessels, strict=True):
            promise[seed.level, abs(lumens.places - seed.place) < 5] = 0
            promise[lumens.near(chains, 3.0)] = 0
            if len(_slices(chains)) >= shortest and lumens.support(chains) >= steps.least_support:
                _place(chains, arteries, steps.least_apart_mm)
        if len(arteries) == 2:  # Only what carries an artery on past a long gap is still wanted.
            promise[np.isin(lumens.slices, list(_slices(arteries[0]) & _slices(arteries[1])))] = 0
    certain = len(arteries) == 2 and min(map(lumens.support, arteries)) >= CERTAIN_SUPPORT
    if not any(_shows_wall(artery, volume, steps, certain=certain) for artery in arteries):
        return []
    if len(arteries) == 1:
        if lumens.support(arteries[0]) < steps.sure_support:
            return []
        arteries += _fellow(arteries[0], lumens, follow, steps)
    return sorted(arteries, key=mean_x)


def _fellow(artery: Chains, lumens: LumenMap, follow: Callable[[Seed], Chains], steps: Settings) -> list[Chains]:
    """A lone artery's match across the neck, if there is one. The locator may take a small carotid for a vertebral."""
    across = abs(lumens.places.real - mean_x(artery)) > 1.5 * steps.least_apart_mm
    promise = lumens.persistence() * across * ~lumens.near(artery, 3.0)
    for seed in _best_seeds(promise, lumens.places, FELLOW_SUPPORT, steps.least_apart_mm):
        chains = follow(seed)
        if (
            len(_slices(chains)) >= FELLOW_LIKENESS * len(_slices(artery))
            and lumens.support(chains) >= FELLOW_SUPPORT
            and _outer_radius(chains) >= FELLOW_LIKENESS * _outer_radius(artery)
            and abs(mean_x(chains) - mean_x(artery)) >= steps.least_apart_mm
            and _is_crisp(chains, steps)
        ):
            return [chains]
    return []


def _best_seeds(promise: np.ndarray, places: np.ndarray, least_promise: float, apart_mm: float) -> list[Seed]:
    """The most promising cell, and the most promising one far enough to its left or right."""
    seeds = []
    for _ in range(2):
        level, row, column = np.unravel_index(promise.argmax(), promise.shape)
        if promise[level, row, column] >= least_promise:
            seeds.append(Seed(int(level), places[row, column]))
        promise = promise * (abs(places.real - places[row, column].real) > apart_mm)
    return seeds


def _shows_wall(chains: Chains, volume: AxialVolume, steps: Settings, *, certain: bool) -> bool:
    """A vein in a neck with no artery gets a vague wall: very thin, or thin and no brighter than its surroundings."""
    if _is_crisp(chains, steps):
        return True
    sections = [section for chain in chains for section in chain]
    thickness_mm = np.mean([section.outer - section.lumen for section in sections])
    if thickness_mm < steps.thinnest_vague_wall_mm:
        return False
    if certain or thickness_mm > THICKEST_GUESS_MM:
        return True
    slices = np.array([[section.slice] for section in sections])
    wall = np.array([(section.lumen_points + section.outer_points) / 2 for section in sections])
    around = np.array([section.outer_points + SURROUND_MM * RAYS for section in sections])
    return bool(volume.signal_at(slices, wall).mean() > volume.signal_at(slices, around).mean())


def _is_crisp(chains: Chains, steps: Settings) -> bool:
    return bool(np.mean([section.doubt_mm for chain in chains for section in chain]) <= steps.most_doubt_mm)


def _outer_radius(chains: Chains) -> float:
    return float(np.mean([section.outer for chain in chains for section in chain]))


def _place(chains: Chains, arteries: list[Chains], least_apart_mm: float) -> None:
    """Add a vessel as a new artery or as a further stretch of one. Beside a better one, it is a vein or the like."""
    nearest = min(arteries, key=lambda artery: abs(mean_x(artery) - mean_x(chains)), default=None)
    if nearest is None:
        arteries.append(chains)
        return
    apart = abs(mean_x(nearest) - mean_x(chains))
    if not _slices(nearest) & _slices(chains) and apart < 2 * least_apart_mm:
        nearest += chains
    elif len(arteries) < 2 and apart >= least_apart_mm:
        arteries.append(chains)


def _slices(chains: Chains) -> set[int]:
    return {section.slice for chain in chains for section in chain}
