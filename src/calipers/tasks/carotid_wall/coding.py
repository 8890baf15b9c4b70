"""The carotids in DICOM's terms."""

from __future__ import annotations

from pydicom.sr.codedict import codes

from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.tasks.coding import MM, MM2, MM3, NO_UNITS, PERCENT, Anatomy, Coding, Figure, Finding, own_code

_CAROTID = codes.SCT.CarotidArtery
_SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
_FIGURES = {
    "wall_volume_mm3": (codes.DCM.WallVolume, MM3, None),
    "mean_thickness_mm": (codes.DCM.WallThickness, MM, codes.SCT.Mean),
    "max_thickness_mm": (codes.DCM.WallThickness, MM, codes.SCT.Maximum),
    "mean_lumen_area_mm2": (codes.SCT.VesselLumenCrossSectionalArea, MM2, codes.SCT.Mean),
    "mean_wall_area_mm2": (own_code("WALL-AREA", "Vessel wall cross-sectional area"), MM2, codes.SCT.Mean),
    "mean_nwi": (own_code("NWI", "Normalized wall index"), NO_UNITS, codes.SCT.Mean),
    "stenosis_percent": (codes.SCT.LumenAreaStenosis, PERCENT, codes.SCT.Maximum),
    "length_mm": (codes.SCT.Length, MM, None),
}


def findings(result: CarotidResult) -> list[Finding]:
    def figures(side: str) -> list[Figure]:
        return [
            Figure(name, getattr(result, f"{side}_{column}"), unit, derivation=derivation)
            for column, (name, unit, derivation) in _FIGURES.items()
        ]

    return [Finding(f"{side.title()} carotid", _CAROTID, figures(side), _SIDES[side]) for side in result.carotids]


CODING = Coding(
    procedure=codes.LN.MRIUnspecifiedBodyRegion,
    anatomy={
        "lumen": Anatomy(codes.SCT.LumenOfBloodVessel, (255, 90, 90), region=_CAROTID),
        "wall": Anatomy(codes.SCT.Wall, (255, 220, 70), region=_CAROTID),
    },
    findings=findings,
)
