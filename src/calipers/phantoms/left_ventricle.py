"""A synthetic beating heart in an apical view, whose volumes are known exactly.

The cavity is a prolate spheroid cut off by the mitral plane. Distances are in millimetres, with x to the
right and y down from the probe, which is at the middle of the top edge.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from calipers.tables.writing import write_table
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM


@dataclass(frozen=True)
class Heart:
    """The anatomy of one frame. ``cut`` is where the mitral plane lies: 0 at the equator, 1 at the far pole."""

    length_mm: float = 84.0
    radius_mm: float = 24.0
    cut: float = 0.55
    wall_mm: float = 9.0
    apex_mm: tuple[float, float] = (2.0, 24.0)
    tilt_rad: float = 0.05
    atrium_mm: tuple[float, float] | None = (19.0, 22.0)  # half width, half length
    valve_mm: float = 2.0
    four_chamber: bool = True

    @property
    def volume_ml(self) -> float:
        semi_axis = self.length_mm / (1 + self.cut)
        return float(np.pi * self.radius_mm**2 * semi_axis * (2 / 3 + self.cut - self.cut**3 / 3) / 1000)

    def ejected(self, fraction: float) -> Heart:
        """The same heart with ``fraction`` of its volume gone: shorter, narrower and thicker-walled."""
        left = 1 - fraction
        return replace(
            self,
            length_mm=self.length_mm * left**0.2,
            radius_mm=self.radius_mm * left**0.4,
            wall_mm=self.wall_mm * left**-0.3,
            atrium_mm=self.atrium_mm and (self.atrium_mm[0] * left**-0.1, self.atrium_mm[1] * left**-0.3),
        )


@dataclass(frozen=True)
class Scanner:
    """The field of view and the look of the picture. Brightnesses run from 0 to 1."""

    shape: tuple[int, int] = (320, 384)  # rows, columns
    spacing_mm: float = 0.55
    half_angle_rad: float = 0.7
    blood: float = 0.08
    tissue: float = 0.3
    muscle: float = 0.55
    valve: float = 0.7
    grain_mm: tuple[float, float] = (1.1, 0.5)  # across and along the beam
    speckle: float = 0.6
    blur_mm: float = 0.9

    def grid_mm(self) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = np.indices(self.shape, dtype=np.float32)
        return (columns - (self.shape[1] - 1) / 2) * self.spacing_mm, rows * self.spacing_mm


def draw_heart(heart: Heart, scanner: Scanner) -> tuple[np.ndarray, np.ndarray]:
    """The brightness before speckle, and the labels, both (rows, columns)."""
    x, y = scanner.grid_mm()
    x, y = x - heart.apex_mm[0], y - heart.apex_mm[1]
    sine, cosine = float(np.sin(heart.tilt_rad)), float(np.cos(heart.tilt_rad))
    across, along = x * cosine - y * sine, x * sine + y * cosine
    length, radius, wall = heart.length_mm, heart.radius_mm, heart.wall_mm
    semi_axis = length / (1 + heart.cut)
    above_valve = along <= length
    brightness = np.full(scanner.shape, scanner.tissue, np.float32)
    labels = np.zeros(scanner.shape, np.uint8)

    def chamber(centre: tuple[float, float], half: tuple[float, float], wall_mm: float, side: np.ndarray) -> np.ndarray:
        """Paint an elliptical chamber; return 2 in its blood and 1 in its wall."""
        outer, inner = (
            side & (((across - centre[0]) / (half[0] + grow)) ** 2 + ((along - centre[1]) / (half[1] + grow)) ** 2 <= 1)
            for grow in (wall_mm, 0.0)
        )
        brightness[outer], brightness[inner] = scanner.muscle, scanner.blood
        return outer.astype(np.uint8) + inner

    if heart.four_chamber:
        chamber((-1.35 * radius - wall, 0.75 * length), (0.8 * radius, 0.5 * length), wall / 2, above_valve)
        chamber((-1.55 * radius - wall, length + 16), (0.7 * radius, 21), wall / 3, along > length + heart.valve_mm)
    if heart.atrium_mm:
        atrium = chamber((0, length + 0.7 * heart.atrium_mm[1]), heart.atrium_mm, wall / 2.5, ~above_valve)
        labels[atrium == 2] = ATRIUM
    ventricle = chamber((0, semi_axis), (radius, semi_axis), wall, above_valve)
    labels[ventricle == 1], labels[ventricle == 2] = MYOCARDIUM, CAVITY
    past_annulus = np.where(above_valve, np.inf, np.abs(across) - radius * np.sqrt(1 - heart.cut**2))
    brightness[(past_annulus < wall) & (along < length + heart.valve_mm)] = scanner.valve
    labels[(past_annulus < 0) & (along < length + 2)] = ATRIUM  # The atrium starts across the whole valve.
    return brightness, labels


def scan(brightness: np.ndarray, scanner: Scanner, scatterers: np.ndarray) -> np.ndarray:
    """An 8-bit sector image of ``brightness``. ``scatterers`` is (rows, columns, 2) unit Gaussian noise."""
    across, along = (max(grain / scanner.spacing_mm, 0.1) for grain in scanner.grain_mm)
    echo = cv2.GaussianBlur(scatterers.astype(np.float32), (0, 0), across, sigmaY=along)
    envelope = np.hypot(echo[..., 0], echo[..., 1]) ** scanner.speckle
    blurred = cv2.GaussianBlur(brightness, (0, 0), scanner.blur_mm / scanner.spacing_mm)
    x, y = scanner.grid_mm()
    in_view = np.abs(np.arctan2(x, y)) <= scanner.half_angle_rad
    if scanner.half_angle_rad < np.pi / 2:
        in_view &= np.hypot(x, y) <= y.max()
    return np.clip(255 * blurred * envelope / envelope.mean() * in_view, 0, 255).astype(np.uint8)


def contraction(phase: np.ndarray) -> np.ndarray:
    """From 0 at end-diastole (whole ``phase``) to 1 at end-systole, 40% of the way through each beat."""
    phase = phase % 1
    return (1 - np.cos(np.pi * np.where(phase < 0.4, phase / 0.4, (1 - phase) / 0.6))) / 2


def beating_clip(
    phases: np.ndarray, ef_percent: float, heart: Heart = Heart(), scanner: Scanner = Scanner(), seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Frames and labels, both (frames, rows, columns), of ``heart`` at ``phases`` (in beats) of its cycle."""
    random = np.random.default_rng(seed)
    lasting = random.standard_normal((*scanner.shape, 2), dtype=np.float32)
    frames, labels = np.empty((2, len(phases), *scanner.shape), np.uint8)
    for index, squeeze in enumerate(contraction(phases)):
        brightness, labels[index] = draw_heart(heart.ejected(float(squeeze) * ef_percent / 100), scanner)
        frames[index] = scan(brightness, scanner, lasting + 0.5 * random.standard_normal(lasting.shape, np.float32))
    return frames, labels


def on_screen(frames: np.ndarray, phases: np.ndarray, margin_px: tuple[int, int] = (48, 32)) -> np.ndarray:
    """The clip as a scanner shows it: margins of (x, y) pixels, text, a depth scale and a sweeping ECG."""
    left, top = margin_px
    screens = np.pad(frames, ((0, 0), (top, top), (left, left)))
    rows, columns = screens.shape[1:]
    sweep = np.linspace(phases[0], phases[-1] + 1e-9, columns - 40)
    to_r_wave = (sweep + 0.5) % 1 - 0.5
    ecg = 20 * np.exp(-((to_r_wave / 0.015) ** 2)) + 6 * np.exp(-(((to_r_wave - 0.33) / 0.06) ** 2))
    trace = np.column_stack([20 + np.arange(len(sweep)), rows - 8 - ecg]).astype(np.int32)
    for screen, phase in zip(screens, phases, strict=True):
        for line, words in enumerate(["SYNTHETIC", "Adult echo", "2.5 MHz", "MI 1.1"], start=1):
            cv2.putText(screen, words, (8, 18 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (220,), 1, cv2.LINE_AA)
        screen[top : rows - top : 18, columns - 16 : columns - 9] = 220
        cv2.polylines(screen, [trace[sweep <= max(phase, sweep[1])]], False, (180,), 1, cv2.LINE_AA)
    return screens


def write_samples(folder: Path) -> None:
    """One heart in two views, with their true figures in answers.csv and the table that pairs them."""
    from calipers.images.dicom_writing import write_ultrasound

    folder.mkdir(parents=True, exist_ok=True)
    scanner, ef_percent, frames_a_beat = Scanner(shape=(240, 288), spacing_mm=0.7), 60.0, 25
    hearts = {"4CH": Heart(), "2CH": Heart(radius_mm=22.0, tilt_rad=-0.04, apex_mm=(1.0, 24.0), four_chamber=False)}
    names = {view: f"synthetic_heart_{view.lower()}.dcm" for view in hearts}
    volumes_ml = {names[view]: heart.volume_ml for view, heart in hearts.items()}
    # The two views are the principal sections of one ellipsoid.
    volumes_ml["synthetic_heart"] = float(np.sqrt(np.prod(list(volumes_ml.values()))))
    for seed, (view, heart) in enumerate(hearts.items()):
        phases = np.arange(-3, 2 * frames_a_beat - 8) / frames_a_beat
        screens = on_screen(beating_clip(phases, ef_percent, heart, scanner, seed)[0], phases)
        write_ultrasound(folder / names[view], screens, scanner.spacing_mm, frame_time_ms=100 / 3, jpeg_quality=55)
    write_table(
        folder / "exams.csv", [{"exam": "synthetic_heart", "file": names[view], "view": view} for view in hearts]
    )
    answers = [
        {"file": name, "ef_percent": ef_percent, "edv_ml": edv_ml, "esv_ml": edv_ml * (1 - ef_percent / 100)}
        for name, edv_ml in volumes_ml.items()
    ]
    write_table(folder / "answers.csv", answers)
