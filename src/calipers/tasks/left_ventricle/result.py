"""What measuring a left ventricle gives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from calipers.core.annotation import on_frame
from calipers.core.measurement import ML, MM, MM2, PER_MINUTE, PERCENT, PIXELS, Code, measurement
from calipers.core.result import Result
from calipers.core.task import Label
from calipers.tasks.left_ventricle.beats import Beat
from calipers.tasks.left_ventricle.volumes import Cavity
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.contour_clicks import evenly_spaced
from calipers.transforms.raster import Raster
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM

LEFT_VENTRICLE = Code("87878005", "SCT", "Left ventricle")
SEGMENTS = (
    Label("cavity", CAVITY, (90, 220, 90), LEFT_VENTRICLE),
    Label("myocardium", MYOCARDIUM, (255, 150, 70), Code("49848007", "SCT", "Left Ventricle Myocardium")),
    Label("atrium", ATRIUM, (90, 170, 255), Code("82471001", "SCT", "Left atrium")),
)
_EF = Code("18043-0", "LN", "Left Ventricular Ejection Fraction by US")
_EDV = Code("18026-5", "LN", "Left Ventricular End Diastolic Volume")
_ESV = Code("18148-7", "LN", "Left Ventricular End Systolic Volume")
_AREA = Code("42798000", "SCT", "Area")
_LENGTH = Code("410668003", "SCT", "Length")
_DISCS = Code("125208", "DCM", "Method of Disks, Single Plane")


@dataclass(frozen=True, kw_only=True, eq=False)
class VentricleResult(Result):
    """A still has area, length and volume. A clip has the ejection fraction and its volumes.

    Frames count from zero. Millimetres and millilitres are None without a calibration.

    Attributes:
        planes: 1, since a clip's discs are single-plane. An exam's may be biplane.
        ed_frame: With `es_frame`, the beat whose ejection fraction is nearest to the whole clip's.
        confidence: From 0 to 1, the Dice that the network expects of its own cavity on the measured frames.
        beats: Every whole beat; volumes are in cubic millimetres, or cubic pixels without a calibration.
        outlines: One a frame, or None where no ventricle was found.
        cavities: The size of each outline.
        end_diastole: With `end_systole`, the mean cavity over the beats.
        frame_shape: The input's (rows, columns).
        prediction: The inferer's, from which a click can bring back what the postprocessing dropped.
    """

    ef_percent: float | None = measurement(PERCENT, _EF, method=_DISCS, range=(5, 90))
    edv_ml: float | None = measurement(ML, _EDV, method=_DISCS, range=(5, 700))
    esv_ml: float | None = measurement(ML, _ESV, method=_DISCS)
    stroke_volume_ml: float | None = measurement(ML, Code("90096001", "SCT", "Stroke Volume"), method=_DISCS)
    planes: int | None = measurement()
    beat_count: int | None = measurement()
    heart_rate_bpm: float | None = measurement(PER_MINUTE, Code("8867-4", "LN", "Heart rate"), range=(20, 250))
    ed_frame: int | None = measurement()
    es_frame: int | None = measurement()
    area_mm2: float | None = measurement(MM2, _AREA)
    length_mm: float | None = measurement(MM, _LENGTH, range=(35, 130))
    volume_ml: float | None = measurement(ML, Code("118565006", "SCT", "Volume"), method=_DISCS)
    area_px: float | None = measurement(PIXELS, _AREA)
    length_px: float | None = measurement(PIXELS, _LENGTH)
    confidence: float | None = measurement()
    beats: tuple[Beat, ...] = field(default=(), repr=False)
    outlines: tuple[CavityOutline | None, ...] = field(default=(), repr=False)
    cavities: tuple[Cavity | None, ...] = field(default=(), repr=False)
    end_diastole: Cavity | None = field(default=None, repr=False)
    end_systole: Cavity | None = field(default=None, repr=False)
    frame_times_ms: np.ndarray | None = field(default=None, repr=False)
    frame_shape: tuple[int, ...] = field(default=(), repr=False)
    prediction: Raster | None = field(default=None, repr=False)

    def draw_mask(self) -> np.ndarray | None:
        if not self.outlines:
            return None
        mask = np.zeros((len(self.outlines), *self.frame_shape), np.uint8)
        for outline, frame in zip(self.outlines, mask, strict=True):
            if outline:
                outline.paint(frame)
        return mask

    @property
    def calibrated(self) -> bool:
        return self.spacing_mm is not None

    def readings(self) -> Iterator[tuple[str, float]]:
        """A clip has no column for its length, whose range holds at ED and ES all the same."""
        yield from super().readings()
        for cavity in (self.end_diastole, self.end_systole):
            if cavity and cavity.calibrated:
                yield "length_mm", cavity.length

    def taken_at(self, name: str) -> np.ndarray | None:
        frame = {"edv_ml": self.ed_frame, "esv_ml": self.es_frame, "area_mm2": 0, "area_px": 0}.get(name)
        outline = None if frame is None else self.outlines[frame]
        return on_frame(evenly_spaced(outline.contour, 64), frame) if outline else None

    def frame_rows(self) -> list[dict[str, Any]]:
        """The size of the cavity on each frame."""
        phases = {beat.ed_frame: "ED" for beat in self.beats} | {beat.es_frame: "ES" for beat in self.beats}
        return [
            {
                "frame": frame,
                "time_ms": None if self.frame_times_ms is None else float(self.frame_times_ms[frame]),
                "phase": phases.get(frame, ""),
                **(cavity.columns() if cavity else {}),
            }
            for frame, cavity in enumerate(self.cavities)
        ]

    def beat_rows(self) -> list[dict[str, Any]]:
        return [
            {
                "beat": number,
                "ed_frame": beat.ed_frame,
                "es_frame": beat.es_frame,
                "ef_percent": beat.ef_percent,
                "edv_ml": beat.ed_volume / 1000 if self.calibrated else None,
                "esv_ml": beat.es_volume / 1000 if self.calibrated else None,
            }
            for number, beat in enumerate(self.beats, start=1)
        ]

    def details(self) -> dict[str, Any]:
        frames = self.frame_rows()
        for row, outline in zip(frames, self.outlines, strict=True):
            if outline:
                apex, *roots = outline.keypoints.round(2).tolist()
                row |= {"apex_px": apex, "mitral_roots_px": roots, "contour_px": outline.contour.round(2).tolist()}
        return {"beats": self.beat_rows(), "frames": frames}

    def headline(self) -> str:
        still = "(a still; EF needs a clip or an exam)"
        if self.volume_ml is not None:
            return f"volume {self.volume_ml:.0f} mL, length {self.length_mm:.0f} mm {still}"
        if self.area_px is not None:
            return f"area {self.area_px:.0f} px, length {self.length_px:.0f} px {still}"
        if self.ef_percent is None:
            return "no EF"
        parts = [f"EF {self.ef_percent:.0f}%"]
        if self.edv_ml is not None:
            parts += [f"EDV {self.edv_ml:.0f} mL", f"ESV {self.esv_ml:.0f} mL"]
        if self.beat_count:
            parts.append("1 beat" if self.beat_count == 1 else f"{self.beat_count} beats")
        return ", ".join(parts)
