"""Joining a carotid's cross-sections into continuous branches, and naming them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from calipers.transforms.vessel_sections import Section

SHORTEST_BRANCH_MM = 3.0

Chains = list[list[Section]]


@dataclass(frozen=True, eq=False)
class Branch:
    """Sections on consecutive slices, from foot to head.

    Attributes:
        name: "common", "internal" or "external" around a bifurcation, and "other" for any further vessel there.
            Where no bifurcation is seen it is "undivided".
    """

    name: str
    sections: list[Section]


def link_sections(sections: list[Section], slice_mm: float, longest_gap_mm: float, stride: int = 1) -> Chains:
    """Chains of sections with every slice filled in. Of the two vessels that leave a fork, the smaller starts anew.

    A slice between sections more than `stride` apart is marked as interpolated.
    """
    chains: Chains = []
    growing: Chains = []
    longest_step = max(stride, int(longest_gap_mm / slice_mm))
    for index, level in groupby(sorted(sections, key=lambda section: section.slice), lambda section: section.slice):
        present = sorted(level, key=lambda section: -section.lumen_area)
        free = present.copy()
        waiting = sorted((chain for chain in growing if index - chain[-1].slice <= longest_step), key=len, reverse=True)
        growing = []
        for continues in (Section.shares_lumen_with, Section.lines_up_with):
            unmatched = []
            for chain in waiting:
                last = chain[-1]
                match = next((section for section in free if continues(last, section)), None)
                if match is not None:
                    free.remove(match)
                    skipped = range(last.slice + 1, index)
                    chain += [last.towards(match, i, interpolated=len(skipped) >= stride) for i in skipped] + [match]
                    growing.append(chain)
                elif not any(last.shares_lumen_with(section) for section in present):  # Otherwise it has merged.
                    unmatched.append(chain)
            waiting = unmatched
        started = [[section] for section in free]
        chains += started
        growing += waiting + started
    return chains


def name_branches(chains: Chains, slice_mm: float) -> list[Branch]:
    """Name one side's chains. Of the two branches above the bifurcation, the wider is taken for the internal."""
    forks = [
        (min(len(child), len(parent) - cut), parent, cut, child)
        for parent in chains
        for child in chains
        if 0 < (cut := child[0].slice - parent[0].slice) < len(parent) and parent[cut - 1].shares_lumen_with(child[0])
    ]
    if not forks or (fork := max(forks, key=lambda fork: fork[0]))[0] * slice_mm < SHORTEST_BRANCH_MM:
        longest = max(chains, key=len)
        return [Branch("other" if _overlap(chain, longest) else "undivided", chain) for chain in chains]
    _, parent, cut, child = fork
    external, internal = sorted((parent[cut:], child), key=lambda chain: np.median([s.outer.mean() for s in chain]))
    rest = [chain for chain in chains if chain is not parent and chain is not child]
    return [
        *(Branch("common", chain) for chain in rest if chain[-1].slice < parent[0].slice),
        Branch("common", parent[:cut]),
        Branch("internal", internal),
        Branch("external", external),
        *(Branch("other", chain) for chain in rest if chain[-1].slice >= parent[0].slice),
    ]


def _overlap(chain: list[Section], other: list[Section]) -> bool:
    return chain is not other and chain[0].slice <= other[-1].slice and other[0].slice <= chain[-1].slice


def mean_x(chains: Chains) -> float:
    return float(np.mean([section.centre.real for chain in chains for section in chain]))


def group_by_side(chains: Chains, least_apart_mm: float) -> list[Chains]:
    """The chains in one group or, where a wide enough gap divides them, in two: the patient's right first."""
    chains = sorted(chains, key=lambda chain: mean_x([chain]))
    gaps = [mean_x([left]) - mean_x([right]) for right, left in pairwise(chains)]
    if not gaps or max(gaps) < least_apart_mm:
        return [chains] if chains else []
    cut = int(np.argmax(gaps)) + 1
    return [chains[:cut], chains[cut:]]
