"""Real necks as surroundings: simulated carotids are put into scans whose own show no wall."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from calipers.errors import CalipersError, errors_about
from calipers.images import read_image
from calipers.phantoms.neck_anatomy import SIDES, Neck, Tissue, draw_grey_blood
from calipers.phantoms.neck_arteries import draw_carotid, draw_course
from calipers.phantoms.neck_shapes import Grid, Tube
from calipers.phantoms.neck_variants import as_bright_blood, draw_rims, draw_twigs, vary_carotid
from calipers.phantoms.random_draws import RandomDraws
from calipers.tables.reading import Row, read_table
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.transforms.cross_sections import AxialVolume

_LIGHT_MM = 7.0  # The coil's fall-off and a saturation band vary over more than this, and vessels over less.
_LIGHT_PIXEL_MM = 2.0
_KNOWN_BEYOND_MM = 6.0  # A carotid is still near its last given centre this far beyond it.


@dataclass(frozen=True, eq=False)
class RealNeck:
    """One scan, scaled so that its soft tissue is about 1.

    Attributes:
        light: The local level of soft tissue, on pixels of `_LIGHT_PIXEL_MM`.
        centres: For each side, the heights and places of its own carotid. Without them it is used as it is.
    """

    volume: AxialVolume
    light: np.ndarray
    centres: dict[str, tuple[np.ndarray, np.ndarray]]

    def course(self, side: str, heights_mm: np.ndarray) -> np.ndarray:
        return np.interp(heights_mm, *self.centres[side])


@dataclass(frozen=True)
class _Placing:
    """How a real neck lies in a simulated one's coordinates, and its grey curve there."""

    origin: complex
    turn: complex
    height_mm: float
    tissue: float
    curve: tuple[np.ndarray, np.ndarray]


def read_real_necks(folder: Path) -> list[RealNeck]:
    """The scans that the folder's scans.csv marks `train`, with their carotids' centres from centres.csv."""
    scans = read_table(folder / "scans.csv", {"image": ["file"], "use": ["split"]})
    centres = read_table(folder / "centres.csv", {"file": ["image"], "side": [], "i": [], "j": [], "k": []})
    necks = []
    for name in (row["image"] for row in scans if row["use"].lower() == "train"):
        with errors_about(name):
            necks.append(_read_neck(folder / name, [row for row in centres if row["file"] == name]))
    if not any(neck.centres for neck in necks):
        raise CalipersError(f"{folder} has no scan that is marked train and has a centre on both sides")
    return necks


def _read_neck(path: Path, rows: list[Row]) -> RealNeck:
    if unknown := [row["side"] for row in rows if row["side"].lower() not in SIDES]:
        raise CalipersError(f"in centres.csv, side must be left or right, not {unknown[0]!r}")
    frame = AxialFrame.of(read_image(path))
    voxels = frame.volume.voxels.astype(np.float32, order="C")
    voxels /= np.median(voxels[voxels > voxels.mean()])
    centres = {}
    for side in SIDES:
        if own := [[row.number(axis) for axis in "ijk"] for row in rows if row["side"].lower() == side]:
            slices, places = frame.from_voxels(own)
            centres[side] = np.sort(slices) * frame.spacing_mm[0], places[slices.argsort()]
    scale_y, scale_x = (size / _LIGHT_PIXEL_MM for size in frame.spacing_mm[1:])
    coarse = (cv2.resize(plane, None, fx=scale_x, fy=scale_y, interpolation=cv2.INTER_AREA) for plane in voxels)
    light = np.stack([cv2.GaussianBlur(plane, (0, 0), _LIGHT_MM / _LIGHT_PIXEL_MM) for plane in coarse])
    return RealNeck(AxialVolume(voxels, frame.spacing_mm), np.maximum(light, 0.3), centres if len(centres) == 2 else {})


def draw_into(random: RandomDraws, real: RealNeck, z_range: tuple[float, float], sides: tuple[str, ...]) -> Neck:
    """A real neck with a simulated carotid in place of its own on each of `sides`.

    The other sides are covered, or given bright blood, in the same way, so that the pasting itself tells nothing.
    """
    z = np.arange(z_range[0] - 1, z_range[1] + 1.5, 0.5)
    placing = _draw_placing(random, real, z.mean())
    neck = Neck({}, [], [], [], 0.0, draw_grey_blood(random), False, True, partial(_picture, real, placing))
    radius, wall, forks = random.between(2, 4), random.scale(0.6, 1.8), random.of(0.6)
    tissues: list[Tissue] = []
    for side, outwards in SIDES.items() if real.centres else ():
        own = (real.course(side, z + placing.height_mm) - placing.origin) / placing.turn
        course = own + random.offset(2) + draw_course(random, z - z.mean(), 0.15)
        size = radius * random.between(0.85, 1.15)
        carotid = draw_carotid(random, z, course, size, wall, outwards=outwards, forks=forks, regular=False)
        carotid = vary_carotid(random, carotid)
        pasted = side in sides or random.of(0.35)
        if pasted or random.of(0.3):
            cover = Tube(z, own, np.full(len(z), random.between(3, 5)), squash=random.offset(0.2))
            tissues.append((cover, placing.tissue * random.between(0.5, 1.1)))
        if pasted and random.of(0.85 if placing.tissue > 0.75 else 0.35):
            tissues += draw_rims(random, carotid, placing.tissue * random.between(0.2, 0.75))
        if side in sides:
            neck.carotids[side] = carotid
            neck.small_arteries.extend(draw_twigs(random, carotid))
        elif pasted:
            tissues += as_bright_blood(random, carotid, placing.tissue * random.between(1, 2.2))
        neck.decoys.append(Tube(z, own, np.full(len(z), size)))
    return replace(neck, tissues=tissues)


def _draw_placing(random: RandomDraws, real: RealNeck, z: float) -> _Placing:
    height, origin = random.between(0, real.volume.extent_mm[0]), real.volume.middle - 15j
    if real.centres:
        known = real.centres["left"][0]
        if random.of(0.6):
            height = random.between(max(known[0] - _KNOWN_BEYOND_MM, 0), known[-1] + _KNOWN_BEYOND_MM)
        origin = complex(np.mean([real.course(side, np.array(height)) for side in SIDES]))
    turn = random.scale(0.85, 1.15) * np.exp(1j * random.between(-0.2, 0.2))
    # Dark tissue, muscle, and blood or fluid each get a level of their own, as they do from sequence to sequence.
    levels = np.array([0, 0.45 * random.scale(0.5, 1.5), 1, 1 + 0.7 * random.scale(0.3, 4), 0])
    levels[-1] = levels[-2] * random.between(1.1, 2)
    tissue = random.between(0.3, 0.8) if random.of(0.45) else random.between(0.8, 1.3)
    return _Placing(origin, turn, height - z, tissue, (np.array([0, 0.45, 1, 1.7, 3.5]), levels))


def _picture(real: RealNeck, placing: _Placing, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The real scan on the grid, evenly lit, and the light that was taken out of it."""
    places = (placing.origin + placing.turn * (grid.x + 1j * grid.y[:, None])).astype(np.complex64)
    x, y = places.real.copy(), places.imag.copy()
    slice_mm, row_mm, column_mm = real.volume.spacing_mm
    nearest = np.rint((grid.z + placing.height_mm) / slice_mm).astype(int).clip(0, len(real.light) - 1)
    slices, repeats = np.unique(nearest, return_inverse=True)
    signal = np.stack([cv2.remap(real.volume.voxels[k], x / column_mm, y / row_mm, cv2.INTER_LINEAR) for k in slices])
    coarse = x / _LIGHT_PIXEL_MM - 0.5, y / _LIGHT_PIXEL_MM - 0.5
    light = np.stack([cv2.remap(real.light[k], *coarse, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for k in slices])
    signal = placing.tissue * np.interp(signal / light, *placing.curve).astype(np.float32)
    return signal[repeats], light[repeats]
