"""Whole pictures as the outline network sees them, in random poses and looks."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from calipers.training.augment import (
    add_screen_clutter,
    cast_shadows,
    chance,
    log_uniform,
    pixel_grid,
    sample,
    uniform,
    vary_appearance,
)
from calipers.training.fetal.pictures import Pictures

_SMALL_INPUT_ROWS = 160
_MIN_BAR_HALF_WIDTH_PX = 2.5


class Scene(NamedTuple):
    """Posed pictures. The maps say where the picture is, and each pixel's relative radius and signed distance."""

    image: Tensor
    inside: Tensor
    radius: Tensor
    distance: Tensor


def matrices_of(xx: Tensor, xy: Tensor, yx: Tensor, yy: Tensor) -> Tensor:
    return torch.stack([xx, xy, yx, yy], -1).view(-1, 2, 2)


def rotations(angles: Tensor) -> Tensor:
    return matrices_of(angles.cos(), -angles.sin(), angles.sin(), angles.cos())


def mapped(matrices: Tensor, offsets: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """`matrix @ (x, y) + offset` for each example, on maps shaped (batch or 1, 1, rows, columns)."""
    m, o = matrices[..., None, None, None], offsets[..., None, None, None]
    return m[:, 0, 0] * x + (m[:, 0, 1] * y + o[:, 0]), m[:, 1, 0] * x + (m[:, 1, 1] * y + o[:, 1])


def stage_scenes(heads: Pictures, size: tuple[int, int], max_zoom_out: float, style: str) -> dict[str, Tensor]:
    """`image` and `distance`, augmented in the `style` "full", "paper" or "none"."""
    detail = _detail(size)
    scene = _pose(heads, size, detail, max_zoom_out, style)
    image = scene.image
    if style == "full":
        image = _dress(scene)
    elif style == "paper":
        image = image ** uniform(image, 0.5, 1.5)
    return {
        "image": functional.avg_pool2d(image, detail),
        "distance": functional.avg_pool2d(scene.distance, detail) / detail,
    }


def plain_scenes(
    pictures: Pictures, size: tuple[int, int], max_zoom_out: float, augment: bool, as_bars: bool = False
) -> dict[str, Tensor]:
    """As `stage_scenes` at a quarter of the cost, from pictures that are blurred already.

    With `as_bars`, the `distance` is to the rectangle around each ellipse.
    """
    scene = _pose(pictures, size, 1, max_zoom_out, "full" if augment else "none", as_bars)
    image = _dress(scene._replace(image=add_ghosts(scene.image))) if augment else scene.image
    return {"image": image, "distance": scene.distance}


def add_ghosts(images: Tensor) -> Tensor:
    """Let another picture show faintly through some, so that a few labelled ones cannot be learnt by heart."""
    return images.lerp(images.roll(1, 0).flip(3), uniform(images, 0, 0.35) * chance(images, 0.4))


def _detail(size: tuple[int, int]) -> int:
    """A small input is drawn at twice its size and then averaged, against aliasing."""
    return 2 if size[0] <= _SMALL_INPUT_ROWS else 1


def _pose(
    pictures: Pictures, size: tuple[int, int], detail: int, max_zoom_out: float, style: str, as_bars: bool = False
) -> Scene:
    rows, columns = size[0] * detail, size[1] * detail
    step = torch.maximum(pictures.sizes[:, 0] / columns, pictures.sizes[:, 1] / rows)
    zoom, angle, stretch, shift = (
        torch.ones_like(step),
        torch.zeros_like(step),
        torch.ones_like(step),
        0 * pictures.sizes,
    )
    flips = [torch.ones_like(step)] * 2
    if style != "none":
        zoom, angle = 1 / uniform(step, 0.85, 1.15), uniform(step, -1, 1) * math.radians(25)
        flips = [1 - 2.0 * chance(step, probability) for probability in (0.5, 0.5 if style == "paper" else 0.15)]
    if style == "full":
        zoom = torch.where(chance(step, 0.22), log_uniform(step, 1.2, max_zoom_out), log_uniform(step, 0.72, 1.2))
        angle = torch.where(chance(step, 0.08), uniform(step, -math.pi, math.pi), angle) * chance(step, 0.8)
        stretch = log_uniform(step, 0.93, 1.07)
        shift = (torch.rand_like(shift) - 0.5) * pictures.sizes * (0.2 + 0.8 * (zoom[:, None] - 1).clamp_min(0))
    zeros = torch.zeros_like(step)
    to_picture = rotations(angle) @ matrices_of(flips[0] * stretch, zeros, zeros, flips[1] / stretch)
    to_picture = to_picture * (step * zoom)[:, None, None]
    middle = (pictures.sizes - 1) / 2

    grid = pixel_grid(rows, columns, step.device)
    x, y = mapped(to_picture, middle + shift, *grid)
    reach = (pictures.sizes / 2)[..., None, None, None]
    if style == "full":  # a tighter frame, which may cut the head
        reach = reach * torch.where(chance(reach, 0.15), 0.65 + 0.35 * torch.rand_like(reach), 1)
    centred = middle[..., None, None, None]
    inside = ((x - centred[:, 0]).abs() < reach[:, 0]) & ((y - centred[:, 1]).abs() < reach[:, 1])
    image = sample(pictures.half.float(), x / 2, y / 2) * inside / 255

    to_circle = torch.linalg.inv_ex(pictures.matrices).inverse
    slopes = to_circle @ to_picture
    u, v = mapped(slopes, (to_circle @ (middle + shift - pictures.centers)[..., None])[..., 0], *grid)
    radius = torch.hypot(u, v) + 1e-6
    if as_bars:
        half_length, half_width = (1 / slopes.norm(dim=2)).T[..., None, None, None]
        beside = v.abs() * half_width - half_width.clamp_min(_MIN_BAR_HALF_WIDTH_PX)
        return Scene(image, inside, radius, torch.maximum((u.abs() - 1) * half_length, beside))
    gradient = torch.hypot(*mapped(slopes.mT, 0 * middle, u, v)) / radius
    return Scene(image, inside, radius, ((radius - 1) / (gradient + 1e-6)).clamp(-1000, 1000))


def _dress(scene: Scene) -> Tensor:
    image = vary_appearance(cast_shadows(scene.image), 0.85)
    margin = uniform(image, 0, 1) ** 3 * chance(image, 0.25)
    image = torch.where(scene.inside, image, margin)
    cluttered = ~scene.inside | (chance(image, 0.3) & (scene.radius > 1.15)) | chance(image, 0.06)
    return add_screen_clutter(image, cluttered.float(), 0.45)
