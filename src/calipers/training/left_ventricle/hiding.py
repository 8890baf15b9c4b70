"""Hide part of a ventricle, as a narrow sector or a rib does. Its labels stay whole, so no wall is learnt at the edge.

Images are (batch, 1, rows, columns). Cavities, and the maps of what is hidden, are half that size.
"""

import math

import torch
from torch import Tensor

from calipers.training.augment import box_blur, chance, pixel_grid, uniform

_FAR_PX = 1e4


def beyond_an_edge(images: Tensor, cavities: Tensor, keypoints: Tensor) -> Tensor:
    """From 0 to 1, what a straight or curved edge cuts off. Many edges just miss the cavity."""
    along, across, length = _from_apex(images, keypoints)
    kind = uniform(images, 0, 1)
    side = torch.where(chance(images, 0.5), 1, -1) * uniform(images, 1.3, 2.25)
    turn = torch.where(kind < 0.4, uniform(images, -0.35, 0.35), side)
    turn = torch.where(kind > 0.85, math.pi + uniform(images, -0.6, 0.6), turn)
    outward, sideways = along * turn.cos() + across * turn.sin(), across * turn.cos() - along * turn.sin()
    is_arc = (kind < 0.4) & chance(images, 0.5)
    outward = outward + is_arc * sideways**2 / (length * uniform(images, 2.5, 4))
    of_cavity, is_outside = outward[..., ::2, ::2], cavities < 0.5
    farthest = of_cavity.masked_fill(is_outside, -_FAR_PX).amax((2, 3), keepdim=True)
    nearest = of_cavity.masked_fill(is_outside, _FAR_PX).amin((2, 3), keepdim=True)
    depth = torch.where(chance(images, 0.4), -0.4 * uniform(images, 0, 1) ** 1.5, 0.4 * uniform(images, 0.15, 1) ** 2)
    return (outward - torch.lerp(farthest, nearest, depth) + 0.5).clamp(0, 1) * (farthest > nearest)


def in_a_shadow(images: Tensor, keypoints: Tensor) -> Tensor:
    """From 0 to 1, how much a shadow darkens: a wedge from the probe, or a band, that lies about one wall."""
    along, across, length = _from_apex(images, keypoints)
    spread = torch.where(chance(images, 0.6), (along + 0.25 * length).clamp_min(1) / 0.75, length)
    wall = torch.where(chance(images, 0.5), 1, -1) * uniform(images, 0.1, 0.55)
    offset = (across / spread - wall).abs() - uniform(images, 0.05, 0.25)
    inside = torch.sigmoid(-offset / uniform(images, 0.005, 0.04))
    below = torch.sigmoid((along / length - uniform(images, -0.5, 0.5)) * 20)
    return inside * below * uniform(images, 0.4, 1.15).clamp(max=1)


def share_of_border(hidden: Tensor, cavities: Tensor) -> Tensor:
    """(batch,), how much of each cavity's border lies where `hidden` is 1."""
    blurred = box_blur(cavities)
    border = blurred * (1 - blurred)
    return (border * hidden).sum((1, 2, 3)) / (border.sum((1, 2, 3)) + 1e-3)


def _from_apex(images: Tensor, keypoints: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each pixel's place along the long axis and across it, and that axis's length."""
    rows, columns = images.shape[-2:]
    x, y = pixel_grid(rows, columns, images.device)
    apex, left, right = keypoints[..., None, None].unbind(1)
    axis = (left + right) / 2 - apex
    length = axis.norm(dim=1, keepdim=True) + 1
    x, y = x + (columns - 1) / 2 - apex[:, :1], y + (rows - 1) / 2 - apex[:, 1:]
    sine, cosine = axis[:, :1] / length, axis[:, 1:] / length
    return x * sine + y * cosine, x * cosine - y * sine, length
