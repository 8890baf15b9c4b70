"""Labelled abdomens, whose reference is the ellipse of a mask, of a drawn line or of two diameters."""

from __future__ import annotations

import numpy as np

from calipers.core.dataset import Case
from calipers.datasets.cases import read_case_image
from calipers.datasets.landmarks import landmark_layout, landmarks_in
from calipers.ellipses.labels import read_labelled_ellipse
from calipers.errors import CalipersError, errors_about
from calipers.images import Image
from calipers.transforms.ellipse import Ellipse

_MIN_CROSSING_DEGREES = 30
_MAX_MIDDLES_APART = 0.25  # of a diameter


def read_case(case: Case) -> tuple[Image, Ellipse | None]:
    """The image, and its label's ellipse in pixels: None for no label or an empty one, which means no abdomen."""
    if "landmarks" not in case:
        return read_labelled_ellipse(case, "abdomen")
    with errors_about(case["image"]):
        image = read_case_image(case)
        square = np.reshape(landmarks_in(case, image), (2, 2, 2)) * image.pixel_shape
        return image, ellipse_of_diameters(square).scaled(1 / np.array(image.pixel_shape))


def has_stray_landmark(case: Case) -> bool:
    """Whether a case's two diameters are so far from halving each other that a point must be misplaced."""
    if "landmarks" not in case:
        return False
    diameters = np.reshape(case["landmarks"], (2, 2, 2))
    apart = np.hypot(*(diameters[0] - diameters[1]).mean(axis=0))
    return bool(apart > _MAX_MIDDLES_APART * np.hypot(*(diameters[:, 1] - diameters[:, 0]).T).mean())


def ellipse_of_diameters(diameters: np.ndarray) -> Ellipse:
    """The ellipse whose axes are as long as two (2, 2) diameters, which a hand draws only roughly at right angles."""
    halves = (diameters[:, 1] - diameters[:, 0]) / 2
    radii = np.hypot(*halves.T)
    directions = halves / radii[:, None]
    if abs(directions[0] @ directions[1]) > np.cos(np.radians(_MIN_CROSSING_DEGREES)):
        raise CalipersError("its two diameters do not cross: a1 and a2 are the ends of one, and b1 and b2 of the other")
    left, _, right = np.linalg.svd(directions)
    axes = left @ right  # the nearest pair at right angles
    # Each diameter says where the centre is along itself, and little about where it is across.
    center = (diameters.mean(axis=1) * axes).sum(axis=1) @ axes
    return Ellipse.from_matrix(center, axes.T * radii)


DATA = landmark_layout("abdomen", ("a1", "a2", "b1", "b2"), read_case)
