"""Ellipses: fitting, perimeter and change of units.

Points are (x, y): x right, y down, zero at the centre of the first pixel.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from calipers.transforms.contours import fill_rows

_MIN_POINTS = 6
_MAX_ELONGATION = 50.0


class Ellipse(NamedTuple):
    """An ellipse in any one unit.

    Attributes:
        center_x: The centre's distance to the right of the first pixel's centre.
        center_y: Its distance below that.
        semi_major: Half of the long axis.
        semi_minor: Half of the short axis.
        angle_rad: From +x to the long axis, clockwise on screen, from 0 to π.
    """

    center_x: float
    center_y: float
    semi_major: float
    semi_minor: float
    angle_rad: float

    @classmethod
    def from_matrix(cls, center: ArrayLike, matrix: np.ndarray) -> Ellipse:
        """The image of the unit circle under any 2x2 `matrix`, moved to `center`."""
        (xx, xy), (_, yy) = (matrix @ matrix.T).tolist()
        mean, spread = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
        x, y = np.asarray(center, dtype=float).tolist()
        angle = math.atan2(2 * xy, xx - yy) / 2 % math.pi
        return cls(x, y, math.sqrt(mean + spread), math.sqrt(max(mean - spread, 0)), angle)

    @property
    def center(self) -> np.ndarray:
        return np.array([self.center_x, self.center_y])

    @property
    def axes(self) -> np.ndarray:
        """The semi-major and the semi-minor axis as the rows of a matrix."""
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        return np.array(
            [[self.semi_major * cos, self.semi_major * sin], [-self.semi_minor * sin, self.semi_minor * cos]]
        )

    @property
    def matrix(self) -> np.ndarray:
        """The symmetric matrix that stretches the unit circle to this shape, without turning it."""
        cos, sin = math.cos(self.angle_rad), math.sin(self.angle_rad)
        a, b = self.semi_major, self.semi_minor
        shear = (a - b) * cos * sin
        return np.array([[a * cos**2 + b * sin**2, shear], [shear, a * sin**2 + b * cos**2]])

    @property
    def radius(self) -> float:
        """The radius of the circle with the same area."""
        return math.sqrt(self.semi_major * self.semi_minor)

    @property
    def perimeter(self) -> float:
        """The true perimeter, by Gauss's arithmetic-geometric mean."""
        a, b = self.semi_major, self.semi_minor
        total, weight = (a * a + b * b) / 2, 1.0
        for _ in range(8):
            total -= weight * ((a - b) / 2) ** 2
            a, b, weight = (a + b) / 2, math.sqrt(a * b), 2 * weight
        return 2 * math.pi * total / a

    def scaled(self, scale_xy: ArrayLike, offset_xy: ArrayLike = 0.0) -> Ellipse:
        """The exact ellipse after `point * scale_xy + offset_xy`. Unequal scales change its axes and angle."""
        scale = np.ones(2) * np.asarray(scale_xy)
        return Ellipse.from_matrix(self.center * scale + np.asarray(offset_xy), scale[:, None] * self.matrix)

    def transformed(self, affine: np.ndarray) -> Ellipse:
        """The exact ellipse after a (2, 3) affine map."""
        return Ellipse.from_matrix(affine @ (self.center_x, self.center_y, 1), affine[:, :2] @ self.matrix)

    def points(self, count: int = 360) -> np.ndarray:
        return self.center + unit_circle(count) @ self.matrix

    def relative_radii(self, points: np.ndarray) -> np.ndarray:
        """For each point: 0 at the centre, 1 on the ellipse, more outside."""
        along = (points - self.center) @ self.axes.T / [self.semi_major**2, self.semi_minor**2]
        return np.hypot(along[:, 0], along[:, 1])

    def misfit(self, points: np.ndarray) -> float:
        """The points' root-mean-square distance from the ellipse, as a share of its radius."""
        errors = self.relative_radii(points) - 1
        return math.sqrt(errors @ errors / len(errors))

    def mask(self, rows: int, columns: int) -> np.ndarray:
        """uint8 (rows, columns): 1 where a pixel's centre is inside."""
        (_, xy), (_, yy) = self.matrix @ self.matrix
        down = np.arange(rows) - self.center_y
        middle = self.center_x + down * xy / yy
        half = self.semi_major * self.semi_minor / yy * np.sqrt(np.maximum(yy - down**2, 0))
        first, end = np.ceil([middle - half, middle + half]).clip(0, columns).astype(int)
        mask, crossed = np.zeros((rows, columns), np.uint8), np.flatnonzero(first < end)
        if len(crossed):
            band = slice(crossed[0], crossed[-1] + 1)
            fill_rows(mask[band], first[band], end[band], 1)
        return mask


@lru_cache(maxsize=16)
def unit_circle(count: int) -> np.ndarray:
    """(count, 2) evenly spaced directions, starting at +x."""
    directions = np.exp(2j * np.pi / count * np.arange(count)).view(float).reshape(count, 2)
    directions.flags.writeable = False  # shared between callers
    return directions


def fit_ellipse(points: ArrayLike) -> Ellipse | None:
    """The direct least-squares ellipse through (n, 2) points; None if they do not determine one.

    This is Fitzgibbon, Pilu and Fisher's method (1999) in Halíř and Flusser's stable form (1998). It
    commutes with affine maps, so fitting in pixels and then `scaled` equals fitting in millimetres.
    """
    points = np.asarray(points, dtype=float)
    if len(points) < _MIN_POINTS:
        return None
    origin = points.sum(axis=0) / len(points)
    centred = points - origin
    size = np.abs(centred).max()
    if not size > 0:
        return None
    x, y = centred.T / size
    terms = np.array([x * x, x * y, y * y, x, y, np.ones(len(x))])
    scatter: np.ndarray = terms @ terms.T
    # NumPy's `solve` would wake the BLAS library's threads, which then spin on the other cores.
    solved, to_linear = cv2.solve(scatter[3:, 3:], -scatter[3:, :3], flags=cv2.DECOMP_CHOLESKY)
    reduced = scatter[:3, :3] + scatter[:3, 3:] @ to_linear
    if not solved or not np.isfinite(reduced).all():
        return None
    candidates = np.linalg.eig(reduced[::-1] * [[0.5], [-1], [0.5]])[1].real
    quadratic = candidates[:, np.argmax(4 * candidates[0] * candidates[2] - candidates[1] ** 2)]
    quadratic = quadratic * np.sign(quadratic[0])
    (a, b, c), (d, e, f) = quadratic.tolist(), (to_linear @ quadratic).tolist()
    spread = math.hypot(a - c, b)
    if (a + c - spread) * _MAX_ELONGATION**2 <= a + c + spread:
        return None
    center_x, center_y = (b * e - 2 * c * d) / (4 * a * c - b * b), (b * d - 2 * a * e) / (4 * a * c - b * b)
    level = -(2 * f + d * center_x + e * center_y)
    if level <= 0:
        return None
    semi_major, semi_minor = (float(size) * math.sqrt(level / (a + c + side * spread)) for side in (-1, 1))
    center_x, center_y = (origin + size * np.array([center_x, center_y])).tolist()
    return Ellipse(center_x, center_y, semi_major, semi_minor, math.atan2(-b, c - a) / 2 % math.pi)
