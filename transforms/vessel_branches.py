"""Joining a carotid's cross-sections into continuous chains."""

from __future__ import annotations

from itertools import groupby, pairwise

import numpy as np

from calipers.transforms.vessel_sections import Section

THICK_STEP_MM = 2.5  # Over a longer step a leaning vessel may miss itself, or land on its neighbour.
STEEPEST_LEAN = 0.9  # Millimetres sideways for each one upwards.

Chains = list[list[Section]]
_Matches = dict[int, Section]  # by the chain's place in its list


def link_sections(sections: list[Section], slice_mm: float, longest_gap_mm: float, stride: int = 1) -> Chains:
    """Chains of sections with every slice filled in. Of the two vessels that leave a fork, one starts anew.

    A slice between sections more than `stride` apart is marked as interpolated.
    """
    chains: Chains = []
    growing: Chains = []
    longest_step = max(stride, int(longest_gap_mm / slice_mm))
    for index, level in groupby(sorted(sections, key=lambda section: section.slice), lambda section: section.slice):
        present = sorted(level, key=lambda section: -section.lumen_area)
        waiting = sorted((chain for chain in growing if index - chain[-1].slice <= longest_step), key=len, reverse=True)
        ends = [chain[-1] for chain in waiting]
        matches = _by_overlap(ends, present)
        if slice_mm >= THICK_STEP_MM and not _is_plain(ends, present, matches):
            matches = _by_nearness(ends, present, slice_mm)
        growing = []
        for place, (chain, last) in enumerate(zip(waiting, ends, strict=True)):
            if match := matches.get(place):
                skipped = range(last.slice + 1, index)
                chain += [last.towards(match, i, interpolated=len(skipped) >= stride) for i in skipped] + [match]
            if match or not any(last.shares_lumen_with(section) for section in present):  # Otherwise it has merged.
                growing.append(chain)
        started = [[section] for section in present if section not in matches.values()]
        chains += started
        growing += started
    return chains


def within_reach(one: Section, other: Section, slice_mm: float) -> bool:
    """Whether one vessel could pass through both, on slices too far apart to show it."""
    travel_mm = STEEPEST_LEAN * abs(other.slice - one.slice) * slice_mm
    return bool(abs(other.centre - one.centre) <= travel_mm + max(one.outer.mean(), other.outer.mean()))


def _by_overlap(ends: list[Section], present: list[Section]) -> _Matches:
    matches: _Matches = {}
    for continues in (Section.shares_lumen_with, Section.lines_up_with):
        for place, last in enumerate(ends):
            free = (section for section in present if section not in matches.values() and continues(last, section))
            if place not in matches and (match := next(free, None)):
                matches[place] = match
    return matches


def _is_plain(ends: list[Section], present: list[Section], matches: _Matches) -> bool:
    """Whether every vessel goes on into the section nearest to it."""
    return all(
        matches.get(place) is min(present, key=lambda section: abs(section.centre - last.centre))
        for place, last in enumerate(ends)
    )


def _by_nearness(ends: list[Section], present: list[Section], slice_mm: float) -> _Matches:
    """The pairing with the least squared travel, which keeps two vessels that lean together apart."""
    from scipy.optimize import linear_sum_assignment

    possible = np.array([[within_reach(last, section, slice_mm) for section in present] for last in ends])
    travel_mm = np.array([[abs(section.centre - last.centre) for section in present] for last in ends])
    pairs = zip(*linear_sum_assignment(np.where(possible, travel_mm**2, 1e6)), strict=True)
    return {int(place): present[index] for place, index in pairs if possible[place, index]}


def mean_x(chains: Chains) -> float:
    return float(np.mean([section.centre.real for chain in chains for section in chain]))


def mean_doubt_mm(chains: Chains) -> float:
    return float(np.mean([section.doubt_mm for chain in chains for section in chain]))


def group_by_side(chains: Chains, least_apart_mm: float) -> list[Chains]:
    """The chains in one group or, where a wide enough gap divides them, in two: the patient's right first."""
    chains = sorted(chains, key=lambda chain: mean_x([chain]))
    gaps = [mean_x([left]) - mean_x([right]) for right, left in pairwise(chains)]
    if not gaps or max(gaps) < least_apart_mm:
        return [chains] if chains else []
    cut = int(np.argmax(gaps)) + 1
    return [chains[:cut], chains[cut:]]
