"""One picture as the network sees it, in a random pose and with random marks, and what it should then say."""

from typing import NamedTuple

import cv2
import numpy as np

from calipers.training.fetal.marks import cheapen, draw_calipers, draw_ellipse, draw_menu, narrow_fan
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.fetal_planes import HEAD_PLANES, KINDS, head_view
from calipers.transforms.windows import Window

UNKNOWN = -1
_DETAIL = 2  # a view is drawn at twice its size and then averaged, so that thin lines fade as they really do
_COVERED_FROM, _CLEAR_BELOW = 0.14, 0.05  # shares of the outline


class Picture(NamedTuple):
    """uint8 `pixels` of one of the `KINDS`. The `ellipse` is its head, or else the most head-like thing in it.

    A drawing must not be `speckled`, which would make it a synthetic head.
    """

    pixels: np.ndarray
    kind: str
    ellipse: Ellipse | None
    head_plane: str = ""
    speckled: bool = True


class View(NamedTuple):
    """uint8 `pixels`, and the right answer for each of the network's outputs, or `UNKNOWN`."""

    pixels: np.ndarray
    kind: int = UNKNOWN
    head_plane: int = UNKNOWN
    on_head: int = UNKNOWN
    covered: int = UNKNOWN


def plain_view(picture: Picture, shape: tuple[int, int]) -> View:
    return View(Window.whole(picture.pixels.shape, shape).sample(picture.pixels), KINDS.index(picture.kind))


def whole_view(picture: Picture, shape: tuple[int, int], random: np.random.Generator) -> View:
    """The whole picture: tightly framed, small on a screen, or twice on a split one."""
    rows, columns = large = (_DETAIL * shape[0], _DETAIL * shape[1])
    if random.random() < 0.05:
        pixels = np.hstack([_posed(picture, (rows, columns // 2), random.uniform(0.6, 1), random) for _ in range(2)])
    else:
        zoom = random.uniform(1.15, 1.9) if random.random() < 0.3 else random.uniform(0.72, 1.15)
        if picture.kind == "other" and random.random() < 0.4:  # it is none of the planes however it is framed
            zoom, picture = (
                random.uniform(0.45, 1),
                picture._replace(pixels=picture.pixels[:: random.choice([-1, 1])], ellipse=None),
            )
        pixels = _posed(picture, large, zoom, random)
    if random.random() < 0.15:
        corner = random.integers(0, 2, 2) * [columns, rows]
        draw_menu(pixels, np.array([corner, np.abs(corner - random.uniform(0.12, 0.35, 2) * [columns, rows])]), random)
    return View(cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA), KINDS.index(picture.kind))


def _posed(picture: Picture, shape: tuple[int, int], zoom: float, random: np.random.Generator) -> np.ndarray:
    source, size = picture.pixels.copy(), np.array(picture.pixels.shape[::-1])
    if picture.speckled and random.random() < 0.4:
        cheapen(source, random)
    if random.random() < 0.3:
        narrow_fan(source, random)
    angle = np.radians(random.normal(0, 12)) * (random.random() < 0.7)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    mirror = np.where(random.random(2) < [0.5, 0.05], -1, 1)
    step_px = zoom * max(size / shape[::-1]) * np.exp(random.normal(0, 0.06, 2))
    middle = size / 2 + random.uniform(-1, 1, 2) * size * (0.07 + 0.3 * max(zoom - 1, 0))
    window = Window.through(turn * mirror * step_px, shape, np.array(shape[::-1]) / 2, middle)
    pixels = window.sample(source)
    if picture.ellipse and picture.kind != "femur" and random.random() < 0.3:
        draw_ellipse(pixels, _in_window(picture.ellipse, window), random)
    if random.random() < 0.25:
        draw_calipers(pixels, window.from_frame(random.uniform(0.2, 0.8, (2, 2)) * size), random)
    return pixels


def checker_view(picture: Picture, shape: tuple[int, int], random: np.random.Generator) -> View:
    """The `head_view` of the picture's ellipse or of a stray one. Heads and others get the same marks."""
    is_head = picture.kind == "head" and picture.ellipse is not None
    stray = picture.ellipse is None or random.random() < (0.06 if is_head else 0.35)
    ellipse = _stray(picture, random) if stray or not picture.ellipse else picture.ellipse
    source, seen, hidden = picture.pixels.copy(), ellipse, 0.0
    if picture.speckled and random.random() < 0.3:
        cheapen(source, random)
    if random.random() < 0.16:
        seen, hidden = _cover(source, ellipse, random)
    window = head_view(_jittered(seen, random), (_DETAIL * shape[0], _DETAIL * shape[1]))
    pixels = window.sample(source)
    if random.random() < (0.25 if is_head else 0.45):
        growth = random.uniform(0.98, 1.04)
        draw_ellipse(pixels, _in_window(ellipse.scaled(growth, (1 - growth) * ellipse.center), window), random)
    down, across = random.choice([-1, 1], 2)
    pixels = cv2.resize(pixels, shape[::-1], interpolation=cv2.INTER_AREA)[::down, ::across]
    if picture.kind != "head":
        return View(pixels, on_head=0)
    if stray:
        return View(pixels, on_head=0 if picture.ellipse and _misses(ellipse, picture.ellipse) else UNKNOWN)
    clear = hidden < _CLEAR_BELOW
    return View(
        pixels,
        head_plane=HEAD_PLANES.index(picture.head_plane) if picture.head_plane and clear else UNKNOWN,
        on_head=1 if hidden < 0.5 else UNKNOWN,
        covered=0 if clear else 1 if hidden > _COVERED_FROM else UNKNOWN,
    )


def _cover(pixels: np.ndarray, ellipse: Ellipse, random: np.random.Generator) -> tuple[Ellipse, float]:
    """Draw a menu near the ellipse. Gives the ellipse that might then be found, and the share of it that is hidden."""
    away = random.choice([-1, 1], 2)
    start = random.uniform(-1.6, 0.3, 2)
    start[random.integers(2)] = random.uniform(0, 1.25)
    corners = ellipse.center + away * ellipse.radius * np.array([start, start + random.uniform(0.9, 3.5, 2)])
    draw_menu(pixels, corners, random)
    outline = ellipse.points(60)
    under = ((outline > corners.min(axis=0)) & (outline < corners.max(axis=0))).all(axis=1)
    if not under.any():
        return ellipse, 0.0
    shrink = 1 - 0.4 * under.mean() * random.random()
    farthest = 2 * ellipse.center - outline[under].mean(axis=0)
    return ellipse.scaled(shrink, (1 - shrink) * farthest), float(under.mean())


def _stray(picture: Picture, random: np.random.Generator) -> Ellipse:
    """Often near the middle and large, which is where an abdomen lies."""
    size = np.array(picture.pixels.shape[::-1])
    if picture.kind != "head" and random.random() < 0.65:
        (x, y), radius = size * random.uniform(0.43, 0.57, 2), size.min() * random.uniform(0.24, 0.42)
    else:
        (x, y), radius = size * random.uniform(0.15, 0.85, 2), size.min() * random.uniform(0.07, 0.3)
    elongation = random.uniform(1, 1.2)
    return Ellipse(x, y, radius * elongation, radius / elongation, random.normal(0, 0.8) % np.pi)


def _misses(ellipse: Ellipse, head: Ellipse) -> bool:
    return np.hypot(*ellipse.center - head.center) / head.radius + abs(np.log(ellipse.radius / head.radius)) > 0.8


def _jittered(ellipse: Ellipse, random: np.random.Generator) -> Ellipse:
    x, y = ellipse.center + random.normal(0, 0.04, 2) * ellipse.radius
    scale = np.exp(random.normal(0, 0.05))
    angle = ellipse.angle_rad + random.normal(0, 0.12 if random.random() < 0.88 else 1.0)
    return Ellipse(x, y, scale * ellipse.semi_major, scale * ellipse.semi_minor, angle)


def _in_window(ellipse: Ellipse, window: Window) -> Ellipse:
    return ellipse.transformed(cv2.invertAffineTransform(window.matrix))
