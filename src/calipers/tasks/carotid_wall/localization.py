"""Finding both carotids with no clicks: the locator proposes seeds, and the segmenter must confirm a vessel."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from calipers.runtime.model import Model
from calipers.tasks.carotid_wall.following import Follower
from calipers.tasks.carotid_wall.growing import ONWARD_MM, follow_tree
from calipers.tasks.carotid_wall.lumen_map import THREADS, LumenMap
from calipers.tasks.carotid_wall.settings import Settings
from calipers.tasks.carotid_wall.visibility import blood_greyness
from calipers.transforms.cross_sections import AxialVolume
from calipers.transforms.vessel_branches import Chains, mean_doubt_mm, mean_x
from calipers.transforms.vessel_sections import RAYS

MOST_ROUNDS = 6  # Each tries a seed on either side.
CERTAIN_SUPPORT = 0.9  # A pair with this much need not be brighter than its surroundings.
CLEARLY_BETTER = 1.2
CONTRALATERAL_SUPPORT = 0.08
CONTRALATERAL_LIKENESS = 0.7  # A vertebral artery is seldom this share of a carotid's width.
BRIGHTEST_BLOOD = 0.9
SURROUND_MM = 1.2
THICKEST_GUESS_MM = 1.4  # Where it sees no wall, the segmenter draws one of about 1 mm.


class Seed(NamedTuple):
    level: int
    place: complex


def find_carotids(lumens: LumenMap, volume: AxialVolume, model: Model) -> list[Chains]:
    """The chains of none, one or two arteries, the patient's right first."""
    settings = model.settings
    evidence = lumens.persistence()
    shortest = min(settings.shortest_artery_mm / volume.spacing_mm[0], len(volume.voxels) / 2)
    arteries: list[Chains] = []
    taken = np.zeros(evidence.shape, bool)

    def follow(seed: Seed) -> Chains:
        # With a follower of its own, so that its answer does not depend on the other thread.
        return follow_tree(Follower(volume, model), lumens, lumens.slices[seed.level], seed.place, taken)

    for _ in range(MOST_ROUNDS):
        if not (seeds := _best_seeds(evidence, lumens.places, settings.least_support, 2 * settings.least_apart_mm)):
            break
        with ThreadPoolExecutor(THREADS) as pool:
            vessels = list(pool.map(follow, seeds))
        for seed, chains in zip(seeds, vessels, strict=True):
            evidence[seed.level, abs(lumens.places - seed.place) < 5] = 0
            evidence[lumens.near(chains, 3.0) | lumens.around(chains, 3.0, ONWARD_MM / volume.spacing_mm[0])] = 0
            is_carotid = len(_slices(chains)) >= shortest and lumens.support(chains) >= settings.least_support
            if is_carotid and has_dark_blood(chains, volume):
                _place(chains, arteries, lumens, settings.least_apart_mm)
                taken |= lumens.near(chains, 2.0)
        if len(arteries) == 2:  # Only what carries an artery on past a long gap, or could beat one, is still wanted.
            covered = np.isin(lumens.slices, list(_slices(arteries[0]) & _slices(arteries[1])))
            evidence[covered] *= evidence[covered] > CLEARLY_BETTER * min(map(lumens.support, arteries))
    certain = len(arteries) == 2 and min(map(lumens.support, arteries)) >= CERTAIN_SUPPORT
    if not any(_shows_wall(artery, volume, settings, certain=certain) for artery in arteries):
        return []
    if len(arteries) == 1:
        if lumens.support(arteries[0]) < settings.sure_support:
            return []
        arteries += _contralateral(arteries[0], lumens, follow, settings)
    return sorted(arteries, key=mean_x)


def has_dark_blood(chains: Chains, volume: AxialVolume) -> bool:
    """Where blood is as bright as the wall, there is no wall to measure."""
    return blood_greyness([section for chain in chains for section in chain], volume) < BRIGHTEST_BLOOD


def _contralateral(
    artery: Chains, lumens: LumenMap, follow: Callable[[Seed], Chains], settings: Settings
) -> list[Chains]:
    """A lone artery's match across the neck, if there is one. The locator may take a small carotid for a vertebral."""
    across = abs(lumens.places.real - mean_x(artery)) > 1.5 * settings.least_apart_mm
    evidence = lumens.persistence() * across * ~lumens.near(artery, 3.0)
    for seed in _best_seeds(evidence, lumens.places, CONTRALATERAL_SUPPORT, settings.least_apart_mm):
        chains = follow(seed)
        if (
            len(_slices(chains)) >= CONTRALATERAL_LIKENESS * len(_slices(artery))
            and lumens.support(chains) >= CONTRALATERAL_SUPPORT
            and _outer_radius(chains) >= CONTRALATERAL_LIKENESS * _outer_radius(artery)
            and abs(mean_x(chains) - mean_x(artery)) >= settings.least_apart_mm
            and _is_crisp(chains, settings)
        ):
            return [chains]
    return []


def _best_seeds(evidence: np.ndarray, places: np.ndarray, least_evidence: float, apart_mm: float) -> list[Seed]:
    """The cell with the most evidence, and the best one far enough to its left or right."""
    seeds = []
    for _ in range(2):
        level, row, column = np.unravel_index(evidence.argmax(), evidence.shape)
        if evidence[level, row, column] >= least_evidence:
            seeds.append(Seed(int(level), places[row, column]))
        evidence = evidence * (abs(places.real - places[row, column].real) > apart_mm)
    return seeds


def _shows_wall(chains: Chains, volume: AxialVolume, settings: Settings, *, certain: bool) -> bool:
    """A vein in a neck with no artery gets a vague wall: very thin, or thin and no brighter than its surroundings."""
    if _is_crisp(chains, settings):
        return True
    sections = [section for chain in chains for section in chain]
    thickness_mm = np.mean([section.outer - section.lumen for section in sections])
    if thickness_mm < settings.thinnest_vague_wall_mm:
        return False
    if certain or thickness_mm > THICKEST_GUESS_MM:
        return True
    slices = np.array([[section.slice] for section in sections])
    wall = np.array([(section.lumen_points + section.outer_points) / 2 for section in sections])
    around = np.array([section.outer_points + SURROUND_MM * RAYS for section in sections])
    return bool(volume.signal_at(slices, wall).mean() > volume.signal_at(slices, around).mean())


def _is_crisp(chains: Chains, settings: Settings) -> bool:
    return mean_doubt_mm(chains) <= settings.most_doubt_mm


def _outer_radius(chains: Chains) -> float:
    return float(np.mean([section.outer for chain in chains for section in chain]))


def _place(chains: Chains, arteries: list[Chains], lumens: LumenMap, least_apart_mm: float) -> None:
    """Add a vessel as a new artery or as a further stretch of one. Of two on one side, the worse is a vein."""

    def merit(vessel: Chains) -> float:
        return lumens.support(vessel) * len(_slices(vessel))

    nearest = min(arteries, key=lambda artery: abs(mean_x(artery) - mean_x(chains)), default=None)
    if nearest is None:
        arteries.append(chains)
        return
    apart = abs(mean_x(nearest) - mean_x(chains))
    if not _slices(nearest) & _slices(chains) and apart < 2 * least_apart_mm:
        nearest += chains
    elif len(arteries) < 2 and apart >= least_apart_mm:
        arteries.append(chains)
    elif apart < 2 * least_apart_mm and merit(chains) > CLEARLY_BETTER * merit(nearest):
        nearest[:] = chains


def _slices(chains: Chains) -> set[int]:
    return {section.slice for chain in chains for section in chain}
