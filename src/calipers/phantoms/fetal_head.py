"""Synthetic ultrasound of a fetal head, with a known ellipse on the outer edge of the skull."""

import math
from pathlib import Path

import cv2
import numpy as np

from calipers.tables.writing import write_table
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
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:rows, :columns].astype(np.float32)
    from_center = np.stack([x - ellipse.center_x, y - ellipse.center_y], -1)
    along, across = np.moveaxis(from_center @ ellipse.axes.T / [ellipse.semi_major**2, ellipse.semi_minor**2], -1, 0)
    radius = np.hypot(along, across) + 1e-6
    slope = np.hypot(along / ellipse.semi_major, across / ellipse.semi_minor) / radius + 1e-9
    outside_px = (radius - 1) / slope

    def patches(size_px: float) -> np.ndarray:
        coarse = random.standard_normal((math.ceil(rows / size_px) + 1, math.ceil(columns / size_px) + 1))
        return cv2.resize(coarse, (columns, rows), interpolation=cv2.INTER_CUBIC)

    def blob(at_along: float, at_across: float, length: float, width: float) -> np.ndarray:
        return np.exp(-((((along - at_along) / length) ** 2 + ((across - at_across) / width) ** 2) ** 2))

    detail = random.uniform(0, 1.2)
    tissue = random.uniform(0.12, 0.42) * np.exp(0.3 * detail * patches(70) + 0.12 * detail * patches(14))
    fluid = _step(random.uniform(1.15, 1.5) + 0.15 * patches(110) - radius, 0.03) * random.uniform(0.2, 0.9)
    echo = tissue * (1 - fluid * (random.random() < 0.6))
    if skull:
        brain = random.uniform(0.08, 0.3) * np.exp(0.25 * detail * patches(0.14 * ellipse.radius))
        thalami = blob(0.08, 0.16, 0.22, 0.13) + blob(0.08, -0.16, 0.22, 0.13) + blob(-0.38, 0, 0.1, 0.07)
        midline = blob(0, 0, 0.9, 0.014) * (1 - blob(-0.38, 0, 0.12, 1))
        brain = brain * (1 - 0.45 * min(detail, 1) * thalami) + midline * random.uniform(-0.1, 0.5) ** 2 * 2
        echo = np.where(outside_px < 0, brain, echo)
        bone = _step(-outside_px, 0.6) * _step(outside_px + random.uniform(0.035, 0.1) * ellipse.radius, 0.9)
        # Bone that runs along the beam returns little.
        facing = np.abs(from_center[..., 1]) / (np.hypot(*np.moveaxis(from_center, -1, 0)) + 1e-6)
        bone = bone * (1 - random.uniform(0, 0.85) * (1 - facing) ** 2) * np.exp(0.12 * detail * patches(35))
        echo = echo + bone * (random.uniform(0.7, 1.05) - echo)
    else:
        liver = random.uniform(0.3, 0.5) * np.exp(0.2 * patches(0.2 * ellipse.radius))
        organs = liver * (1 - 0.9 * blob(0.1, 0.45, 0.25, 0.17)) + 0.5 * blob(-0.75, 0, 0.1, 0.12)
        echo = echo + _step(-outside_px, 1.5) * (organs - echo)

    axial_px = random.uniform(0.6, 1.2)
    lateral_px = axial_px * random.uniform(1, 2.5)
    scatter = cv2.GaussianBlur(
        random.standard_normal((rows, columns, 2), np.float32), (0, 0), lateral_px, sigmaY=axial_px
    )
    speckle = np.hypot(scatter[..., 0], scatter[..., 1])
    picture = cv2.GaussianBlur(echo, (0, 0), lateral_px, sigmaY=axial_px) * (
        speckle / speckle.mean()
    ) ** random.uniform(0.25, 0.7)
    if random.random() < 0.7:
        below_probe = y + 0.75 * rows
        bearing, depth = np.arctan2(x - columns / 2, below_probe), np.hypot(x - columns / 2, below_probe)
        in_fan = (np.abs(bearing) < 0.34 * columns / rows) & (depth > 0.78 * rows) & (depth < 1.75 * rows)
        picture = picture * (in_fan | (radius < 1.05))
    return np.clip(picture * 255 + 0.5, 0, 255).astype(np.uint8)


def _step(value: np.ndarray, softness: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(value / (2 * softness))


def write_samples(folder: Path) -> None:
    """Three heads and a trunk, with their true figures in answers.csv, which is also a spacing table."""
    from calipers.drawing.overlays import write_picture
    from calipers.images.dicom_writing import write_ultrasound

    samples = [
        ("synthetic_head_20_weeks.dcm", Ellipse(281.3, 203.6, 152.0, 121.0, 0.2), 0.2, 2),
        ("synthetic_head_30_weeks.dcm", Ellipse(274.0, 198.5, 175.0, 141.0, 2.85), 0.28, 4),
        ("synthetic_head_16_weeks.png", Ellipse(290.7, 190.2, 134.0, 108.0, 0.45), 0.16, 9),
        ("synthetic_trunk.png", Ellipse(280.0, 200.0, 135.0, 122.0, 0.3), 0.2, 5),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    answers = []
    for name, ellipse, spacing_mm, seed in samples:
        is_head = "head" in name
        picture = head_phantom(ellipse, 400, 560, seed, skull=is_head)
        cv2.putText(picture, "SYNTHETIC", (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (220,), 1, cv2.LINE_AA)
        if name.endswith(".dcm"):
            write_ultrasound(folder / name, picture, spacing_mm)
        else:
            write_picture(picture, folder / name)
        in_mm = ellipse.scaled(spacing_mm)
        truth = {"hc_mm": in_mm.perimeter, "bpd_mm": 2 * in_mm.semi_minor, "ofd_mm": 2 * in_mm.semi_major}
        answers.append({"file": name, "pixel_size_mm": spacing_mm, **(truth if is_head else {})})
    write_table(folder / "answers.csv", answers)
