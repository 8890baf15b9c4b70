"""Synthetic ultrasound of a fetal head, with a known ellipse on the outer edge of the skull."""

import math
from pathlib import Path

import numpy as np

from calipers.phantoms.ultrasound import Sample, Scanner, soft_step, write_pictures
from calipers.transforms.ellipse import Ellipse


def random_head(seed: int, rows: int = 400, columns: int = 560) -> tuple[np.ndarray, Ellipse]:
    """A head of random size, place and tilt, and its ellipse."""
    ellipse = random_ellipse(seed, rows, columns)
    return head_phantom(ellipse, rows, columns, seed), ellipse


def random_ellipse(seed: int, rows: int, columns: int) -> Ellipse:
    random = np.random.default_rng([seed, 1])
    major = random.uniform(0.22, 0.42) * min(rows, columns)
    x, y = ((side - 1) / 2 + random.uniform(-0.4, 0.4) * (side / 2 - major) for side in (columns, rows))
    return Ellipse(x, y, major, major * random.uniform(0.7, 0.9), random.normal(0, 0.45) % math.pi)


def head_phantom(ellipse: Ellipse, rows: int, columns: int, seed: int = 0, *, skull: bool = True) -> np.ndarray:
    """A speckled uint8 (rows, columns) picture. Without `skull`, the ellipse is a trunk of soft tissue."""
    scanner = Scanner(rows, columns, seed)
    frame = scanner.around(ellipse)
    random, patches, blob = scanner.random, scanner.patches, frame.blob
    radius, outside_px = frame.radius, frame.outside_px

    detail = random.uniform(0, 1.2)
    tissue = random.uniform(0.12, 0.42) * np.exp(0.3 * detail * patches(70) + 0.12 * detail * patches(14))
    fluid = soft_step(random.uniform(1.15, 1.5) + 0.15 * patches(110) - radius, 0.03) * random.uniform(0.2, 0.9)
    echo = tissue * (1 - fluid * (random.random() < 0.6))
    if skull:
        brain = random.uniform(0.08, 0.3) * np.exp(0.25 * detail * patches(0.14 * ellipse.radius))
        thalami = blob(0.08, 0.16, 0.22, 0.13) + blob(0.08, -0.16, 0.22, 0.13) + blob(-0.38, 0, 0.1, 0.07)
        midline = blob(0, 0, 0.9, 0.014) * (1 - blob(-0.38, 0, 0.12, 1))
        brain = brain * (1 - 0.45 * min(detail, 1) * thalami) + midline * random.uniform(-0.1, 0.5) ** 2 * 2
        echo = np.where(outside_px < 0, brain, echo)
        bone = soft_step(-outside_px, 0.6) * soft_step(outside_px + random.uniform(0.035, 0.1) * ellipse.radius, 0.9)
        bone = bone * (1 - random.uniform(0, 0.85) * (1 - frame.facing) ** 2) * np.exp(0.12 * detail * patches(35))
        echo = echo + bone * (random.uniform(0.7, 1.05) - echo)
    else:
        liver = random.uniform(0.3, 0.5) * np.exp(0.2 * patches(0.2 * ellipse.radius))
        organs = liver * (1 - 0.9 * blob(0.1, 0.45, 0.25, 0.17)) + 0.5 * blob(-0.75, 0, 0.1, 0.12)
        echo = echo + soft_step(-outside_px, 1.5) * (organs - echo)
    return scanner.picture(echo, radius < 1.05)


def write_samples(folder: Path) -> None:
    """Three heads and a trunk."""
    samples = [
        ("synthetic_head_20_weeks.dcm", Ellipse(281.3, 203.6, 152.0, 121.0, 0.2), 0.2, 2),
        ("synthetic_head_30_weeks.dcm", Ellipse(274.0, 198.5, 175.0, 141.0, 2.85), 0.28, 4),
        ("synthetic_head_16_weeks.png", Ellipse(290.7, 190.2, 134.0, 108.0, 0.45), 0.16, 9),
        ("synthetic_trunk.png", Ellipse(280.0, 200.0, 135.0, 122.0, 0.3), 0.2, 5),
    ]
    write_pictures(folder, (_sample(*sample) for sample in samples))


def _sample(name: str, ellipse: Ellipse, spacing_mm: float, seed: int) -> Sample:
    is_head, in_mm = "head" in name, ellipse.scaled(spacing_mm)
    truth = {"hc_mm": in_mm.perimeter, "bpd_mm": 2 * in_mm.semi_minor, "ofd_mm": 2 * in_mm.semi_major}
    return Sample(name, head_phantom(ellipse, 400, 560, seed, skull=is_head), spacing_mm, truth if is_head else {})
