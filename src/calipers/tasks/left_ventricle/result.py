"""What measuring a left ventricle gives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from calipers.core import codes
from calipers.core.annotation import on_frame
from calipers.core.measurement import (
    GRAMS,
    ML,
    MM,
    MM2,
    PER_MINUTE,
    PERCENT,
    PIXELS,
    ByColumn,
    Code,
    measurement,
    own_code,
)
from calipers.core.result import Result
from calipers.core.task import Label
from calipers.tasks.left_ventricle.beats import Beat
from calipers.tasks.left_ventricle.chambers import Chambers
from calipers.tasks.left_ventricle.volumes import Cavity
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.contour_clicks import evenly_spaced
from calipers.transforms.raster import Raster
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM

Self = TypeVar("Self", bound="HeartFigures")

LEFT_VENTRICLE = Code("87878005", "SCT", "Left ventricle")
MYOCARDIUM_CODE = Code("49848007", "SCT", "Left Ventricle Myocardium")
LEFT_ATRIUM = Code("82471001", "SCT", "Left atrium")
SEGMENTS = (
    Label("cavity", CAVITY, (90, 220, 90), LEFT_VENTRICLE),
    Label("myocardium", MYOCARDIUM, (255, 150, 70), MYOCARDIUM_CODE),
    Label("atrium", ATRIUM, (90, 170, 255), LEFT_ATRIUM),
)
LENGTH_RANGE_MM = (35, 130)
DISCS = ByColumn("planes", {None: codes.SINGLE_PLANE_DISCS, 1: codes.SINGLE_PLANE_DISCS, 2: codes.BIPLANE_DISCS})
_VIEW = ByColumn("view", codes.APICAL_VIEWS)
_ES_OF_A_BEAT = ByColumn(
    "planes", dict.fromkeys((1, 2), codes.END_SYSTOLE)
)  # a still has no planes, and no known phase
_EF = Code("18043-0", "LN", "Left Ventricular Ejection Fraction by US")
_EF_LOW = own_code("EF-LOW", "Ejection fraction, lower 95% limit")
_EF_HIGH = own_code("EF-HIGH", "Ejection fraction, upper 95% limit")
_EDV = Code("18026-5", "LN", "Left Ventricular End Diastolic Volume")
_ESV = Code("18148-7", "LN", "Left Ventricular End Systolic Volume")
_STROKE = Code("90096001", "SCT", "Stroke Volume")
_STRAIN = Code("130670", "DCM", "Longitudinal Lagrangian Strain")
_MASS = Code("18087-7", "LN", "Left Ventricle Mass")
_VOLUME = Code("118565006", "SCT", "Volume")


@dataclass(frozen=True, kw_only=True, eq=False)
class HeartFigures(Result):
    """The columns that a file and an exam share.

    Attributes:
        planes: 1 for single-plane discs, 2 for biplane.
        view: "2CH" or "4CH"; None where it is not known, and for two planes.
        ef_low_percent: With `ef_high_percent`, where a second outline's EF would fall 95 times in 100.
        gls_percent: The endocardium's longitudinal strain, which is negative.
        la_volume_ml: At end-systole, or as a still shows it. None if the atrium is not all in the picture.
    """

    ef_percent: float | None = measurement(PERCENT, _EF, method=DISCS, view=_VIEW, range=(5, 90))
    edv_ml: float | None = measurement(ML, _EDV, method=DISCS, view=_VIEW, phase=codes.END_DIASTOLE, range=(5, 700))
    esv_ml: float | None = measurement(ML, _ESV, method=DISCS, view=_VIEW, phase=codes.END_SYSTOLE)
    stroke_volume_ml: float | None = measurement(ML, _STROKE, method=DISCS, view=_VIEW)
    planes: int | None = measurement()
    view: str | None = measurement()
    ef_low_percent: float | None = measurement(PERCENT, _EF_LOW, inferred_from=("ef_percent",))
    ef_high_percent: float | None = measurement(PERCENT, _EF_HIGH, inferred_from=("ef_percent",))
    gls_percent: float | None = measurement(PERCENT, _STRAIN, view=_VIEW, phase=codes.END_SYSTOLE, range=(-50, 10))
    la_volume_ml: float | None = measurement(
        ML, _VOLUME, method=DISCS, site=LEFT_ATRIUM, view=_VIEW, phase=_ES_OF_A_BEAT
    )
    lv_mass_g: float | None = measurement(GRAMS, _MASS, method=DISCS, site=MYOCARDIUM_CODE, view=_VIEW)

    def within_ranges(self: Self, ranges: Mapping[str, Sequence[float]] | None = None) -> Self:
        """An interval goes with its EF."""
        result = super().within_ranges(ranges)
        return result if result.ef_percent is not None else replace(result, ef_low_percent=None, ef_high_percent=None)

    def ejection_words(self) -> list[str]:
        words = [f"EF {self.ef_percent:.0f}% ({self.ef_low_percent:.0f} to {self.ef_high_percent:.0f})"]
        return words if self.edv_ml is None else [*words, f"EDV {self.edv_ml:.0f} mL", f"ESV {self.esv_ml:.0f} mL"]

    def further_words(self) -> list[str]:
        forms = {
            "strain {:.0f}%": self.gls_percent,
            "atrium {:.0f} mL": self.la_volume_ml,
            "mass {:.0f} g": self.lv_mass_g,
        }
        return [form.format(value) for form, value in forms.items() if value is not None]


@dataclass(frozen=True, kw_only=True, eq=False)
class VentricleResult(HeartFigures):
    """A still has area, length and volume. A clip has the ejection fraction and the figures that go with it.

    Frames count from zero. Millimetres, millilitres and grams are None without a calibration.

    Attributes:
        ed_frame: With `es_frame`, the beat whose ejection fraction is nearest to the whole clip's.
        confidence: From 0 to 1, the Dice that the network expects of its own cavity on the measured frames.
        beats: Every whole beat; volumes are in cubic millimetres, or cubic pixels without a calibration.
        beat_error: The standard error of their mean EF, in points.
        outlines: One a frame, or None where no ventricle was found.
        cavities: The size of each outline.
        phases: The mean chambers over the beats at "ED" and at "ES", or those of a "still".
        frame_shape: The input's (rows, columns).
        prediction: The inferer's, from which a click can bring back what the postprocessing dropped.
    """

    beat_count: int | None = measurement()
    heart_rate_bpm: float | None = measurement(PER_MINUTE, Code("8867-4", "LN", "Heart rate"), range=(20, 250))
    ed_frame: int | None = measurement()
    es_frame: int | None = measurement()
    area_mm2: float | None = measurement(MM2, codes.AREA, view=_VIEW)
    length_mm: float | None = measurement(MM, codes.LENGTH, view=_VIEW, range=LENGTH_RANGE_MM)
    volume_ml: float | None = measurement(ML, _VOLUME, method=DISCS, view=_VIEW)
    area_px: float | None = measurement(PIXELS, codes.AREA, view=_VIEW)
    length_px: float | None = measurement(PIXELS, codes.LENGTH, view=_VIEW)
    confidence: float | None = measurement()
    beat_error: float = field(default=0.0, repr=False)
    beats: tuple[Beat, ...] = field(default=(), repr=False)
    outlines: tuple[CavityOutline | None, ...] = field(default=(), repr=False)
    cavities: tuple[Cavity | None, ...] = field(default=(), repr=False)
    phases: Mapping[str, Chambers] = field(default_factory=dict, repr=False)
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

    def mask_frames(self) -> Iterable[np.ndarray] | None:
        return map(self._drawn, self.outlines) if self.outlines and self.measured_mask is None else self.mask

    def _drawn(self, outline: CavityOutline | None) -> np.ndarray:
        frame = np.zeros(self.frame_shape, np.uint8)
        if outline:
            outline.paint(frame)
        return frame

    @property
    def calibrated(self) -> bool:
        return self.spacing_mm is not None

    def readings(self) -> Iterator[tuple[str, float]]:
        """A clip has no column for its length, whose range holds at ED and ES all the same."""
        yield from super().readings()
        for chambers in self.phases.values() if self.calibrated else ():
            yield "length_mm", chambers.cavity.length

    def outlines_alone(self) -> VentricleResult:
        """Without the figures, which would be guesses."""
        left_out: dict[str, Any] = dict.fromkeys(self.measurements().keys() - {"view", "confidence"})
        return replace(self, beats=(), phases={}, **left_out)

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
        view, still = [self.view] if self.view else [], "(a still)"
        if self.volume_ml is not None:
            sizes = [f"volume {self.volume_ml:.0f} mL", f"length {self.length_mm:.0f} mm", *self.further_words()]
            return f"{', '.join([*sizes, *view])} {still}"
        if self.area_px is not None:
            return f"{', '.join([f'area {self.area_px:.0f} px', f'length {self.length_px:.0f} px', *view])} {still}"
        if self.ef_percent is None:
            return "no EF" if len(self.outlines) != 1 else "no figures"
        beats = "1 beat" if self.beat_count == 1 else f"{self.beat_count} beats"
        return ", ".join([*self.ejection_words(), beats, *view, *self.further_words()])
