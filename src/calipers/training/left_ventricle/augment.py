"""Random views of a batch of canvases, and the looks that echo clips have on other scanners."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from calipers.training.augment import (
    add_screen_clutter,
    box_blur,
    chance,
    log_uniform,
    pixel_grid,
    sample,
    smooth_noise,
    uniform,
    vary_appearance,
)
from calipers.transforms.ventricle_keypoints import CLOSE_LENGTH, CLOSE_MIDDLE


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
    """The window of inference, as far out as the locator's guess or a beating heart may leave it."""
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
) -> tuple[Tensor, Tensor, Tensor]:
    """Each view's image, its labels at half that size, and its keypoints, after a smooth bend of about `bend_px`."""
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
    # Inference averages when it shrinks, so do the same here.
    softened = sample(halved(layers[:, :1]), (x - 0.5) / 2, (y - 0.5) / 2)
    image = torch.lerp(sample(layers[:, :1], x, y), softened, ((step_y - 1.2) / 1.5).clamp(0, 1)) / 255
    labels = sample(layers[:, 1:], halved(x), halved(y)) / 255
    return image, labels, torch.where(window.stretch[..., None] < 0, swapped, points)


def halved(images: Tensor) -> Tensor:
    """The mean of each 2 x 2 block. On a CPU this is much quicker than pooling."""
    pairs = images[..., ::2, :] + images[..., 1::2, :]
    return (pairs[..., ::2] + pairs[..., 1::2]) / 4


def some_of(images: Tensor, share: float) -> Tensor:
    """The indices of a random `share` of the images."""
    return torch.randperm(len(images), device=images.device)[: int(share * len(images) + torch.rand(()))]


def for_some(share: float, step: Callable[..., Tensor], images: Tensor, *details: Tensor) -> Tensor:
    """Apply `step` to a random `share` of the images, and spend nothing on the rest."""
    chosen = some_of(images, share)
    if not len(chosen):
        return images
    return images.index_copy(0, chosen, step(images[chosen], *(detail[chosen] for detail in details)))


def open_valve(images: Tensor, keypoints: Tensor) -> Tensor:
    """Fade the mitral valve and draw its leaflets swung open: labelled frames all have it shut, and clips do not."""
    rows, columns = images.shape[-2:]
    x, y = pixel_grid(rows, columns, images.device)
    x, y = x + (columns - 1) / 2, y + (rows - 1) / 2
    apex, left, right = keypoints[..., None, None].unbind(1)
    middle, width = (left + right) / 2, (left - right).norm(dim=1, keepdim=True) + 1

    def near(point: Tensor, radius: Tensor) -> Tensor:
        return torch.exp(-((((x - point[:, :1]) ** 2 + (y - point[:, 1:]) ** 2) / radius**2) ** 2).clamp(max=30))

    pool = near(torch.lerp(middle, apex, 0.4), 0.3 * width) + 1e-6
    blood = (images * pool).sum((2, 3), keepdim=True) / pool.sum((2, 3), keepdim=True)
    local = functional.interpolate(halved(halved(images)), scale_factor=4, mode="bilinear") + 1e-3
    as_blood = torch.minimum(images * (blood / local).clamp(max=1), 1.3 * blood + 0.01)  # keeps the speckle
    valve = near(torch.lerp(middle, apex, 0.03), width * uniform(images, 0.4, 0.56))
    # The beam runs along the wall between the atria, which therefore often drops out too.
    septum = near(torch.where(chance(images, 0.5), left, right) + 0.35 * (middle - apex), 0.45 * width)
    images = torch.lerp(images, as_blood, (1.25 * valve + septum * chance(images, 0.4)).clamp(max=1))
    for root in (left, right):
        leaflet = (apex - middle) * uniform(images, 0.12, 0.33) + (middle - root) * uniform(images, 0.1, 0.8)
        from_x, from_y = x - root[:, :1], y - root[:, 1:]
        along = (from_x * leaflet[:, :1] + from_y * leaflet[:, 1:]) / (leaflet.square().sum(1, keepdim=True) + 1)
        along = along.clamp(0, 1)
        distance_squared = (from_x - along * leaflet[:, :1]) ** 2 + (from_y - along * leaflet[:, 1:]) ** 2
        line = torch.exp(-(distance_squared / (width * uniform(images, 0.03, 0.07)) ** 2).clamp(max=30))
        images = images + line * (1 + smooth_noise(images, 40, 30) / 2) * uniform(images, -0.15, 0.3).clamp_min(0)
    return images.clamp(0, 1)


def restyle(images: Tensor, share: float, clutter: float) -> Tensor:
    """Vary every picture a little, and give `share` of them the look of a quite different scanner."""
    is_margin = images < 0.015
    gain = (smooth_noise(images, 4, 4) * uniform(images, 0, 0.2) + uniform(images, -0.35, 0.05)).exp()
    images = (images.clamp_min(1e-4) ** log_uniform(images, 0.75, 1.35) * gain).clamp(0, 1)
    # In a data set, one view may be sharper than the other. That must not give the view away.
    images = torch.lerp(images, box_blur(images), uniform(images, -0.7, 0.7)).clamp(0, 1)
    images = for_some(0.7 * share, vary_appearance, images)
    images = for_some(0.35 * share, _coarsen, images)
    images = for_some(0.55 * share, _darken, images, is_margin)
    images = for_some(clutter, _clutter, images, is_margin)
    return (images * 255).round() / 255


def _coarsen(images: Tensor) -> Tensor:
    """Small exports, and speckle-reducing filters."""
    shrink = 1.4 + 1.6 * float(torch.rand(()))
    small = functional.interpolate(
        images, scale_factor=1 / shrink, mode="bilinear", antialias=True, recompute_scale_factor=True
    )
    return functional.interpolate(small, images.shape[-2:], mode="bilinear")


def _darken(images: Tensor, is_margin: Tensor) -> Tensor:
    """Most scanners show blood as black, where the training set's shows it as grey."""
    images = images * (smooth_noise(images, 3, 4) * uniform(images, 0, 0.3)).exp()
    mean = (images * ~is_margin).sum((2, 3), keepdim=True) / ((~is_margin).sum((2, 3), keepdim=True) + 1)
    black = (mean * uniform(images, 0, 0.8)).clamp(max=0.6)
    dark = ((images - black) / (1 - black)).clamp_min(1e-4) ** log_uniform(images, 0.8, 2)
    return (dark * uniform(images, 0.7, 1.3)).clamp(0, 1)


def _clutter(images: Tensor, is_margin: Tensor) -> Tensor:
    return add_screen_clutter(images, (is_margin | chance(images, 0.15)).float(), 1)


def mount(images: Tensor) -> Tensor:
    """Surround the picture with a plain grey or white page, as slides and window captures do."""
    rows, columns = images.shape[-2:]
    x, y = pixel_grid(rows, columns, images.device)
    outside = (x.abs() > columns * uniform(images, 0.25, 0.55)) | (y.abs() > rows * uniform(images, 0.25, 0.55))
    unused = functional.interpolate(halved(halved(images)), scale_factor=4) < 0.01
    return torch.where(outside & unused, uniform(images, 0.1, 1.3).clamp(max=1), images)
