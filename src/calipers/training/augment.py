"""Batched augmentation for ultrasound, on the device that holds the data.

Images are (batch, 1, rows, columns) floats from 0 to 1. Every example gets its own random draw, and
nothing here waits for the device.
"""

import math
from functools import lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_SHEET_PX = 768
_WORDS = ["MI 1.2", "TIs 0.1", "Gn -3", "C7/M5", "SRI II 3", "12.4cm/1.3/27Hz", "Har-low", "2D", "FR 50Hz", "Pwr 97 %"]


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One number an example, shaped to broadcast over `like`."""
    return torch.empty(len(like), *[1] * (like.ndim - 1), device=like.device).uniform_(low, high)


def log_uniform(like: Tensor, low: float, high: float) -> Tensor:
    return uniform(like, math.log(low), math.log(high)).exp()


def chance(like: Tensor, probability: float) -> Tensor:
    """True for about this share of the examples, shaped to broadcast over `like`."""
    return uniform(like, 0, 1) < probability


def smooth_noise(like: Tensor, rows: int, columns: int) -> Tensor:
    """A random field with about rows x columns independent bumps, and a deviation of about 0.7."""
    coarse = torch.randn(len(like), 1, rows, columns, device=like.device)
    return functional.interpolate(coarse, like.shape[-2:], mode="bilinear", align_corners=True)


def pixel_grid(rows: int, columns: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """x and y of every pixel centre, from the middle of the image, shaped to broadcast over a batch."""
    x, y = (torch.arange(length, device=device) - (length - 1) / 2 for length in (columns, rows))
    return x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)


def sample(images: Tensor, x: Tensor, y: Tensor, mode: str = "bilinear") -> Tensor:
    """Read `images` at pixel coordinates x and y, each (batch, 1, rows, columns). Outside is zero."""
    rows, columns = images.shape[-2:]
    x, y = torch.broadcast_tensors((2 * x + 1) / columns - 1, (2 * y + 1) / rows - 1)
    return functional.grid_sample(images, torch.stack([x[:, 0], y[:, 0]], -1), mode, align_corners=False)


def box_blur(images: Tensor) -> Tensor:
    """The mean of 3 x 3 pixels. On a CPU this is three times as fast as pooling."""
    padded = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    across = padded[..., :-2] + padded[..., 1:-1] + padded[..., 2:]
    return (across[..., :-2, :] + across[..., 1:-1, :] + across[..., 2:, :]) / 9


def vary_appearance(images: Tensor, strength: float = 1.0) -> Tensor:
    """Another scanner's look: sharpness, speckle, uneven gain, grey curve and noise."""
    blurred = box_blur(images)
    images = images + (blurred - images) * uniform(images, -0.8 * strength, min(strength, 1)) * chance(images, 0.6)
    noise = torch.randn_like(images)
    grain = box_blur(noise) * 2 + noise.flip(2) * 0.5
    log_gain = grain * uniform(images, 0, 0.25) * chance(images, 0.4)
    log_gain = log_gain + smooth_noise(images, 4, 4) * uniform(images, 0, 0.35) + uniform(images, -0.45, 0.45)
    images = images.clamp(0, 1) ** (log_uniform(images, 0.6, 1.55) ** strength) * (strength * log_gain).exp()
    floor = uniform(images, -0.06, 0.12) + noise.flip(3) * uniform(images, 0, 0.03)
    return (images + strength * floor * chance(images, 0.35)).clamp(0, 1)


def cast_shadows(images: Tensor, probability: float = 0.3) -> Tensor:
    """Darken a wedge that fans out from a probe above the image, from some depth down."""
    rows, columns = images.shape[-2:]
    x, y = pixel_grid(rows, columns, images.device)
    bearing = torch.atan2(x - uniform(images, -0.2, 0.2) * columns, y + uniform(images, 0.55, 1.2) * rows)
    across = (bearing - uniform(images, -0.45, 0.45)) / uniform(images, 0.03, 0.14)
    below = torch.sigmoid((y / rows - uniform(images, -0.5, 0.2)) * 20)
    return images * (1 - torch.exp(-(across**4)) * below * uniform(images, 0.4, 0.95) * chance(images, probability))


def add_screen_clutter(images: Tensor, where: Tensor | float = 1.0, probability: float = 0.5) -> Tensor:
    """Draw text, rulers, grey bars, panels and traces. `where` weighs them from 0 to 1 at each pixel."""
    rows, columns = images.shape[-2:]
    x, y = pixel_grid(rows, columns, images.device)
    step = log_uniform(images, 0.5, 1.0) * _SHEET_PX / max(rows, columns)
    x, y = ((axis * step + uniform(images, 0, _SHEET_PX)) % (_SHEET_PX - 1) for axis in (x, y))
    clutter = sample(_clutter_sheet(images.device).expand(len(images), -1, -1, -1), x, y)
    return torch.maximum(images, clutter * where * uniform(images, 0.5, 1.2) * chance(images, probability)).clamp(0, 1)


@lru_cache(maxsize=2)
def _clutter_sheet(device: torch.device) -> Tensor:
    random = np.random.default_rng(0)
    sheet = np.zeros((_SHEET_PX, _SHEET_PX), np.uint8)
    for kind in [*["panel"] * 7, *["bar", "ruler", "trace"] * 4, *["text"] * 45]:
        x, y, length = (int(value) for value in random.integers(0, [_SHEET_PX - 40, _SHEET_PX - 40, 200]))
        length += 60
        if kind == "panel":
            sheet[y : y + int(random.integers(15, 70)), x : x + 2 * length] = random.integers(25, 110)
        elif kind == "bar":
            bar = sheet[y : y + length, x : x + 14]
            bar[:] = np.linspace(255, 0, len(bar))[:, None]
        elif kind == "ruler":
            for tick in range(y, y + 2 * length, 18):
                cv2.line(sheet, (x, tick), (x + 7, tick), (230,), 2)
        elif kind == "trace":
            along = np.arange(2 * length)
            height = 30 * np.exp(-((along % 90 - 20) ** 2) / 8) + 8 * np.exp(-((along % 90 - 50) ** 2) / 60)
            cv2.polylines(sheet, [np.column_stack([x + along, y - height]).astype(np.int32)], False, (220,), 2)
        else:
            size, font = random.uniform(0.4, 0.9), int(random.integers(0, 4))
            for line in range(random.integers(1, 5)):
                origin = (x, y + round(line * 32 * size))
                cv2.putText(sheet, str(random.choice(_WORDS)), origin, font, size, (255,), 1 + (size > 0.7))
    return torch.from_numpy(cv2.GaussianBlur(sheet, (0, 0), 0.9) / np.float32(255)).to(device)[None, None]
