"""Random views of a batch of canvases, and the looks that echo clips have on other scanners."""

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
    smooth_noise,
    uniform,
    vary_appearance,
)
from calipers.transforms.ventricle_views import CLOSE_LENGTH, CLOSE_MIDDLE


class Window(NamedTuple):
    """Where each view lies on its canvas. All but `middle` (batch, 2) are (batch, 1).

    `turn` is the angle of the view's downward direction from the canvas's, towards +x; `step` is canvas pixels
    for each pixel of the view; `stretch` widens the step across the view, and mirrors it when negative.
    """

    middle: Tensor
    turn: Tensor
    step: Tensor
    stretch: Tensor


def _normal(like: Tensor, deviation: float | Tensor) -> Tensor:
    return torch.randn_like(like) * deviation


def _random_stretch(like: Tensor) -> Tensor:
    """Wide enough, now and then, for a picture whose unequal pixel sizes are not known."""
    return _normal(like, torch.where(chance(like, 0.12), 0.22, 0.06)).exp() * torch.where(chance(like, 0.5), -1.0, 1.0)


def wide_window(keypoints: Tensor, canvas_px: int, side: int, variety: float) -> Window:
    """The whole picture. `variety` scales the shares that are apex-down, sideways, small or zoomed in."""
    one, axis = keypoints[:, 0, :1], keypoints[:, 1:].mean(1) - keypoints[:, 0]
    centre = torch.full_like(axis, (canvas_px - 1) / 2)
    if not variety:
        return Window(centre, one * 0, torch.full_like(one, canvas_px / side), torch.ones_like(one))
    turn = _normal(one, 0.17) + math.pi * chance(one, 0.35 * variety**0.5)
    turn = torch.where(chance(one, 0.3 * variety), uniform(one, 0, 2 * math.pi), turn)
    span = canvas_px * torch.where(chance(one, 0.45 * variety**0.5), log_uniform(one, 1, 2 + 1.4 * variety), 1.0)
    middle = centre + (torch.rand_like(axis) - 0.5) * (0.15 * canvas_px + 0.75 * (span - canvas_px))
    zoomed, length = chance(one, 0.3 * variety), axis.norm(dim=1, keepdim=True)
    span = torch.where(zoomed, length * uniform(one, 1.6, 2.8), span * log_uniform(one, 0.82, 1.12))
    middle = torch.where(zoomed, keypoints[:, 0] + 0.75 * axis + _normal(axis, 0.12 * length), middle)
    return Window(middle, turn, span / side, _random_stretch(one))


def close_window(keypoints: Tensor, rows: int, jitter: bool) -> Window:
    """The window of `View.close`, as far out as the locator's guess or a beating heart may leave it."""
    one, axis = keypoints[:, 0, :1], keypoints[:, 1:].mean(1) - keypoints[:, 0]
    length, turn = axis.norm(dim=1, keepdim=True), torch.atan2(axis[:, :1], axis[:, 1:])
    middle = keypoints[:, 0] + axis * (0.5 + (0.5 - CLOSE_MIDDLE) / CLOSE_LENGTH)
    step = length / (CLOSE_LENGTH * rows)
    if not jitter:
        return Window(middle, turn, step, torch.ones_like(one))
    spread = torch.where(chance(one, 0.15), 2.2, 1.0)
    return Window(
        middle + _normal(axis, 0.05 * spread * length),
        turn + _normal(one, 0.1 * spread),
        step * (0.04 + _normal(one, 0.1 * spread.sqrt())).exp(),
        _random_stretch(one),
    )


def look_through(
    layers: Tensor, keypoints: Tensor, window: Window, shape: tuple[int, int], bend_px: float
) -> tuple[Tensor, Tensor]:
    """The layers and keypoints in each view, after a smooth random bend of about `bend_px`."""
    rows, columns = shape
    x, y = pixel_grid(rows, columns, layers.device)
    sine, cosine, step_x, step_y = window.turn.sin(), window.turn.cos(), window.step * window.stretch, window.step
    offset_x, offset_y = (keypoints - window.middle[:, None]).unbind(2)
    point_x = (offset_x * cosine - offset_y * sine) / step_x + (columns - 1) / 2
    point_y = (offset_x * sine + offset_y * cosine) / step_y + (rows - 1) / 2

    bend = torch.randn(len(layers), 2, 5, 5, device=layers.device) * bend_px * uniform(layers, 0, 1.5)
    bend = functional.interpolate(bend, 25, mode="bicubic", align_corners=True)
    bend = functional.interpolate(bend, shape, mode="bilinear", align_corners=True)
    moved = sample(bend, point_x[:, None, None], point_y[:, None, None])[:, :, 0].transpose(1, 2)
    points = torch.stack([point_x, point_y], 2) - moved
    swapped = torch.cat([points[:, :1], points[:, 1:].flip(1)], 1)

    sine, cosine, step_x, step_y, middle = (
        value[..., None, None] for value in (sine, cosine, step_x, step_y, window.middle)
    )
    x, y = (x + bend[:, :1]) * step_x, (y + bend[:, 1:]) * step_y
    x, y = middle[:, :1] + x * cosine + y * sine, middle[:, 1:] - x * sine + y * cosine
    seen = sample(layers, x, y)
    # Inference averages when it shrinks, so do the same here.
    halved = sample(functional.avg_pool2d(layers[:, :1], 2), (x - 0.5) / 2, (y - 0.5) / 2)
    seen[:, :1] = torch.lerp(seen[:, :1], halved, ((step_y - 1.2) / 1.5).clamp(0, 1))
    return seen, torch.where(window.stretch[..., None] < 0, swapped, points)


def open_valve(images: Tensor, keypoints: Tensor, probability: float) -> Tensor:
    """Fade the mitral valve and draw its leaflets swung open: labelled frames all have it shut, and clips do not."""
    rows, columns = images.shape[-2:]
    x, y = pixel_grid(rows, columns, images.device)
    x, y = x + (columns - 1) / 2, y + (rows - 1) / 2
    apex, left, right = keypoints[..., None, None].unbind(1)
    middle, width = (left + right) / 2, (left - right).norm(dim=1, keepdim=True) + 1
    chosen = chance(images, probability)

    def near(point: Tensor, radius: Tensor) -> Tensor:
        return torch.exp(-((((x - point[:, :1]) ** 2 + (y - point[:, 1:]) ** 2) / radius**2) ** 2))

    pool = near(torch.lerp(middle, apex, 0.4), 0.3 * width) + 1e-6
    blood = (images * pool).sum((2, 3), keepdim=True) / pool.sum((2, 3), keepdim=True)
    images = images - (images - blood).clamp_min(0) * near(middle, 0.38 * width) * uniform(images, 0.6, 1) * chosen
    for root in (left, right):
        leaflet = (apex - middle) * uniform(images, 0.12, 0.33) + (middle - root) * uniform(images, 0.1, 0.8)
        from_x, from_y = x - root[:, :1], y - root[:, 1:]
        along = (from_x * leaflet[:, :1] + from_y * leaflet[:, 1:]) / (leaflet.square().sum(1, keepdim=True) + 1)
        along = along.clamp(0, 1)
        distance_squared = (from_x - along * leaflet[:, :1]) ** 2 + (from_y - along * leaflet[:, 1:]) ** 2
        line = torch.exp(-distance_squared / (width * uniform(images, 0.03, 0.07)) ** 2)
        images = images + line * (1 + smooth_noise(images, 40, 30) / 2) * uniform(images, 0, 0.35) * chosen
    return images.clamp(0, 1)


def restyle(images: Tensor, share: float, clutter: float) -> Tensor:
    """Vary every picture a little, and give `share` of them the look of a quite different scanner."""
    rows, columns = images.shape[-2:]
    margin = images < 0.015
    styled = vary_appearance(images)
    for factor in (2, 3):  # small exports, and speckle-reducing filters
        coarse = functional.avg_pool2d(styled, factor, ceil_mode=True)
        coarse = functional.interpolate(coarse, scale_factor=factor, mode="bilinear")[..., :rows, :columns]
        styled = torch.where(chance(images, 0.4 / factor), coarse, styled)
    styled = cast_shadows(styled * (smooth_noise(images, 3, 4) * uniform(images, 0, 0.4)).exp(), 0.25).clamp(0, 1)
    # Most scanners show blood as black, where the training set's shows it as grey.
    mean = (styled * ~margin).sum((2, 3), keepdim=True) / ((~margin).sum((2, 3), keepdim=True) + 1)
    black = (mean * uniform(images, 0, 0.8)).clamp(max=0.6)
    dark = ((styled - black) / (1 - black)).clamp_min(0) ** log_uniform(images, 0.8, 2) * uniform(images, 0.7, 1.5)
    styled = torch.where(chance(images, 0.55), dark, styled)

    images = torch.where(chance(images, share), styled, vary_appearance(images, 0.5))
    images = add_screen_clutter(images, (margin | chance(images, 0.15)).float(), clutter)
    return (images * 255).round() / 255


def mount(images: Tensor, probability: float) -> Tensor:
    """Surround the picture with a plain grey or white page, as slides and window captures do."""
    rows, columns = images.shape[-2:]
    x, y = pixel_grid(rows, columns, images.device)
    outside = (x.abs() > columns * uniform(images, 0.25, 0.55)) | (y.abs() > rows * uniform(images, 0.25, 0.55))
    unused = functional.interpolate(functional.avg_pool2d(images, 4), scale_factor=4) < 0.01
    return torch.where(outside & unused & chance(images, probability), uniform(images, 0.1, 1.3).clamp(max=1), images)
