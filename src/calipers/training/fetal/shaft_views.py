"""Views along a deliberately misplaced femur, with its true ends' places in them."""

import torch
from torch import Tensor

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
from calipers.training.fetal.scenes import add_ghosts, mapped, matrices_of
from calipers.transforms.bone import SHAFT_VIEW_SHARE


def shaft_views(femurs: Pictures, rows: int, columns: int) -> dict[str, Tensor]:
    """`view` (batch, 1, rows, columns) as `shaft_view` places it, and `ends` (batch, 2, 2), (x, y) in its pixels."""
    one = femurs.sizes[:, 0]
    half_shaft = femurs.matrices[..., 0] * femurs.matrices[:, :1, 0].sign().add(0.5).sign()  # pointing right
    beside = half_shaft.flip(1) * torch.tensor([-1, 1], device=one.device)
    sides = torch.tensor([-1.0, 1.0], device=one.device)
    true_ends = femurs.centers[:, None] + sides[:, None] * half_shaft[:, None]

    # In halves of the shaft's length. Now and then a shadow has hidden a good part of it from the first look.
    noise = torch.randn(2, len(one), 2, device=one.device).clamp(-2.2, 2.2) * log_uniform(one, 0.03, 0.16)[:, None]
    missed = torch.rand_like(noise[0]) * 0.7 * (torch.rand_like(noise[0]) < 0.04)
    errors = (noise[0] - sides * missed)[..., None] * half_shaft[:, None] + 0.6 * noise[1][..., None] * beside[:, None]
    guess = true_ends + errors

    dx, dy = ((guess[:, 1] - guess[:, 0]) / (SHAFT_VIEW_SHARE * columns)).T
    mirror, upturn = (1 - 2.0 * chance(one, probability) for probability in (0.5, 0.05))
    stretch, shear = upturn * log_uniform(one, 0.75, 1.3), uniform(one, -0.25, 0.25)
    to_picture = matrices_of(dx, -dy, dy, dx) @ matrices_of(mirror, shear, 0 * one, stretch)
    x, y = mapped(to_picture, guess.mean(1), *pixel_grid(rows, columns, one.device))
    view = add_ghosts(sample(femurs.full.float(), x, y) / 255)
    view = add_screen_clutter(vary_appearance(cast_shadows(view, 0.2), 0.9), probability=0.1)

    ends = (true_ends - guess.mean(1, keepdim=True)) @ torch.linalg.inv_ex(to_picture).inverse.mT
    ends = torch.where(mirror[:, None, None] < 0, ends.flip(1), ends)
    middle = torch.tensor([columns - 1, rows - 1], device=one.device) / 2
    return {"view": view, "ends": ends.clamp(-middle, middle) + middle}
