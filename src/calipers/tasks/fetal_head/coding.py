"""The fetal head in DICOM's terms."""

from __future__ import annotations

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from calipers.tasks.annotation import on_frame
from calipers.tasks.coding import MM, NO_UNITS, PERCENT, PIXELS, Anatomy, Coding, Figure, Finding, own_code
from calipers.tasks.fetal_head.result import HeadResult

_DAYS = Code("d", "UCUM", "day")
_DATING = own_code("IG21-GA-HC", "HC, INTERGROWTH-21st 2016")
_GROWTH_CHART = own_code("IG21-HC-GA", "HC by GA, INTERGROWTH-21st 2014")


def findings(result: HeadResult) -> list[Finding]:
    assert result.ellipse is not None
    outline = on_frame(result.ellipse.points(64), result.frame)
    ends = {name: on_frame(points, result.frame) for name, points in result.diameters_px().items()}
    # Pixels never go under the code of HC, which a reader may take for millimetres whatever the unit says.
    perimeter_px = result.hc_px if result.hc_mm is None else None
    figures = [
        Figure(codes.LN.HeadCircumference, result.hc_mm, MM, drawn=outline),
        Figure(codes.SCT.Perimeter, perimeter_px, PIXELS, drawn=outline),
        Figure(codes.LN.BiparietalDiameter, result.bpd_mm, MM, drawn=ends["BPD"]),
        Figure(codes.LN.OccipitalFrontalDiameter, result.ofd_mm, MM, drawn=ends["OFD"]),
        Figure(codes.LN.CephalicIndex, result.cephalic_index, PERCENT),
        Figure(codes.LN.GestationalAge, result.ga_days, _DAYS, _DATING),
        Figure(codes.LN.GestationalAge, result.ga_hadlock_days, _DAYS, codes.LN.HCHadlock1984),
        Figure(codes.DCM.GrowthPercentileRank, result.hc_centile, PERCENT, _GROWTH_CHART),
        Figure(codes.DCM.GrowthZScore, result.hc_z_score, NO_UNITS, _GROWTH_CHART),
    ]
    return [Finding("Fetal head", codes.SCT.Head, figures)]


CODING = Coding(
    procedure=codes.SCT.ObstetricUSScan,
    anatomy={"head": Anatomy(codes.SCT.Head, (90, 220, 90))},
    findings=findings,
)
