"""Synthetic pictures that are round and bright like a head, and are none."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from calipers.phantoms.fetal_head import random_ellipse
from calipers.training.fetal.marks import narrow_fan
from calipers.transforms.ellipse import Ellipse

_SHAPE = (240, 320)


def lookalike(seed: int) -> tuple[np.ndarray, Ellipse]:
    """A uint8 picture, and the ellipse in it that might be taken for a head."""
    random = np.random.default_rng(seed)
    ellipse = random_ellipse(seed, *_SHAPE)
    picture = (_objects, _ring, _tomogram, _heart, _heart, _heart)[seed % 6](ellipse, random)
    return np.clip(255 * picture, 0, 255).astype(np.uint8), ellipse


def _objects(ellipse: Ellipse, random: np.random.Generator) -> np.ndarray:
    """Overlapping shapes of all sizes, which have a photograph's statistics, under a cup or a dial."""
    picture = np.full(_SHAPE, random.random(), np.float32)
    for size_px in np.sort(3 / random.uniform(0.02, 1, random.integers(5, 200)))[::-1]:
        x, y = random.uniform(0, _SHAPE[::-1])
        shape = Ellipse(x, y, size_px, size_px * random.random(), random.uniform(0, 3))
        _fill(picture, shape, random.random(), corners=int(random.choice([3, 4, 40])))
    for scale in np.sort([1, *random.uniform(0.3, 1.3, random.integers(0, 4))])[::-1]:
        _fill(picture, _inner(ellipse, scale, random.normal(0, 0.05, 2)), random.random())
    shading = 1 + random.uniform(0, 0.3) * _patches(80, random) + random.uniform(0, 0.1) * _patches(3, random)
    return cv2.GaussianBlur(picture * shading, (0, 0), random.uniform(0.4, 2))


def _ring(ellipse: Ellipse, random: np.random.Generator) -> np.ndarray:
    """A drawn line on a plain, noisy or speckled ground."""
    grain = np.abs(_patches(random.uniform(1, 4), random)) ** (random.random() * (random.random() < 0.7))
    picture = (0.4 * random.random() ** 2 * grain).astype(np.float32)
    points = np.rint(ellipse.points(120)).astype(np.int32)
    cv2.polylines(picture, [points], True, (random.uniform(0.6, 1),), int(random.integers(1, 12)))
    return cv2.GaussianBlur(picture, (0, 0), random.uniform(0.3, 2))


def _tomogram(ellipse: Ellipse, random: np.random.Generator) -> np.ndarray:
    """A slice of a head in CT or MRI: an even, closed ring in air, and a brain with no speckle."""
    picture = np.zeros(_SHAPE, np.float32)
    brain_level, inside = random.uniform(0.1, 0.6), random.uniform(0.85, 0.96)
    _fill(picture, _inner(ellipse, random.uniform(1, 1.08)), brain_level)
    _fill(picture, ellipse, random.uniform(0.7, 1.1))
    brain = _inner(ellipse, inside, random.normal(0, 0.01, 2))
    folds = np.tanh(2 * _patches(random.uniform(4, 16), random)) * random.uniform(0, 0.35)
    picture = np.where(brain.mask(*_SHAPE), brain_level * (1 + folds), picture).astype(np.float32)
    for _ in range(random.integers(0, 4)):
        length, width, along, across = random.uniform([0.1, 0.04, -0.4, 0], [0.45, 0.15, 0.4, 0.35])
        level = random.random() ** 2
        for side in (-1, 1):
            _fill(picture, _inner(ellipse, (length, width), (along, side * across)), level)
    noise = random.normal(0, random.uniform(0, 0.03), _SHAPE) * (picture > 0)
    return cv2.GaussianBlur(picture + noise, (0, 0), random.uniform(0.4, 1.2))


def _heart(ellipse: Ellipse, random: np.random.Generator) -> np.ndarray:
    """An echo of thick walls around dark chambers, or of a cyst or a bladder."""
    picture = (random.uniform(0.1, 0.45) * np.exp(0.6 * _patches(50, random))).astype(np.float32)
    wall, blood = random.uniform(0.12, 0.6), random.uniform(0.01, 0.1)
    _fill(picture, _inner(ellipse, 1.08, random.normal(0, 0.05, 2)), random.uniform(0.3, 1.0))
    has_effusion = random.random() < 0.25
    if has_effusion:
        _fill(picture, ellipse, blood)
        ellipse = _inner(ellipse, random.uniform(0.6, 0.9, 2), random.normal(0, 0.08, 2))
    others = [np.array(place) for place in ((1.4, 0), (0, 1.4), (1.3, 1.3)) if random.random() < 0.45]
    others = [0.3 * place for place in others] if has_effusion else others
    for place, scale in [*((place, random.uniform(0.5, 0.8)) for place in others), (np.zeros(2), 1)]:
        _fill(picture, _inner(ellipse, scale, place), wall)
        cavity = scale * random.uniform(0.3, 0.9) * random.uniform(0.75, 1, 2)
        _fill(picture, _inner(ellipse, 1.15 * cavity, place + random.normal(0, 0.04, 2)), wall * random.uniform(1, 1.8))
        _fill(picture, _inner(ellipse, cavity, place), blood)
    for _ in range(random.integers(0, 5)):
        papillary = _inner(ellipse, random.uniform(0.04, 0.25, 2), random.uniform(-0.5, 0.5, 2))
        _fill(picture, papillary, wall * random.uniform(0.8, 2))
    y, x = np.indices(_SHAPE, np.float32)
    bent = cv2.remap(picture, x + 5 * _patches(40, random), y + 5 * _patches(40, random), cv2.INTER_LINEAR)
    scatter = cv2.GaussianBlur(
        random.standard_normal((*_SHAPE, 2), np.float32), (0, 0), random.uniform(1, 3), sigmaY=0.8
    )
    speckle = np.hypot(scatter[..., 0], scatter[..., 1])
    echo = cv2.GaussianBlur(bent, (0, 0), random.uniform(0.8, 3)) * np.exp(
        0.4 * _patches(35, random) + 0.2 * _patches(9, random)
    )
    fan = np.ones(_SHAPE, np.uint8)
    narrow_fan(fan, random, is_pointed=random.random() < 0.75)
    return fan * echo * (speckle / speckle.mean()) ** random.uniform(0.3, 0.7)


def _inner(ellipse: Ellipse, size: ArrayLike, place: ArrayLike = (0, 0)) -> Ellipse:
    """A parallel ellipse. Its size, one number or two, and its place are in shares of this one's semi-axes."""
    x, y = ellipse.center + np.asarray(place) @ ellipse.axes
    length, width = np.asarray(size) * (ellipse.semi_major, ellipse.semi_minor)
    return Ellipse(x, y, length, width, ellipse.angle_rad)


def _fill(picture: np.ndarray, ellipse: Ellipse, level: float, corners: int = 60) -> None:
    cv2.fillConvexPoly(picture, np.rint(ellipse.points(corners)).astype(np.int32), (float(level),))


def _patches(size_px: float, random: np.random.Generator) -> np.ndarray:
    coarse = random.standard_normal([int(side / size_px) + 2 for side in _SHAPE], np.float32)
    return cv2.resize(coarse, _SHAPE[::-1], interpolation=cv2.INTER_CUBIC)
