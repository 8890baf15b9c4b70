"""The left ventricle's three keypoints: the apex and the two roots of the mitral valve.

Keypoints are a (3, 2) array of (x, y): the apex, then the root that lies on the left once the apex
is turned to the top, then the other. Mirroring an image therefore swaps the roots, and turning it does not.
"""

from __future__ import annotations

import cv2
import numpy as np

from calipers.images import Spacing
from calipers.transforms.contours import subpixel_contour
from calipers.transforms.windows import Window

CAVITY, MYOCARDIUM, ATRIUM = 1, 2, 3
# In a close window the apex is at the top. These are shares of its height: the ventricle's length, and how far
# down its middle lies. The rest is room for the atrium.
CLOSE_LENGTH, CLOSE_MIDDLE = 0.46, 0.35
_CORNER_SAMPLES = 96
_AROUND = np.indices((3, 3)).reshape(2, -1).T - 1


def order_keypoints(apex: np.ndarray, root: np.ndarray, other_root: np.ndarray) -> np.ndarray:
    """Stack the three points with the roots in their standard order."""
    first, second = root - apex, other_root - apex
    if first[0] * second[1] - first[1] * second[0] > 0:
        root, other_root = other_root, root
    return np.array([apex, root, other_root], dtype=np.float64)


def long_axis(keypoints: np.ndarray) -> np.ndarray:
    """The vector from the apex to the mitral midpoint; ``keypoints`` is (..., 3, 2)."""
    return (keypoints[..., 1, :] + keypoints[..., 2, :]) / 2 - keypoints[..., 0, :]


def close_window(keypoints: np.ndarray, pixel_size: Spacing, shape: tuple[int, int], zoom: float = 1.0) -> Window:
    """The ventricle of ``keypoints``, upright, in square pixels, and at the standard size times ``zoom``."""
    axis = long_axis(keypoints)
    x, y = axis * pixel_size / (zoom * CLOSE_LENGTH * shape[0])
    linear = np.array([[y, x], [-x, y]]) / np.array(pixel_size)[:, None]
    middle = np.array([(shape[1] - 1) / 2, CLOSE_MIDDLE * shape[0] - 0.5])
    return Window.through(linear, shape, middle, keypoints[0] + axis / 2)


def keypoints_from_roots(contour: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Add the apex: the point of ``contour`` that is farthest from the midpoint of ``roots``."""
    apex = contour[np.argmax(((contour - roots.mean(axis=0)) ** 2).sum(axis=1))]
    return order_keypoints(apex, roots[0], roots[1])


def nearest_on_contour(contour: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The vertex of ``contour`` that is nearest to each of ``points``."""
    return contour[((contour[None] - points[:, None]) ** 2).sum(axis=2).argmin(axis=1)]


def ends_of_border(border: np.ndarray) -> np.ndarray:
    """The two points of a roughly straight ``border`` (N, 2) that are farthest apart."""
    first = border[np.argmax(((border - border.mean(axis=0)) ** 2).sum(axis=1))]
    return np.array([first, border[np.argmax(((border - first) ** 2).sum(axis=1))]])


def roots_from_shape(contour: np.ndarray) -> np.ndarray:
    """Find the mitral roots of a bare cavity: the sharpest two corners that close one end of it."""
    hull = cv2.convexHull(contour.astype(np.float32))[:, 0].astype(np.float64)
    closed = np.vstack([hull, hull[:1]])
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(closed, axis=0), axis=1))]
    step = along[-1] / _CORNER_SAMPLES
    points = np.column_stack([np.interp(np.arange(_CORNER_SAMPLES) * step, along, axis) for axis in closed.T])
    as_complex = points[:, 0] + 1j * points[:, 1]
    turn = np.abs(np.angle((np.roll(as_complex, -3) - as_complex) * np.conj(as_complex - np.roll(as_complex, 3))))

    first = np.arange(_CORNER_SAMPLES)[:, None]
    gap = np.arange(_CORNER_SAMPLES // 12, _CORNER_SAMPLES // 3)[None]
    second = (first + gap) % _CORNER_SAMPLES
    chord = as_complex[second] - as_complex[first]
    outward = (as_complex[second] + as_complex[first]) / 2 - as_complex.mean()
    straightness = np.abs(chord) / (gap * step)
    squareness = np.abs(np.sin(np.angle(chord * np.conj(outward))))
    at_an_end = np.abs(outward) / np.abs(as_complex - as_complex.mean()).max()
    score = np.sqrt(turn[first] * turn[second]) * straightness**4 * squareness * at_an_end
    start, span = np.unravel_index(np.argmax(score), score.shape)
    return nearest_on_contour(contour, points[[start, second[start, span]]])


def find_keypoints(contour: np.ndarray, faces_atrium: np.ndarray) -> np.ndarray:
    """Keypoints of a cavity ``contour`` (N, 2) in square units, given which vertices face the atrium.

    The roots are the ends of the border with the atrium. Where that border is missing or too short
    to be a valve, the cavity's corners stand in.
    """
    if faces_atrium.any():
        roots = ends_of_border(contour[faces_atrium])
        keypoints = keypoints_from_roots(contour, roots)
        if np.linalg.norm(roots[0] - roots[1]) > 0.15 * np.linalg.norm(long_axis(keypoints)):
            return keypoints
    return keypoints_from_roots(contour, roots_from_shape(contour))


def trace_mask(mask: np.ndarray, pixel_size: tuple[float, float] = (1.0, 1.0)) -> tuple[np.ndarray, np.ndarray] | None:
    """The cavity's contour (N, 2) and keypoints (3, 2) in the pixels of a label ``mask`` (rows, columns).

    Labels are 1 cavity, 2 myocardium and 3 atrium; only the cavity is needed. ``pixel_size`` is (x, y) in any
    unit, and matters only when the two differ. Returns None when there is no cavity to speak of.
    """
    contour = mask_contour(mask == CAVITY)
    if contour is None:
        return None
    last = np.array(mask.shape[::-1]) - 1
    columns, rows = (np.rint(contour).astype(int).clip(0, last)[:, None] + _AROUND).clip(0, last).T
    faces_atrium = (mask[rows, columns] == ATRIUM).any(axis=0)
    return contour, find_keypoints(contour * pixel_size, faces_atrium) / pixel_size


def mask_contour(inside: np.ndarray) -> np.ndarray | None:
    """The smooth contour (N, 2) of the largest piece of a boolean (rows, columns). None for a mere speck."""
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    corner = np.maximum([left - 2, top - 2], 0)
    box = inside[corner[1] : top + height + 2, corner[0] : left + width + 2].astype(np.float32)
    contour = subpixel_contour(cv2.GaussianBlur(box, (3, 3), 0.7) - 0.5)
    return None if contour is None or len(contour) < 12 else contour + corner


def keypoints_from_mask(mask: np.ndarray, pixel_size: tuple[float, float] = (1.0, 1.0)) -> np.ndarray | None:
    """The keypoints of :func:`trace_mask` alone."""
    traced = trace_mask(mask, pixel_size)
    return None if traced is None else traced[1]
