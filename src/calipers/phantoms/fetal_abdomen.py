"""Synthetic ultrasound of a fetal abdomen's standard plane, with a known ellipse on the outer edge of the skin."""

import math
from pathlib import Path

import cv2
import numpy as np

from calipers.phantoms.ultrasound import Sample, Scanner, soft_step, write_pictures
from calipers.transforms.ellipse import Ellipse


def random_abdomen(seed: int, rows: int = 400, columns: int = 560) -> tuple[np.ndarray, Ellipse]:
    """An abdomen of random size, place and lie, and its ellipse."""
    random = np.random.default_rng([seed, 1])
    major = random.uniform(0.25, 0.42) * min(rows, columns)
    x, y = ((side - 1) / 2 + random.uniform(-0.4, 0.4) * (side / 2 - major) for side in (columns, rows))
    ellipse = Ellipse(x, y, major, major * random.uniform(0.84, 0.99), random.normal(0, 0.6) % math.pi)
    return abdomen_phantom(ellipse, rows, columns, seed), ellipse


def abdomen_phantom(ellipse: Ellipse, rows: int, columns: int, seed: int = 0) -> np.ndarray:
    """A speckled uint8 (rows, columns) picture, with the spine at one end of the major axis."""
    scanner = Scanner(rows, columns, seed)
    random, patches, frame = scanner.random, scanner.patches, scanner.around(ellipse)
    frame = frame._replace(along=frame.along * random.choice([-1, 1]), across=frame.across * random.choice([-1, 1]))
    blob, radius = frame.blob, frame.radius

    uterus = random.uniform(0.2, 0.45) * np.exp(0.25 * patches(70) + 0.12 * patches(14))
    fluid = soft_step(random.uniform(1.05, 1.45) + 0.3 * patches(130) - radius, 0.02)
    echo = uterus * (1 - random.uniform(0.7, 0.95) * fluid)

    liver = random.uniform(0.25, 0.42) * np.exp(0.1 * patches(0.4 * ellipse.radius) + 0.08 * patches(10))
    stomach = blob(random.uniform(-0.15, 0.15), random.uniform(0.38, 0.5), *random.uniform([0.2, 0.12], [0.34, 0.2]))
    vein = np.maximum(blob(0.22, -0.04, random.uniform(0.14, 0.24), 0.045), blob(0.04, -0.13, 0.05, 0.12))
    aorta = blob(-0.42, 0.08, 0.055, 0.055)
    organs = liver * (1 - 0.92 * stomach) * (1 - 0.75 * vein) * (1 - 0.7 * aorta)
    wall = 1 - 0.3 * np.exp(-(((radius - 0.92) / 0.025) ** 2))
    skin = soft_step(radius - 0.96, 0.008) * random.uniform(0.1, 0.35) * (0.25 + 0.75 * frame.facing**2)
    flanks = np.exp(-(((frame.along + 0.15) / random.uniform(0.35, 0.6)) ** 4))
    ribs = np.exp(-(((radius - 0.86) / 0.028) ** 2)) * flanks * (0.3 + 0.7 * frame.facing) * np.exp(0.2 * patches(30))
    spine = blob(-0.62, 0, 0.07, 0.08) + blob(-0.8, 0.12, 0.07, 0.04) + blob(-0.8, -0.12, 0.07, 0.04)
    trunk = organs * wall + skin + random.uniform(0.25, 0.5) * ribs + random.uniform(0.35, 0.55) * spine
    echo = echo + soft_step(-frame.outside_px, 0.8) * (trunk - echo)

    behind_spine = cv2.GaussianBlur(np.maximum.accumulate(spine.clip(0, 1), axis=0), (0, 0), 5)
    shadow = np.pad(behind_spine, ((round(0.15 * ellipse.radius), 0), (0, 0)))[:rows]
    return scanner.picture(echo * (1 - random.uniform(0.2, 0.65) * shadow), radius < 1.05)


def write_samples(folder: Path) -> None:
    samples = [
        ("synthetic_abdomen_20_weeks.dcm", Ellipse(283.4, 201.7, 136.0, 125.0, 0.25), 0.18, 1),
        ("synthetic_abdomen_30_weeks.png", Ellipse(272.6, 204.2, 152.0, 137.0, 2.7), 0.28, 2),
    ]
    write_pictures(folder, (_sample(*sample) for sample in samples))


def _sample(name: str, ellipse: Ellipse, spacing_mm: float, seed: int) -> Sample:
    return Sample(name, abdomen_phantom(ellipse, 400, 560, seed), spacing_mm, {"ac_mm": ellipse.perimeter * spacing_mm})
