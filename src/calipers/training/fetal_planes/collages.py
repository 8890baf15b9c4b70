"""Pictures of none of the planes, made from real ones, since few real ones are labelled so."""

from collections.abc import Sequence

import cv2
import numpy as np

from calipers.phantoms.fetal_head import random_ellipse
from calipers.transforms.ellipse import Ellipse

_SHAPE = (240, 320)


def random_part(pixels: np.ndarray, random: np.random.Generator, smallest: float = 0.3) -> np.ndarray:
    """A crop of at least this share of the picture's sides."""
    size = (random.uniform(smallest, 1) * random.uniform(0.8, 1, 2) * pixels.shape).astype(int) + 1
    top, left = random.integers(0, np.maximum(pixels.shape - size, 0) + 1)
    return cv2.resize(pixels[top : top + size[0], left : left + size[1]], _SHAPE[::-1], interpolation=cv2.INTER_CUBIC)


def medallion(sources: Sequence[np.ndarray], random: np.random.Generator) -> tuple[np.ndarray, Ellipse]:
    """An oval of one picture on another, usually with a rim, as a wheel, a coin or a plate has."""
    ground, inside, rim = (random_part(sources[index], random) for index in random.integers(len(sources), size=3))
    ellipse = random_ellipse(int(random.integers(2**31)), *_SHAPE)
    picture = cv2.convertScaleAbs(ground, alpha=random.uniform(0.2, 1))
    inner = Ellipse.from_matrix(ellipse.center, ellipse.matrix * random.uniform(0.85, 1))
    picture = np.where(
        ellipse.mask(*_SHAPE), cv2.convertScaleAbs(rim, alpha=0.6, beta=random.uniform(60, 170)), picture
    )
    picture = np.where(inner.mask(*_SHAPE), cv2.convertScaleAbs(inside, alpha=random.uniform(0.3, 1)), picture)
    return cv2.GaussianBlur(picture, (0, 0), 0.7), ellipse


def jumble(sources: Sequence[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """Fetal tissue in no plane: bent pieces of several pictures, each too small to show a whole structure."""
    y, x = np.indices(_SHAPE, np.float32)
    total, weights = np.zeros(_SHAPE, np.float32), np.zeros(_SHAPE, np.float32)
    for index in random.integers(len(sources), size=random.integers(3, 6)):
        across, down, field = (
            cv2.resize(random.standard_normal((4, 5), np.float32), _SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
            for _ in range(3)
        )
        shift_x, shift_y = (random.uniform(-0.4, 0.4, 2) * _SHAPE[::-1]).tolist()
        piece = random_part(sources[index], random, 0.6)
        bent = cv2.remap(
            piece, x + 7 * across + shift_x, y + 7 * down + shift_y, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
        )
        weight = np.exp(7 * field)
        total, weights = total + weight * bent, weights + weight
    return (total / weights).astype(np.uint8)
