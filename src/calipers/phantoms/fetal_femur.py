"""Synthetic ultrasound of a fetal thigh, with known ends of the femur's ossified shaft."""

from pathlib import Path

import cv2
import numpy as np

from calipers.phantoms.ultrasound import Sample, Scanner, soft_step, write_pictures


def random_femur(seed: int, rows: int = 400, columns: int = 560) -> tuple[np.ndarray, np.ndarray]:
    """A femur of random length, place and tilt, and its two (x, y) ends."""
    random = np.random.default_rng([seed, 1])
    length, angle = random.uniform(0.28, 0.58) * columns, random.normal(0, 0.2)
    middle = random.uniform([0.42, 0.3], [0.58, 0.52]) * (columns, rows)
    ends = middle + np.outer([-0.5, 0.5], [np.cos(angle), np.sin(angle)]) * length
    return femur_phantom(ends, rows, columns, seed), ends


def femur_phantom(ends: np.ndarray, rows: int, columns: int, seed: int = 0) -> np.ndarray:
    """A speckled uint8 (rows, columns) picture of a shaft whose (x, y) `ends` are given, the left one first."""
    scanner = Scanner(rows, columns, seed)
    random, patches = scanner.random, scanner.patches
    (x, y), (dx, dy) = ends.mean(axis=0), ends[1] - ends[0]
    length_px = float(np.hypot(dx, dy))
    # In lengths of the shaft, from its middle: towards the knee, and away from the probe.
    along = ((scanner.x - x) * dx + (scanner.y - y) * dy) / length_px**2 * random.choice([-1, 1])
    deep = ((scanner.y - y) * dx - (scanner.x - x) * dy) / length_px**2

    def oval(at_along: float, at_deep: float, length: float, width: float) -> np.ndarray:
        return np.hypot((along - at_along) / length, (deep - at_deep) / width)

    thigh = oval(-0.2, 0.06, 0.98, random.uniform(0.26, 0.36))
    uterus = random.uniform(0.15, 0.42) * np.exp(0.3 * patches(70) + 0.12 * patches(14))
    fluid = soft_step(random.uniform(1.1, 1.7) + 0.3 * patches(130) - thigh, 0.03)
    echo = uterus * (1 - random.uniform(0.6, 0.95) * fluid)
    fibres = np.cos(thigh * random.uniform(14, 24) + 1.2 * patches(90))
    muscle = random.uniform(0.14, 0.28) * np.exp(0.3 * fibres + 0.15 * patches(25))
    skin = soft_step(thigh - 0.88, 0.02) * random.uniform(0.1, 0.3)
    cartilage = soft_step(1 - np.minimum(oval(0.58, 0.03, 0.08, 0.09), oval(-0.58, 0.02, 0.08, 0.08)), 0.1)
    echo = echo + soft_step(1 - thigh, 0.015) * ((muscle + skin) * (1 - 0.7 * cartilage) - echo)

    off_shaft = deep - random.uniform(-0.01, 0.06) * (1 - 4 * along**2)
    half_width = random.uniform(0.014, 0.028) * (1 + random.uniform(0, 0.7) * (2 * along) ** 4)
    between_ends = soft_step((0.5 - np.abs(along)) * length_px, 0.7)
    bone = between_ends * soft_step((half_width - np.abs(off_shaft)) * length_px, 0.9)
    shadow = cv2.GaussianBlur(np.maximum.accumulate(bone, axis=0), (0, 0), 4)
    echo = echo * (1 - random.uniform(0.45, 0.9) * shadow)
    echo = echo + bone * (random.uniform(0.7, 1.05) * np.exp(0.1 * patches(40)) - echo)
    return scanner.picture(echo, oval(0, 0, 0.62, 0.2) < 1)


def write_samples(folder: Path) -> None:
    samples = [
        ("synthetic_femur_20_weeks.dcm", np.array([[171.5, 168.0], [393.0, 189.5]]), 0.14, 1),
        ("synthetic_femur_30_weeks.png", np.array([[143.0, 187.5], [416.5, 143.0]]), 0.2, 2),
    ]
    write_pictures(folder, (_sample(*sample) for sample in samples))


def _sample(name: str, ends: np.ndarray, spacing_mm: float, seed: int) -> Sample:
    truth = {"fl_mm": float(np.linalg.norm(ends[1] - ends[0])) * spacing_mm}
    return Sample(name, femur_phantom(ends, 400, 560, seed), spacing_mm, truth)
