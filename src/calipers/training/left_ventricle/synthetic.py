"""Random phantoms for training: hearts, and decoys with the same speckle, so that speckle decides nothing."""

import cv2
import numpy as np

from calipers.phantoms.left_ventricle import Heart, Scanner, draw_heart, scan


def random_heart(random: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray, str]:
    """An image and its labels, (side, side), and its view."""
    uniform = random.uniform
    scanner = _random_scanner(random, side)
    length = uniform(55, 100)
    has_atrium = uniform() < 0.7
    heart = Heart(
        length_mm=length,
        radius_mm=length * uniform(0.16, 0.38),
        cut=uniform(0, 0.88) if has_atrium else min(uniform(0, 1.15), 0.96),
        wall_mm=uniform(5, 14),
        apex_mm=(uniform(-10, 10), uniform(14, 42)),
        tilt_rad=random.normal(0, 0.1),
        atrium_mm=(length * uniform(0.15, 0.3), uniform(12, 28)) if has_atrium else None,
        valve_mm=uniform(0.8, 5) if uniform() < 0.75 else 0 if has_atrium else 9,
        four_chamber=has_atrium and uniform() < 0.55,
    )
    brightness, labels = draw_heart(heart, scanner)
    if has_atrium and uniform() < 0.25:  # An open valve: the chambers meet in the middle.
        x, y = scanner.grid_mm()
        across = (x - heart.apex_mm[0]) * np.cos(heart.tilt_rad) - (y - heart.apex_mm[1]) * np.sin(heart.tilt_rad)
        brightness[(labels == 3) & (np.abs(across) < uniform(3, 10))] = scanner.blood
    return _scan(brightness, scanner, random), labels, "4CH" if heart.four_chamber else "2CH"


def random_decoy(random: np.random.Generator, side: int) -> np.ndarray:
    """Something that is not an apical view: a skull, a round vessel, layers, blotches or plain speckle."""
    uniform = random.uniform
    scanner = _random_scanner(random, side)
    x, y = scanner.grid_mm()
    x, y, turn = x - uniform(-15, 15), y - uniform(60, 110), uniform(0, np.pi)
    across, along = x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn)
    brightness = np.full(scanner.shape, scanner.tissue, np.float32)
    kind = random.choice(["skull", "ring", "layers", "blotches", "plain"], p=[0.35, 0.25, 0.15, 0.17, 0.08])
    if kind in ("skull", "ring"):
        skull = kind == "skull"
        radius = uniform(22, 50) if skull else uniform(10, 32)
        distance = np.hypot(across, along / (uniform(1.05, 1.4) if skull else uniform(1, 1.12)))
        brightness[distance < radius + (uniform(1.5, 4.5) if skull else uniform(3, 13))] = scanner.valve
        brightness[distance < radius] = uniform(scanner.blood, scanner.tissue + 0.1) if skull else scanner.blood
        if skull and uniform() < 0.6:
            brightness[(distance < radius) & (np.abs(across) < 0.8)] = scanner.muscle
    elif kind == "layers":
        half_width = uniform(4, 25)
        brightness[np.abs(across) < half_width + uniform(2, 10)] = scanner.muscle
        brightness[np.abs(across) < half_width] = scanner.blood
    elif kind == "blotches":
        cells = random.integers(5, 16)
        noise = cv2.resize(random.standard_normal((cells, cells)), (side, side), interpolation=cv2.INTER_CUBIC)
        brightness[noise > 0.5], brightness[noise < -0.6] = scanner.muscle, scanner.blood
    return _scan(brightness, scanner, random)


def _random_scanner(random: np.random.Generator, side: int) -> Scanner:
    uniform = random.uniform
    blood = uniform(0, 0.15)
    muscle = blood + uniform(0.25, 0.7)
    return Scanner(
        shape=(side, side),
        spacing_mm=uniform(160, 210) / side,
        half_angle_rad=uniform(0.6, 0.9) if uniform() < 0.85 else np.pi,
        blood=blood,
        tissue=blood + (muscle - blood) * uniform(0.02, 0.8),
        muscle=muscle,
        valve=muscle * uniform(0.8, 1.4),
        grain_mm=(uniform(0.2, 1.8), uniform(0.2, 0.9)),
        speckle=uniform(0.2, 1.1),
        blur_mm=uniform(0.2, 1.5),
    )


def _scan(brightness: np.ndarray, scanner: Scanner, random: np.random.Generator) -> np.ndarray:
    return scan(brightness, scanner, random.standard_normal((*scanner.shape, 2), dtype=np.float32))
