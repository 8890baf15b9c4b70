"""Training samples from labelled scans. Each comes with a map of the pixels whose labels are known."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import cv2
import numpy as np

from calipers.tasks.carotid_wall.cases import CROP_PX, LabelledCrop
from calipers.tasks.carotid_wall.labels import Contours, LabelledScan, polygon_coverage
from calipers.transforms.cross_sections import View, locator_target

MARGIN_PX = 16  # Sections are cut larger than the view, to leave room for turning and shifting them.
KNOWN_RIM_MM = 1.2  # Just outside an outer contour is known not to be that vessel. Farther out, there may be another.
BRANCH_REACH_MM = 25.0  # An unlabelled branch may lie this far from a labelled one.
MOST_SECTIONS, MOST_WIDE_VIEWS = 200, 24  # From one scan; neighbouring slices add little.


class Sample(NamedTuple):
    image: np.ndarray
    target: np.ndarray
    known: np.ndarray


def crop_sample(crop: LabelledCrop, planes: int) -> Sample:
    regions = crop.regions.astype(np.float32)
    target = np.stack([cv2.resize(region, (CROP_PX, CROP_PX), interpolation=cv2.INTER_AREA) for region in regions])
    return Sample(crop.image(planes), target, np.ones_like(target))


def section_samples(scan: LabelledScan, view: View) -> list[Sample]:
    """A close view of each labelled section. Only the labelled vessels and a thin rim around them are known."""
    view = replace(view, size=view.size + MARGIN_PX)
    samples = []
    for focus in _spread(scan.contours, MOST_SECTIONS):
        centre = complex(focus.points.mean())
        neighbours = [contours for contours in scan.contours if contours.slice == focus.slice]
        target, known = np.zeros((2, 2, view.size, view.size), np.float32)
        for contours in neighbours:
            for channel, polygon in enumerate((contours.lumen, contours.outer)):
                if polygon is not None:
                    np.maximum(target[channel], _coverage(polygon, view, centre), out=target[channel])
                    known[channel] += _distance_mm(_filled(contours, view, centre), view) < KNOWN_RIM_MM
        image = view.cut(scan.frame.volume, focus.slice * scan.frame.spacing_mm[0], centre)
        samples.append(Sample(image, target, np.minimum(known, 1)))
    return samples


def wide_samples(scan: LabelledScan, view: View) -> list[Sample]:
    """The locator's view of labelled slices.

    Known are the labelled vessels, and what lies too far from them for a branch but not towards the other side of
    the neck, where there may be an unlabelled carotid.
    """
    ordered = sorted(scan.contours, key=lambda contours: contours.slice)
    slices = [list(group) for _, group in groupby(ordered, lambda contours: contours.slice)]
    samples = []
    for present in _spread(slices, MOST_WIDE_VIEWS):
        places = np.array([contours.points.mean() for contours in present])
        centre = complex(places.mean())
        lumen, vessels = np.zeros((2, view.size, view.size), np.float32)
        for contours in present:
            if contours.lumen is not None:
                lumen = np.maximum(lumen, _coverage(contours.lumen, view, centre))
                vessels = np.maximum(vessels, _filled(contours, view, centre))
        distance = _distance_mm(vessels, view)
        both_sides = np.ptp(places.real) > BRANCH_REACH_MM
        same_side = both_sides | (abs(view.axis(0)) < BRANCH_REACH_MM / 2)
        known = (distance < KNOWN_RIM_MM) | ((distance > BRANCH_REACH_MM) & same_side & vessels.any())
        image = view.cut(scan.frame.volume, present[0].slice * scan.frame.spacing_mm[0], centre)
        samples.append(Sample(image, locator_target(lumen), known[None, ::2, ::2].astype(np.float32)))
    return samples


def _spread(items: list, most: int) -> list:
    return items[:: max(-(-len(items) // most), 1)]


def _coverage(polygon: np.ndarray, view: View, centre: complex) -> np.ndarray:
    return polygon_coverage(polygon, view.axis(centre.imag), view.axis(centre.real))


def _filled(contours: Contours, view: View, centre: complex) -> np.ndarray:
    """All that the outermost of the labelled contours encloses."""
    return _coverage(contours.outlines[-1][0], view, centre)


def _distance_mm(coverage: np.ndarray, view: View) -> np.ndarray:
    return cv2.distanceTransform((coverage < 0.5).astype(np.uint8), cv2.DIST_L2, 5) * view.pixel_mm
