"""Following a vessel from a seed, through its bifurcation, segmenting only the cross-sections that it passes."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from calipers.runtime.model import Model
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.transforms.cross_sections import AxialVolume
from calipers.transforms.vessel_branches import Chains, link_sections
from calipers.transforms.vessel_sections import Section

MOST_VESSELS_IN_A_SLICE = 3
SEED_TOLERANCE_MM = 2.0  # A seed this far outside a wall still means that vessel.
VIEW_MARGIN_MM = 2.5  # A view is reused for a vessel that stays this far from its edges.
STEADY_RADII_MM = 0.4  # Sections whose radii differ by less have the same shape.
STEADY_COURSE_MM = 0.5  # A vessel this near its expected place strays an eighth as far from a straight line.
FINEST_STEP_MM = 0.6  # The segmenter averages thinner slices anyway.
NARROW_SHARE = 0.8  # of a vessel's usual width

_Found = dict[int, list[Section]]  # by slice


class Follower:
    """Flood-fills lumens from slice to slice, so both branches are found whichever vessel holds the seed."""

    def __init__(self, volume: AxialVolume, model: Model) -> None:
        self.volume, self.model, self.settings = volume, model, model.settings
        self.slice_mm = volume.spacing_mm[0]
        self.stride = max(int(self.settings.section_step_mm / self.slice_mm + 1e-6), 1)
        last = len(volume.voxels) - 1
        self.levels = [*range(0, last, self.stride), last]
        self.half_view_mm = model.inferer.segmenter.size * model.inferer.segmenter.pixel_mm / 2
        self._views: dict[int, list[tuple[complex, list[Section]]]] = defaultdict(list)

    def follow(self, slice_index: float, place: complex) -> Chains:
        """The chains of sections that are connected to the seed; none if no vessel is there."""
        return self.link(self.flood(self.section_at(slice_index, place)))

    def link(self, sections: list[Section]) -> Chains:
        return link_sections(sections, self.slice_mm, self.settings.longest_gap_mm, self.stride)

    def flood(self, start: Section | None, known: Sequence[Section] = ()) -> list[Section]:
        """The sections that are connected to one, as far as those that are `known` already."""
        found: _Found = defaultdict(list)
        for section in known:
            found[section.slice].append(section)
        if start is None or not self._add(found, [start]):
            return []
        queue: deque[tuple[Section, Section | None, int]] = deque([(start, None, 1), (start, None, -1)])
        while queue:
            section, last, direction = queue.popleft()
            onward = self.levels[self.levels.index(section.slice) :: direction][1:]
            if last and (landing := self._leap(last, section, onward)):
                self._add(found, [section.towards(landing, onward[0], interpolated=False)])
                queue += [(new, section, direction) for new in self._add(found, [landing])]
                continue
            for new in self._add(found, self._next_sections(section, onward)):
                queue += [(new, section, direction), (new, None, -direction)]
        earlier = set(known)
        self._fill_in(found, _without(found, earlier))
        return _without(found, earlier)

    def _fill_in(self, found: _Found, new: list[Section]) -> None:
        """Segment the slices between two levels where a vessel forks or ends, and to both sides of a narrow place."""
        narrow = {index for chain in self.link(new) for index in _narrow_slices(chain)}
        reached, step = {section.slice for section in new}, max(round(FINEST_STEP_MM / self.slice_mm), 1)
        for below, above in pairwise(self.levels):
            if {below, above} & (reached if len(found[below]) != len(found[above]) else narrow):
                for index in range(below + step, above, step):
                    for section in found[below] + found[above]:
                        self._add(found, self._continuations(section, index))

    def section_at(self, slice_index: float, place: complex) -> Section | None:
        """The vessel at a seed, or in the levels next to it."""
        for index in sorted(self.levels, key=lambda level: abs(level - slice_index))[:3]:
            nearest = min(self._segment(index, place), key=lambda s: s.beyond(s.outer, place), default=None)
            if nearest is not None and nearest.beyond(nearest.outer, place) < SEED_TOLERANCE_MM:
                # A seed at the edge of a large vessel leaves part of it out of view.
                return next(iter(self._continuations(nearest, index)), None)
        return None

    def _leap(self, last: Section, section: Section, onward: list[int]) -> Section | None:
        """The section two levels on, if the vessel runs so steadily that the level between can be interpolated."""
        # Only odd levels are passed over, so that two branches in one view pass over the same ones.
        if len(onward) < 2 or onward[0] % (2 * self.stride) == 0 or not _same_shape(last, section):
            return None
        if abs(onward[1] - section.slice) * self.slice_mm > 2 * self.settings.section_step_mm:
            return None
        landings = self._continuations(section, onward[1])
        if len(landings) != 1 or not _same_shape(section, landings[0]):
            return None
        expected = last.towards(section, onward[1], interpolated=True).centre
        return landings[0] if abs(landings[0].centre - expected) < STEADY_COURSE_MM else None

    def _next_sections(self, section: Section, onward: list[int]) -> list[Section]:
        for index in onward:
            if index != onward[0] and abs(index - section.slice) * self.slice_mm > self.settings.longest_gap_mm:
                break
            if sections := self._continuations(section, index):
                return sections
        return []

    def _continuations(self, section: Section, index: int) -> list[Section]:
        """The sections of slice `index` that `section` runs into."""
        candidates = self._sections_near(section, index)
        matches = [other for other in candidates if section.shares_lumen_with(other)]
        return matches or [other for other in candidates if section.lines_up_with(other)][:1]

    def _sections_near(self, section: Section, index: int) -> list[Section]:
        outline = section.outer_points
        for centre, sections in self._views[index]:
            if np.abs((outline - centre).view(float)).max() < self.half_view_mm - VIEW_MARGIN_MM:
                return sections
        x, y = outline.real, outline.imag
        return self._segment(index, complex(x.min() + x.max(), y.min() + y.max()) / 2)

    def _segment(self, index: int, centre: complex) -> list[Section]:
        prediction = self.model.infer(self.volume.raster, around=(index, centre))
        sections = self.model.trace(prediction, prediction, index)
        sections = [section for section in sections if self.volume.holds(section.centre)]
        self._views[index].append((centre, sections))
        return sections

    @staticmethod
    def _add(found: _Found, sections: list[Section]) -> list[Section]:
        """Keep those that are new, and return them."""
        added = []
        for section in sections:
            level = found[section.slice]
            if len(level) < MOST_VESSELS_IN_A_SLICE and not any(_same_vessel(section, other) for other in level):
                level.append(section)
                added.append(section)
        return added


def _without(found: _Found, earlier: set[Section]) -> list[Section]:
    return [section for level in found.values() for section in level if section not in earlier]


def _narrow_slices(chain: list[Section]) -> list[int]:
    """The chain's narrowest slice, if it is a stenosis. A short one could lie between two levels."""
    radii = np.array([section.lumen.mean() for section in chain])
    return [chain[radii.argmin()].slice] if radii.min() < NARROW_SHARE * np.percentile(radii, 75) else []


def _same_shape(one: Section, other: Section) -> bool:
    return bool(max(abs(one.lumen - other.lumen).max(), abs(one.outer - other.outer).max()) < STEADY_RADII_MM)


def _same_vessel(one: Section, other: Section) -> bool:
    return one.beyond(one.lumen, other.centre) < 0 or other.beyond(other.lumen, one.centre) < 0


def prepared_volume(frame: AxialFrame, model: Model) -> AxialVolume:
    """The scan after the bundle's preprocessing, as axial slices."""
    return AxialVolume(frame.axial(model.prepare(frame.image).values[:, 0]), frame.spacing_mm)
