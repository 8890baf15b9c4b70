"""A vessel's cross-section as two nested contours, and how to trace one in a coverage map or paint it in a mask.

Places are x + iy in millimetres, as in `cross_sections`.
"""

from __future__ import annotations

import cmath
from dataclasses import dataclass

import cv2
import numpy as np

LUMEN, WALL = 1, 2
ANGLES = np.linspace(0, 2 * np.pi, 72, endpoint=False)
RAYS = np.exp(1j * ANGLES)
_SMOOTHING = cv2.getGaussianKernel(9, 1.5).ravel()
SPECK_MM2 = 1.5  # A smaller lumen beside a larger one is taken for part of its wall,
SPECK_APART_MM = 1.8  # unless it lies this far from it, as a tight stenosis does from the external carotid.
FAINTEST_LUMEN = 0.2  # A lumen that is finer than a pixel covers only part of one.


@dataclass(frozen=True, eq=False)
class Section:
    """One vessel in one slice. The contours are radii along `RAYS` from the lumen's centroid, so they cannot cross.

    Attributes:
        doubt_mm: The width of the band around the outer contour in which the network is undecided.
        interpolated: Whether the vessel was lost here, and bridged from the slices to either side.
        seen: For each ray, whether the picture shows the outer wall there. None if a person drew it.
    """

    slice: int
    centre: complex
    lumen: np.ndarray
    outer: np.ndarray
    doubt_mm: float = 0.0
    interpolated: bool = False
    seen: np.ndarray | None = None

    @property
    def lumen_points(self) -> np.ndarray:
        return self.centre + self.lumen * RAYS

    @property
    def outer_points(self) -> np.ndarray:
        return self.centre + self.outer * RAYS

    @property
    def lumen_area(self) -> float:
        return float(np.pi * np.mean(self.lumen**2))

    @property
    def outer_area(self) -> float:
        return float(np.pi * np.mean(self.outer**2))

    @property
    def has_wall(self) -> bool:
        return bool((self.outer > self.lumen).any())

    @property
    def closed(self) -> bool:
        """Whether it is all wall."""
        return not self.lumen.any()

    def beyond(self, radii: np.ndarray, place: complex) -> float:
        """How far a place lies outside one of this section's contours; negative inside it."""
        distance, angle = cmath.polar(place - self.centre)
        return distance - float(radii[round(angle / ANGLES[1]) % len(ANGLES)])

    def shares_lumen_with(self, other: Section) -> bool:
        """Whether the lumens overlap when seen along the vessel."""
        apart = abs(other.centre - self.centre)
        return self.beyond(self.lumen, other.centre) + other.beyond(other.lumen, self.centre) < apart + 1e-9

    def lines_up_with(self, other: Section) -> bool:
        """A looser test, for a lumen so narrow and oblique that it misses itself from one slice to the next."""
        return self.beyond(self.outer, other.centre) < 0 and other.beyond(other.outer, self.centre) < 0

    def towards(self, other: Section, slice_index: int, *, interpolated: bool) -> Section:
        """The section at a slice between this one and `other`."""
        share = (slice_index - self.slice) / (other.slice - self.slice)
        return Section(
            slice_index,
            self.centre + share * (other.centre - self.centre),
            self.lumen + share * (other.lumen - self.lumen),
            self.outer + share * (other.outer - self.outer),
            self.doubt_mm + share * (other.doubt_mm - self.doubt_mm),
            interpolated,
        )


def trace_sections(
    lumen: np.ndarray, outer: np.ndarray, pixel_mm: tuple[float, float], origin: complex = 0, slice_index: int = 0
) -> list[Section]:
    """One section for each lumen. A wall that two vessels share is divided between them.

    Args:
        lumen, outer: (rows, columns) fractions of each pixel covered: probabilities, or a mask's zeros and ones.
        pixel_mm: Along y and x.
        origin: The place of the first pixel.
    """
    _, vessels = cv2.connectedComponents((np.maximum(outer, lumen) > 0.5).astype(np.uint8))
    count, lumens, stats, centroids = cv2.connectedComponentsWithStats(_lumen_cores(lumen, vessels), connectivity=4)
    if count == 1:
        return []
    areas = stats[:, cv2.CC_STAT_AREA] * np.prod(pixel_mm)
    sections = []
    for vessel in np.unique(vessels[lumens > 0]):
        body = vessels == vessel
        labels = [label for label in np.unique(lumens[body]) if label]
        to_lumen = {
            label: cv2.distanceTransform((lumens != label).astype(np.uint8), cv2.DIST_L2, 5) for label in labels
        }
        to_largest_mm = to_lumen[max(labels, key=areas.__getitem__)] * min(pixel_mm)
        labels = [
            label
            for label in labels
            if areas[label] >= min(SPECK_MM2, areas[labels].max())
            or to_largest_mm[lumens == label].min() >= SPECK_APART_MM
        ]
        reach = _with_soft_edge(body) & (body | (vessels == 0))
        distances = [to_lumen[label] for label in labels]
        owners = np.argmin(distances, axis=0)
        for index, label in enumerate(labels):
            own = reach & (owners == index)
            own_lumen = lumen * (own & (distances[index] <= 2.5))
            inner, whole = (_radii(field, centroids[label], pixel_mm) for field in (own_lumen, outer * own))
            centre = origin + complex(*centroids[label] * pixel_mm[::-1])
            whole = np.maximum(whole, inner)
            undecided_mm2 = 4 * float((outer * (1 - outer))[own].sum()) * pixel_mm[0] * pixel_mm[1]
            sections.append(Section(slice_index, centre, inner, whole, undecided_mm2 / (2 * np.pi * whole.mean())))
    return sections


def _lumen_cores(lumen: np.ndarray, vessels: np.ndarray) -> np.ndarray:
    """The pixels that are mostly lumen and, in a vessel that has none, the one that is most nearly so."""
    cores = (lumen > 0.5).astype(np.uint8)
    for vessel in set(vessels[lumen > FAINTEST_LUMEN].tolist()) - {0, *vessels[cores > 0].tolist()}:
        cores.flat[(lumen * (vessels == vessel)).argmax()] = 1
    return cores


def _with_soft_edge(region: np.ndarray) -> np.ndarray:
    return cv2.dilate(region.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0


def _radii(coverage: np.ndarray, centre_px: np.ndarray, pixel_mm: tuple[float, float]) -> np.ndarray:
    """Along each ray, the radius of the sector that has the area covered there: sub-pixel, and true to area."""
    rows, columns = np.nonzero(coverage)
    if not len(rows):
        return np.zeros(len(RAYS))
    reach = np.hypot((columns - centre_px[0]) * pixel_mm[1], (rows - centre_px[1]) * pixel_mm[0]).max()
    step = min(pixel_mm) / 4
    distances = np.arange(step / 2, reach + 1.5 * max(pixel_mm), step)
    places = RAYS[:, None] * distances
    map_x, map_y = centre_px[0] + places.real / pixel_mm[1], centre_px[1] + places.imag / pixel_mm[0]
    samples = cv2.remap(
        coverage.astype(np.float32), map_x.astype(np.float32), map_y.astype(np.float32), cv2.INTER_LINEAR
    )
    squares = 2 * step * np.einsum("ij,j->i", samples, distances)
    # Smoothing the squares keeps the area, and removes the pixels' staircase.
    return np.sqrt(np.convolve(np.concatenate([squares[-4:], squares, squares[:4]]), _SMOOTHING, mode="valid"))


def paint_sections(mask: np.ndarray, sections: list[Section], pixel_mm: tuple[float, float]) -> None:
    """Label the voxels of a (z, y, x) mask by their centres. However thin a wall, it closes around its lumen."""
    y, x = (np.arange(count) * step for count, step in zip(mask.shape[1:], pixel_mm, strict=True))
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    for section in sections:
        reach = section.outer.max() + max(pixel_mm)
        rows = slice(*y.searchsorted([section.centre.imag - reach, section.centre.imag + reach]))
        columns = slice(*x.searchsorted([section.centre.real - reach, section.centre.real + reach]))
        offsets = (x[columns] + 1j * y[rows, None] - section.centre).astype(np.complex64)
        if not offsets.size:
            continue
        distance, turns = abs(offsets), np.angle(offsets) / ANGLES[1]
        ray = np.floor(turns).astype(np.intp)  # negative ones count from the end
        lumen, outer = (
            distance <= radii[ray] + (turns - ray) * (radii[ray + 1] - radii[ray])
            for radii in (section.lumen, section.outer)
        )
        if not section.closed:
            lumen.flat[distance.argmin()] = True  # or a tight stenosis would be stored as an occlusion
        box = mask[section.slice, rows, columns]
        box[(outer | (cv2.dilate(lumen.astype(np.uint8), cross) > 0)) & (box == 0)] = WALL
        box[lumen] = LUMEN


def sections_in_mask(mask: np.ndarray, pixel_mm: tuple[float, float], *, with_closed: bool = False) -> list[Section]:
    """Every section of a (z, y, x) mask of lumen and wall. `with_closed` adds those that have no lumen."""
    sections = []
    for index in np.flatnonzero(mask.any(axis=(1, 2))):
        plane = np.ascontiguousarray(mask[index])
        _, pieces, stats, centroids = cv2.connectedComponentsWithStats((plane > 0).astype(np.uint8))
        for label, (left, top, width, height, _) in enumerate(stats[1:], 1):
            box = np.s_[top : top + height, left : left + width]
            outer = np.pad(pieces[box] == label, 1).astype(np.float32)
            origin = complex((left - 1) * pixel_mm[1], (top - 1) * pixel_mm[0])
            lumen = outer * np.pad(plane[box] == LUMEN, 1)
            if lumen.any():
                sections += trace_sections(lumen, outer, pixel_mm, origin, int(index))
            elif with_closed:
                radii = _radii(outer, centroids[label] - (left - 1, top - 1), pixel_mm)
                sections.append(Section(int(index), complex(*centroids[label] * pixel_mm[::-1]), 0 * radii, radii))
    return sections
