"""What the fetal phantoms share: a scene's textures, the scanner's speckle and fan, and writing samples."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from calipers.files import write_bytes
from calipers.tables.writing import write_table
from calipers.transforms.ellipse import Ellipse


class Scanner:
    """One (rows, columns) picture's pixel coordinates `x` and `y`, and its `random` draws."""

    def __init__(self, rows: int, columns: int, seed: int) -> None:
        self.rows, self.columns = rows, columns
        self.random = np.random.default_rng(seed)
        self.y, self.x = np.mgrid[:rows, :columns].astype(np.float32)

    def patches(self, size_px: float) -> np.ndarray:
        """A smooth random field with a deviation of about 1."""
        cells = (math.ceil(self.rows / size_px) + 1, math.ceil(self.columns / size_px) + 1)
        return cv2.resize(self.random.standard_normal(cells), (self.columns, self.rows), interpolation=cv2.INTER_CUBIC)

    def around(self, ellipse: Ellipse) -> "EllipseFrame":
        from_center = np.stack([self.x - ellipse.center_x, self.y - ellipse.center_y], -1)
        scaled = from_center @ ellipse.axes.T / [ellipse.semi_major**2, ellipse.semi_minor**2]
        along, across = np.moveaxis(scaled, -1, 0)
        radius = np.hypot(along, across) + 1e-6
        slope = np.hypot(along / ellipse.semi_major, across / ellipse.semi_minor) / radius + 1e-9
        facing = np.abs(from_center[..., 1]) / (np.hypot(*np.moveaxis(from_center, -1, 0)) + 1e-6)
        return EllipseFrame(along, across, radius, (radius - 1) / slope, facing)

    def picture(self, echo: np.ndarray, subject: np.ndarray) -> np.ndarray:
        """uint8: echoes from 0 to 1, blurred and speckled, and mostly in a fan, which never hides the `subject`."""
        rows, columns, random = self.rows, self.columns, self.random
        axial_px = random.uniform(0.6, 1.2)
        lateral_px = axial_px * random.uniform(1, 2.5)
        noise = random.standard_normal((rows, columns, 2), np.float32)
        scatter = cv2.GaussianBlur(noise, (0, 0), lateral_px, sigmaY=axial_px)
        speckle = np.hypot(scatter[..., 0], scatter[..., 1])
        blurred = cv2.GaussianBlur(echo, (0, 0), lateral_px, sigmaY=axial_px)
        picture = blurred * (speckle / speckle.mean()) ** random.uniform(0.25, 0.7)
        if random.random() < 0.7:
            beside_probe, below_probe = self.x - columns / 2, self.y + 0.75 * rows
            bearing, depth = np.arctan2(beside_probe, below_probe), np.hypot(beside_probe, below_probe)
            in_fan = (np.abs(bearing) < 0.34 * columns / rows) & (depth > 0.78 * rows) & (depth < 1.75 * rows)
            picture = picture * (in_fan | subject)
        return np.clip(picture * 255 + 0.5, 0, 255).astype(np.uint8)


class EllipseFrame(NamedTuple):
    """Each pixel's place about an ellipse.

    Attributes:
        along: With `across` and `radius`, in the plane where the ellipse is the unit circle.
        outside_px: The distance from the ellipse, negative inside.
        facing: 1 where the ellipse lies across the beam, and 0 where it runs along it and returns little.
    """

    along: np.ndarray
    across: np.ndarray
    radius: np.ndarray
    outside_px: np.ndarray
    facing: np.ndarray

    def blob(self, at_along: float, at_across: float, length: float, width: float) -> np.ndarray:
        return np.exp(-((((self.along - at_along) / length) ** 2 + ((self.across - at_across) / width) ** 2) ** 2))


def soft_step(value: np.ndarray, softness: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(value / (2 * softness))


class Sample(NamedTuple):
    """A file's name, its uint8 picture, its pixel size and its true figures."""

    name: str
    picture: np.ndarray
    spacing_mm: float
    truth: Mapping[str, float]


def mark_as_synthetic(picture: np.ndarray) -> np.ndarray:
    """Say so in its corner, in place."""
    return cv2.putText(picture, "SYNTHETIC", (8, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (220,), 1, cv2.LINE_AA)


def write_pictures(folder: Path, samples: Iterable[Sample]) -> None:
    """Each picture, marked as synthetic, and their true figures in answers.csv, which is also a spacing table."""
    from calipers.images.dicom_writing import write_ultrasound

    folder.mkdir(parents=True, exist_ok=True)
    answers = []
    for name, picture, spacing_mm, truth in samples:
        mark_as_synthetic(picture)
        if name.endswith(".dcm"):
            write_ultrasound(folder / name, picture, spacing_mm)
        else:
            write_bytes(folder / name, cv2.imencode(Path(name).suffix, picture)[1].tobytes())
        answers.append({"file": name, "pixel_size_mm": spacing_mm, **truth})
    write_table(folder / "answers.csv", answers)
