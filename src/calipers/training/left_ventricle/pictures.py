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
from calipers.transforms.ventricle_keypoints import (
    ATRIUM,
    CAVITY,
    MYOCARDIUM,
    keypoints_from_mask,
    long_axis,
    order_keypoints,
)
from calipers.transforms.windows import Window

CANVAS_PX = 320
_CANVAS = (CANVAS_PX, CANVAS_PX)
_PIXELS = np.indices(_CANVAS).T


class Picture(NamedTuple):
    """`layers` is uint8 (5, side, side): the image, then each pixel's share of cavity, myocardium, atrium and scan.

    A picture without a heart has made-up keypoints, which say where a close view looks.
    """

    layers: np.ndarray
    keypoints: np.ndarray
    view: str = ""

    @property
    def is_heart(self) -> bool:
        return bool(self.layers[CAVITY].any())


def case_pictures(case: Case) -> list[Picture]:
    """One picture for each frame on which the cavity is outlined. An empty label says that there is no such heart."""
    image, masks = read_case(case)
    if not masks.any():
        frame = to_uint8(image.pixels)[len(masks) // 2]
        return [
            _unlabelled(Window.whole(frame.shape, _CANVAS, image.pixel_shape).sample(frame), np.random.default_rng(0))
        ]
    pixel_size = image.calibration.spacing_mm or (1.0, 1.0)
    frames, view = zip(to_uint8(image.pixels), masks, strict=True), case.get("view", "")
    return [picture for frame, mask in frames if mask.any() and (picture := _labelled(frame, mask, view, pixel_size))]


def phantom_pictures(count: int, random: np.random.Generator) -> list[Picture]:
    return [picture for _ in range(count) if (picture := _labelled(*random_heart(random, CANVAS_PX), (1.0, 1.0)))]


def negative_pictures(
    paths: Sequence[Path], hearts: Sequence[Picture], decoys: int, random: np.random.Generator
) -> list[Picture]:
    """Pictures without a heart, made so that only anatomy tells them from those with one.

    Each file appears as it is, and again in a heart picture's sector and grey levels. Scrambled hearts
    have the hearts' own texture, as have the likenesses of other views. Synthetic decoys have the phantoms'.
    """
    images = [random_decoy(random, CANVAS_PX) for _ in range(decoys)]
    images += [_scrambled(_any_of(hearts, random), random) for _ in range(decoys // 2)]
    for path in paths:
        with errors_about(path):
            frame = to_uint8(read_image(path).pixels)[0]
        images.append(Window.whole(frame.shape, _CANVAS).sample(frame))
        images.append(_disguised(cv2.resize(frame, _CANVAS, interpolation=cv2.INTER_AREA), _any_of(hearts, random)))
    other_views = [
        turn_into(hearts[index], _any_of(hearts, random), random)
        for turn_into in (_as_short_axis, _from_the_side)
        for index in random.permutation(len(hearts))[: decoys // 2]
    ]
    return [*(_unlabelled(image, random) for image in images), *other_views]


def _labelled(frame: np.ndarray, mask: np.ndarray, view: str, pixel_size: tuple[float, float]) -> Picture | None:
    keypoints = keypoints_from_mask(mask, pixel_size)
    if keypoints is None:
        return None
    window = Window.whole(frame.shape, _CANVAS, pixel_size)
    layers = [frame, *((mask == label) * np.uint8(255) for label in (CAVITY, MYOCARDIUM, ATRIUM))]
    layers = [window.sample(layer) for layer in layers]
    return Picture(np.stack([*layers, _sector(layers[0]) * np.uint8(255)]), window.from_frame(keypoints), view)


def _unlabelled(image: np.ndarray, random: np.random.Generator) -> Picture:
    middle, turn = random.uniform(0.35, 0.65, 2) * CANVAS_PX, random.normal(0, 1)
    half_axis = np.array([np.sin(turn), np.cos(turn)]) * random.uniform(0.1, 0.28) * CANVAS_PX
    keypoints = order_keypoints(middle - half_axis, middle + half_axis, middle + half_axis)
    return Picture(np.concatenate([image[None], np.zeros((4, *_CANVAS), np.uint8)]), keypoints)


def _any_of(hearts: Sequence[Picture], random: np.random.Generator) -> np.ndarray:
    return hearts[random.integers(len(hearts))].layers[0]


def _sector(heart: np.ndarray) -> np.ndarray:
    """The hull of all that is not black, since blood may be."""
    sector, lit = np.zeros(_CANVAS, np.uint8), cv2.findNonZero((cv2.medianBlur(heart, 5) > 4).astype(np.uint8))
    return (sector if lit is None else cv2.fillConvexPoly(sector, cv2.convexHull(lit), (1,))) > 0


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


def _as_short_axis(heart: Picture, other: np.ndarray, random: np.random.Generator) -> Picture:
    """A ring of real muscle: the apical half of a ventricle, and its mirror image."""
    axis = long_axis(heart.keypoints)
    centre = heart.keypoints[0] + axis * random.uniform(0.3, 0.5)
    places = _turned(centre, random.uniform(0, np.pi), random).to_frame(_PIXELS)
    along = (places - centre) @ axis / (axis @ axis)
    places -= (along + np.abs(along) * random.uniform(1, 1.6))[..., None] * axis
    return _unlabelled(_in_sector_of(other, heart, places, random), random)


def _from_the_side(heart: Picture, other: np.ndarray, random: np.random.Generator) -> Picture:
    """A ventricle that lies across the beam, as it does in parasternal and subcostal views."""
    centre = heart.keypoints[0] + long_axis(heart.keypoints) * random.uniform(0.6, 0.9)
    window = _turned(centre, random.choice([-1, 1]) * random.uniform(1.15, 1.9), random)
    image = _in_sector_of(other, heart, window.to_frame(_PIXELS), random)
    return _unlabelled(image, random)._replace(keypoints=window.from_frame(heart.keypoints))


def _turned(centre: np.ndarray, turn_rad: float, random: np.random.Generator) -> Window:
    """A window that has `centre` about the middle of a sector."""
    linear = cv2.getRotationMatrix2D((0, 0), np.degrees(turn_rad), random.uniform(0.8, 1.15))[:, :2]
    return Window.through(linear, _CANVAS, random.uniform(0.45, [0.55, 0.6]) * CANVAS_PX, centre)


def _in_sector_of(other: np.ndarray, heart: Picture, places: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The heart's pixels at `places`, fading into scrambled tissue where its own sector ends."""
    inland = cv2.blur(cv2.erode(heart.layers[-1], np.ones((13, 13))), (13, 13))
    moved, weight = (
        cv2.remap(layer, places.astype(np.float32), None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
        for layer in (heart.layers[0], inland)
    )
    tissue = _scrambled(other, random)
    return ((tissue + (moved.astype(float) - tissue) * weight / 255) * _sector(other)).astype(np.uint8)
