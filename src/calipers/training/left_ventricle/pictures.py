"""Every training picture on one square canvas: labelled hearts, phantoms, and things that are not hearts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from calipers.core.dataset import Case
from calipers.errors import errors_about
from calipers.images import read_image, to_uint8
from calipers.tasks.left_ventricle.cases import read_case
from calipers.training.left_ventricle.synthetic import random_decoy, random_heart
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM, keypoints_from_mask, order_keypoints
from calipers.transforms.windows import Window

CANVAS_PX = 320
_CANVAS = (CANVAS_PX, CANVAS_PX)


class Picture(NamedTuple):
    """`layers` is uint8 (4, side, side): the image, then each pixel's share of cavity, myocardium and atrium.

    A picture without a heart has made-up keypoints, which say where a close view looks.
    """

    layers: np.ndarray
    keypoints: np.ndarray


def case_pictures(case: Case) -> list[Picture]:
    """One picture for each frame on which the cavity is outlined."""
    image, masks = read_case(case)
    pixel_size = image.calibration.spacing_mm or (1.0, 1.0)
    frames = zip(to_uint8(image.pixels), masks, strict=True)
    return [picture for frame, mask in frames if mask.any() and (picture := _labelled(frame, mask, pixel_size))]


def phantom_pictures(count: int, random: np.random.Generator) -> list[Picture]:
    return [picture for _ in range(count) if (picture := _labelled(*random_heart(random, CANVAS_PX), (1.0, 1.0)))]


def negative_pictures(
    paths: Sequence[Path], hearts: Sequence[Picture], decoys: int, random: np.random.Generator
) -> list[Picture]:
    """Pictures without a heart, made so that only anatomy tells them from those with one.

    Each file appears as it is, and again in a heart picture's sector and grey levels. Scrambled hearts
    have the hearts' own texture, and synthetic decoys have the phantoms'.
    """
    images = [random_decoy(random, CANVAS_PX) for _ in range(decoys)]
    images += [_scrambled(_any_of(hearts, random), random) for _ in range(decoys // 2)]
    for path in paths:
        with errors_about(path):
            frame = to_uint8(read_image(path).pixels)[0]
        images.append(Window.whole(frame.shape, _CANVAS).sample(frame))
        images.append(_disguised(cv2.resize(frame, _CANVAS, interpolation=cv2.INTER_AREA), _any_of(hearts, random)))
    return [_unlabelled(image, random) for image in images]


def _labelled(frame: np.ndarray, mask: np.ndarray, pixel_size: tuple[float, float]) -> Picture | None:
    keypoints = keypoints_from_mask(mask, pixel_size)
    if keypoints is None:
        return None
    view = Window.whole(frame.shape, _CANVAS, pixel_size)
    layers = [frame, *((mask == label) * np.uint8(255) for label in (CAVITY, MYOCARDIUM, ATRIUM))]
    return Picture(np.stack([view.sample(layer) for layer in layers]), view.from_frame(keypoints))


def _unlabelled(image: np.ndarray, random: np.random.Generator) -> Picture:
    middle, turn = random.uniform(0.35, 0.65, 2) * CANVAS_PX, random.normal(0, 1)
    half_axis = np.array([np.sin(turn), np.cos(turn)]) * random.uniform(0.1, 0.28) * CANVAS_PX
    keypoints = order_keypoints(middle - half_axis, middle + half_axis, middle + half_axis)
    return Picture(np.concatenate([image[None], np.zeros((3, *_CANVAS), np.uint8)]), keypoints)


def _any_of(hearts: Sequence[Picture], random: np.random.Generator) -> np.ndarray:
    return hearts[random.integers(len(hearts))].layers[0]


def _sector(heart: np.ndarray) -> np.ndarray:
    return cv2.medianBlur(heart, 5) > 4


def _disguised(image: np.ndarray, heart: np.ndarray) -> np.ndarray:
    """`image` inside the sector of `heart`, with the same histogram."""
    sector = _sector(heart)
    disguised = np.zeros_like(heart)
    order = np.argsort(image[sector] + 0.001 * cv2.blur(image, (15, 15))[sector])
    disguised.flat[np.flatnonzero(sector)[order]] = np.sort(heart[sector])
    return disguised


def _scrambled(heart: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The sector of `heart` filled with a blend of its own patches, taken from elsewhere."""
    total, weights = np.zeros(_CANVAS), np.full(_CANVAS, 1e-9)
    sector = _sector(heart)
    inland = cv2.GaussianBlur(cv2.erode(sector.astype(np.float32), np.ones((15, 15))), (0, 0), 3)
    for _ in range(10):
        shift = tuple(random.integers(-CANVAS_PX // 2, CANVAS_PX // 2, 2))
        patches = np.exp(4 * cv2.resize(random.standard_normal((9, 9)), _CANVAS, interpolation=cv2.INTER_CUBIC))
        weight = patches * np.roll(inland, shift, (0, 1))
        total += weight * np.roll(heart, shift, (0, 1))
        weights += weight
    return (total / weights * sector).astype(np.uint8)
