"""What measuring a left ventricle gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from calipers.tasks.left_ventricle.beats import Beat
from calipers.tasks.left_ventricle.outlines import Outline
from calipers.tasks.left_ventricle.volumes import Cavity
from calipers.tasks.result import Result

COLUMNS = (
    *("ef_percent", "edv_ml", "esv_ml", "stroke_volume_ml", "planes"),
    *("beat_count", "heart_rate_bpm", "ed_frame", "es_frame"),
    *("area_mm2", "length_mm", "volume_ml", "area_px", "length_px", "confidence"),
)


@dataclass(frozen=True, kw_only=True, eq=False)
class VentricleResult(Result):
    """A still has area, length and volume. A clip or an exam has the ejection fraction and its volumes.

    Frames count from zero. Millimetres and millilitres are None without a calibration.

    Attributes:
        planes: 1 for single-plane discs, 2 for biplane.
        ed_frame: With `es_frame`, the beat whose ejection fraction is nearest to the whole clip's.
        confidence: From 0 to 1, the Dice that the network expects of its own cavity on the measured frames.
        beats: Every whole beat; volumes are in cubic millimetres, or cubic pixels without a calibration.
        outlines: One a frame, or None where no ventricle was found.
        cavities: The size of each outline.
        end_diastole: With `end_systole`, the mean cavity over the beats.
        frame_shape: The input's (rows, columns).
    """

    ef_percent: float | None = None
    edv_ml: float | None = None
    esv_ml: float | None = None
    stroke_volume_ml: float | None = None
    planes: int | None = None
    beat_count: int | None = None
    heart_rate_bpm: float | None = None
    ed_frame: int | None = None
    es_frame: int | None = None
    area_mm2: float | None = None
    length_mm: float | None = None
    volume_ml: float | None = None
    area_px: float | None = None
    length_px: float | None = None
    confidence: float | None = None
    beats: tuple[Beat, ...] = field(default=(), repr=False)
    outlines: tuple[Outline | None, ...] = field(default=(), repr=False)
    cavities: tuple[Cavity | None, ...] = field(default=(), repr=False)
    end_diastole: Cavity | None = field(default=None, repr=False)
    end_systole: Cavity | None = field(default=None, repr=False)
    frame_times_ms: np.ndarray | None = field(default=None, repr=False)
    frame_shape: tuple[int, ...] = field(default=(), repr=False)

    @cached_property
    def mask(self) -> np.ndarray | None:
        if not self.outlines:
            return None
        mask = np.zeros((len(self.outlines), *self.frame_shape), np.uint8)
        for outline, frame in zip(self.outlines, mask, strict=True):
            if outline:
                outline.paint(frame)
        return mask

    @property
    def calibrated(self) -> bool:
        return any(cavity and cavity.calibrated for cavity in self.cavities)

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


def headline(result: VentricleResult) -> str:
    if result.ef_percent is not None:
        volumes = f", EDV {result.edv_ml:.0f} mL, ESV {result.esv_ml:.0f} mL" if result.edv_ml is not None else ""
        beats = f", {result.beat_count} beat{'s' * (result.beat_count != 1)}" if result.beat_count else ""
        return f"EF {result.ef_percent:.0f}%{volumes}{beats}{', biplane' * (result.planes == 2)}"
    if result.volume_ml is not None:
        return (
            f"volume {result.volume_ml:.0f} mL, length {result.length_mm:.0f} mm (a still; EF needs a clip or --exams)"
        )
    if result.area_px is not None:
        return f"area {result.area_px:.0f} px, length {result.length_px:.0f} px (a still; EF needs a clip or --exams)"
    return "no EF"
