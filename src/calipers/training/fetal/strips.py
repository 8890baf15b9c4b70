"""Bands unrolled along a deliberately wrong ellipse, with the true edge's place in them."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

from calipers.training.augment import add_screen_clutter, chance, log_uniform, sample, uniform, vary_appearance
from calipers.training.fetal.pictures import Pictures
from calipers.training.fetal.scenes import mapped, matrices_of, rotations
from calipers.transforms.ellipse import unit_circle
from calipers.transforms.windows import STRIP_OVERSAMPLING, strip_points

_ANGLES_PER_OFFSET = 4


def edge_strips(pictures: Pictures, angles: int, depths: int, max_error: float = 0.06) -> dict[str, Tensor]:
    """`strip` (batch, 1, angles, depths) as `Pyramid.strip` gives it, and `offsets` (batch, angles / 4).

    `max_error` is the largest deviation of the wrong ellipse's errors, as a share of its radius.
    """
    one = pictures.sizes[:, 0]
    error = log_uniform(one, 0.01, max_error)
    noise = torch.randn(6, len(one), device=one.device).clamp(-2.2, 2.2) * error
    scale, stretch, shear = 1 + 0.7 * noise[0], 0.7 * noise[1], 0.7 * noise[2]
    mirror = 1 - 2.0 * chance(one, 0.5)
    # The guess, in the plane where the true ellipse is the unit circle. It starts anywhere and runs either way.
    guess = matrices_of(scale + stretch, shear, shear, scale - stretch) @ rotations(uniform(one, 0, 2 * math.pi))
    guess = guess @ matrices_of(mirror, 0 * one, 0 * one, mirror.abs())
    center = noise[3:5].T

    dense, directions = _geometry(angles, depths, one.device)
    to_picture = pictures.matrices @ guess, pictures.centers + (pictures.matrices @ center[..., None])[..., 0]
    x, y = mapped(*to_picture, dense[..., 0], dense[..., 1])
    strip = sample(pictures.full.float(), x, y) / 255
    strip = _vary(strip, *mapped(guess, center, dense[..., 0], dense[..., 1]))

    rays = directions @ guess.mT
    a, b = rays.square().sum(-1), (rays * center[:, None]).sum(-1)
    c = center.square().sum(-1, keepdim=True) - 1
    return {"strip": strip, "offsets": ((b * b - a * c).sqrt() - b) / a - 1}


def edge_loss(output: Tensor, offsets: Tensor) -> Tensor:
    """Of an `EdgeNet`'s output."""
    errors, log_expected = output[:, 0] - offsets, output[:, 1]
    # The mean offset is the circumference's error. The expected error follows without steering the edge.
    laplace = errors.detach().abs() / log_expected.exp() + log_expected
    return 20 * errors.abs().mean() + 10 * errors.mean(1).abs().mean() + 0.05 * (laplace.mean() + 4)


@lru_cache(maxsize=2)
def _geometry(angles: int, depths: int, device: torch.device) -> tuple[Tensor, Tensor]:
    directions = torch.tensor(unit_circle(angles // _ANGLES_PER_OFFSET), dtype=torch.float32, device=device)
    return torch.tensor(strip_points(angles, depths), device=device)[None, None], directions


def _vary(dense: Tensor, u: Tensor, v: Tensor) -> Tensor:
    """Average the oversampled rows, and change the look. The true ellipse is the unit circle in (u, v)."""
    strip, u, v = (functional.avg_pool2d(part, (STRIP_OVERSAMPLING, 1)) for part in (dense, u, v))

    def along_a_direction() -> Tensor:
        angle = uniform(strip, 0, 2 * math.pi)
        return u * angle.cos() + v * angle.sin()

    shadow = torch.exp(-(((along_a_direction() - uniform(strip, 0, 1.2)) / uniform(strip, 0.08, 0.3)) ** 4))
    strip = vary_appearance(strip * (1 - shadow * uniform(strip, 0.4, 0.95) * chance(strip, 0.3)), 0.8)
    off_picture = (along_a_direction() > uniform(strip, 0.85, 1.3)) & chance(strip, 0.2)
    strip = torch.where(off_picture, uniform(strip, 0, 1) ** 3 * chance(strip, 0.25), strip)
    return add_screen_clutter(strip, (off_picture | chance(strip, 0.15)).float(), 0.5)
