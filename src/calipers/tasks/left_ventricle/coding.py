"""The left ventricle in DICOM's terms."""

from __future__ import annotations

import numpy as np
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from calipers.tasks.annotation import on_frame
from calipers.tasks.coding import ML, MM, MM2, PERCENT, PIXELS, Anatomy, Coding, Figure, Finding
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.transforms.contour_clicks import evenly_spaced

_PER_MINUTE = Code("{H.B.}/min", "UCUM", "beats per minute")
_DISCS = codes.DCM.MethodOfDisksSinglePlane


def findings(result: VentricleResult) -> list[Finding]:
    """A clip has the first five figures, and a still the rest."""

    def contour(frame: int | None) -> np.ndarray | None:
        outline = result.outlines[frame or 0]
        return on_frame(evenly_spaced(outline.contour, 64), frame) if outline else None

    figures = [
        Figure(codes.LN.LeftVentricularEjectionFractionByUS, result.ef_percent, PERCENT, _DISCS),
        Figure(codes.LN.LeftVentricularEndDiastolicVolume, result.edv_ml, ML, _DISCS, drawn=contour(result.ed_frame)),
        Figure(codes.LN.LeftVentricularEndSystolicVolume, result.esv_ml, ML, _DISCS, drawn=contour(result.es_frame)),
        Figure(codes.SCT.StrokeVolume, result.stroke_volume_ml, ML, _DISCS),
        Figure(codes.LN.HeartRate, result.heart_rate_bpm, _PER_MINUTE),
        Figure(codes.SCT.Volume, result.volume_ml, ML, _DISCS),
    ]
    if result.area_mm2 is None:
        figures += [Figure(codes.SCT.Area, result.area_px, PIXELS, drawn=contour(0))]
        figures += [Figure(codes.SCT.Length, result.length_px, PIXELS)]
    else:
        figures += [Figure(codes.SCT.Area, result.area_mm2, MM2, drawn=contour(0))]
        figures += [Figure(codes.SCT.Length, result.length_mm, MM)]
    return [Finding("Left ventricle", codes.SCT.LeftVentricle, figures)]


CODING = Coding(
    procedure=codes.SCT.Echocardiography,
    anatomy={
        "cavity": Anatomy(codes.SCT.LeftVentricle, (90, 220, 90)),
        "myocardium": Anatomy(codes.SCT.LeftVentricleMyocardium, (255, 150, 70)),
        "atrium": Anatomy(codes.SCT.LeftAtrium, (90, 170, 255)),
    },
    findings=findings,
)
