"""Bend a closed contour so that clicks end up on the right side of it. Points are (x, y) in square pixels.

The contour's error along its normals is taken for a Gaussian process, and each click on the wrong side
for a reading of that error. People click in the middle of a mistake, not on its far edge, so the
contour is moved some way past the click.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

# The correlation of the errors at two points, given the share of the contour that lies between them.
Correlation = Callable[[np.ndarray], np.ndarray]

POINT_COUNT = 180
MARGIN_PX = 1.0
_PAST_THE_CLICK = 0.8
_MOST_PAST_RADII = 0.15
_GUESS_NOISE, _LIMIT_NOISE = 0.03, 1e-4


def evenly_spaced(contour: np.ndarray, count: int = POINT_COUNT) -> np.ndarray:
    closed = np.vstack([contour, contour[:1]])
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))])
    places = np.linspace(0, along[-1], count, endpoint=False)
    return np.stack([np.interp(places, along, closed[:, axis]) for axis in (0, 1)], axis=1)


def like_an_ellipse(shares: np.ndarray) -> np.ndarray:
    """Errors of size, position and elongation, which leave an ellipse an ellipse."""
    return (1 + np.cos(2 * np.pi * shares) + np.cos(4 * np.pi * shares)) / 3


def local(reach: float) -> Correlation:
    """Errors that mostly fade over `reach`, a share of the contour's length, and partly reach further."""

    def correlation(shares: np.ndarray) -> np.ndarray:
        apart = np.sin(np.pi * shares) / (np.pi * reach)
        return 0.6 * np.exp(-0.5 * apart**2) + 0.4 * np.exp(-0.5 * (apart / 2.7) ** 2)

    return correlation


def bend_contour(contour: np.ndarray, inside: np.ndarray, outside: np.ndarray, correlation: Correlation) -> np.ndarray:
    """`contour`, whose points are evenly spaced, moved to hold the `inside` points and leave out the `outside` ones."""
    clicks = np.vstack([inside, outside]).astype(float)
    if not len(clicks):
        return contour
    sides = np.repeat([1.0, -1.0], [len(inside), len(outside)])
    normals, radius = _outward_normals(contour)
    places = np.linalg.norm(clicks[:, None] - contour, axis=2).argmin(axis=1)
    heights = ((clicks - contour[places]) * normals[places]).sum(axis=1)
    covariance = correlation((np.arange(len(contour))[:, None] - places) / len(contour))

    targets, noise = np.zeros(len(clicks)), np.zeros(len(clicks))
    shifts = np.zeros(len(contour))
    for _ in range(3 * len(clicks)):
        shortfalls = sides * (heights - shifts[places]) + MARGIN_PX
        click = shortfalls.argmax()  # people mend the worst mistake first
        if shortfalls[click] < MARGIN_PX / 2:
            break
        # A click that is wrong again has been pulled back by a neighbour, and now marks a firm limit.
        past = 0.0 if noise[click] else min(_PAST_THE_CLICK * shortfalls[click], _MOST_PAST_RADII * radius)
        targets[click] = heights[click] + sides[click] * max(past, MARGIN_PX)
        noise[click] = _LIMIT_NOISE if noise[click] else _GUESS_NOISE
        used = np.flatnonzero(noise)
        weights = np.linalg.solve(covariance[places[used]][:, used] + np.diag(noise[used]), targets[used])
        limit = np.abs(targets).max()
        shifts = np.clip(covariance[:, used] @ weights, -min(1.5 * limit, 0.95 * radius), 1.5 * limit)
    return contour + shifts[:, None] * normals


def _outward_normals(contour: np.ndarray) -> tuple[np.ndarray, float]:
    """Unit normals, smoothed over a few points, and the radius of the circle with the contour's area."""
    tangents = np.roll(contour, -3, axis=0) - np.roll(contour, 3, axis=0)
    x, y = contour.T
    area = (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2
    normals = np.sign(area) * tangents[:, ::-1] * (1, -1)
    return normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9), float(np.sqrt(abs(area) / np.pi))
