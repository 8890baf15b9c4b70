"""Naming a carotid's branches, by where they run and whether they branch again. Their width is never used."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np

from calipers.transforms.vessel_branches import STEEPEST_LEAN, Chains
from calipers.transforms.vessel_sections import Section

SHORTEST_BRANCH_MM = 3.0
MAIN_BRANCH_MM = 12.0  # Of the forks whose branches both run this far, the lowest is the bifurcation.
FARTHEST_BRANCH_MM = 20.0  # A vessel that starts farther than this from the carotid is none of its branches.
ORIGIN_MM = 15.0  # The branches keep their usual places for about this far.
OUTWARDS_SHARE = 0.3  # The internal leaves behind the external, and a little outside it.
TWIG_WEIGHT = 0.8  # against the course's cosine
LEAST_EVIDENCE = 0.35

Course = list[Section]  # one vessel from foot to head, which may skip slices where it was lost


@dataclass(frozen=True, eq=False)
class Branch:
    """Sections on consecutive slices, from foot to head.

    Attributes:
        name: "common", "internal" or "external" around a bifurcation, "twig" for what branches off those two,
            and "other" for any further vessel. Where no bifurcation is seen it is "undivided".
        sure: False for two branches side by side, of which either could be the internal.
    """

    name: str
    sections: list[Section]
    sure: bool = True


class _Fork(NamedTuple):
    trunk: Course
    parent: Course
    child: Course
    length_mm: float


def name_branches(chains: Chains, slice_mm: float, outwards: int) -> list[Branch]:
    """Name one side's chains. `outwards` is 1 on the patient's left, and -1 on the right."""
    courses = _courses(chains, slice_mm)
    forks = [fork for pair in permutations(courses, 2) if (fork := _fork(*pair, slice_mm))]
    if not forks:
        longest = max(courses, key=len)
        names = ["other" if _side_by_side(course, longest) else "undivided" for course in courses]
        return [branch for name, course in zip(names, courses, strict=True) for branch in in_runs(name, course)]
    fork = max(forks, key=lambda fork: (min(fork.length_mm, MAIN_BRANCH_MM), bool(fork.trunk), -fork.child[0].slice))
    rest = [course for course in courses if course[-1] not in (fork.parent[-1], fork.child[-1])]
    twigs = [[course for course in rest if _leaves(course, branch, slice_mm)] for branch in (fork.parent, fork.child)]
    evidence = _behind(fork.parent, fork.child, slice_mm, outwards) + TWIG_WEIGHT * (bool(twigs[1]) - bool(twigs[0]))
    internal, external = (fork.parent, fork.child) if evidence > 0 else (fork.child, fork.parent)
    sure = abs(evidence) >= LEAST_EVIDENCE
    lowest = (fork.trunk or fork.parent)[0].slice
    below = [course for course in rest if course[-1].slice < lowest]
    return [
        *(branch for course in (*below, fork.trunk) for branch in in_runs("common", course)),
        *in_runs("internal", internal, sure),
        *in_runs("external", external, sure),
        *(
            branch
            for course in rest
            if course not in below
            for branch in in_runs("twig" if course in twigs[0] + twigs[1] else "other", course)
        ),
    ]


def in_runs(name: str, course: Course, sure: bool = True) -> list[Branch]:
    """A branch for each unbroken stretch."""
    breaks = [index for index in range(1, len(course)) if course[index].slice != course[index - 1].slice + 1]
    bounds = zip([0, *breaks], [*breaks, len(course)], strict=True)
    return [Branch(name, course[start:stop], sure) for start, stop in bounds if stop > start]


def _courses(chains: Chains, slice_mm: float) -> list[Course]:
    """The chains, with each that starts above where another ends joined to it, the nearest first."""

    def apart_mm(pair: tuple[Course, Course]) -> float:
        last, first = pair[0][-1], pair[1][0]
        gap_mm = (first.slice - last.slice) * slice_mm
        sideways_mm = abs(first.centre - last.centre)
        joins = gap_mm > 0 and sideways_mm <= last.outer.mean() + min(STEEPEST_LEAN * gap_mm, FARTHEST_BRANCH_MM / 2)
        return sideways_mm + 0.3 * gap_mm if joins else np.inf

    courses = [chain for chain in chains if not _rejoins(chain, chains)]
    islands = [chain for chain in chains if chain not in courses]
    while len(courses) > 1 and np.isfinite(apart_mm(pair := min(permutations(courses, 2), key=apart_mm))):
        courses = [course for course in courses if course not in pair] + [pair[0] + pair[1]]
    return sorted(courses + islands, key=lambda course: course[0].slice)


def _rejoins(chain: list[Section], chains: Chains) -> bool:
    """Whether it runs back into a longer chain, as a branch may for a slice or two at a bifurcation."""
    onward = (
        _at(other, chain[-1].slice + 1)
        for other in chains
        if len(other) > len(chain) and other[0].slice < chain[0].slice
    )
    return any(section and section.shares_lumen_with(chain[-1]) for section in onward)


def _at(course: Course, slice_index: int) -> Section | None:
    return next((section for section in course if section.slice == slice_index), None)


def _nearest_to(course: Course, slice_index: int) -> Section:
    return min(course, key=lambda section: abs(section.slice - slice_index))


def _fork(parent: Course, child: Course, slice_mm: float) -> _Fork | None:
    """`child` as a branch of `parent`. The trunk is empty where the scan starts above the fork."""
    start = child[0]
    trunk = [section for section in parent if section.slice < start.slice]
    onward = parent[len(trunk) :]
    length_mm = min(len(onward), len(child)) * slice_mm
    if parent[0].slice > start.slice or length_mm < SHORTEST_BRANCH_MM:
        return None
    if abs(_nearest_to(parent, start.slice - 1).centre - start.centre) > FARTHEST_BRANCH_MM:
        return None
    return _Fork(trunk, onward, child, length_mm)


def _leaves(twig: Course, branch: Course, slice_mm: float) -> bool:
    """Whether a vessel starts in a branch's wall, above that branch's origin, and ends clear of it."""
    root, tip = (_nearest_to(branch, section.slice) for section in (twig[0], twig[-1]))
    return bool(
        twig[0].slice > branch[0].slice
        and root.beyond(root.outer, twig[0].centre) <= twig[0].outer.mean() + STEEPEST_LEAN * slice_mm
        and tip.beyond(tip.outer, twig[-1].centre) > 0
        and len(twig) * slice_mm >= SHORTEST_BRANCH_MM / 2
    )


def _behind(one: Course, other: Course, slice_mm: float, outwards: int) -> float:
    """From 1, where `one` lies as an internal carotid does to its external, to -1 for the reverse."""
    near = [section for section in one if (section.slice - one[0].slice) * slice_mm <= ORIGIN_MM]
    offset = np.mean([section.centre - _nearest_to(other, section.slice).centre for section in near])
    return float(np.cos(np.angle(offset / complex(OUTWARDS_SHARE * outwards, 1))))


def _side_by_side(course: Course, other: Course) -> bool:
    return course is not other and course[0].slice <= other[-1].slice and other[0].slice <= course[-1].slice
