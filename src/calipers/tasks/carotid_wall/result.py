"""What measuring a neck gives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, make_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from calipers.core.codes import LENGTH, MAXIMUM, MEAN
from calipers.core.measurement import MM, MM2, MM3, NO_UNITS, PERCENT, Code, measurement, own_code
from calipers.core.result import Result
from calipers.core.task import Label
from calipers.images import Image
from calipers.tables.writing import write_table
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.morphometry import BranchMeasurements, Carotid
from calipers.transforms.vessel_sections import LUMEN, WALL, Section

CAROTID = Code("69105007", "SCT", "Carotid Artery")
SEGMENTS = (
    Label("lumen", LUMEN, (255, 90, 90), Code("91747007", "SCT", "Lumen of blood vessel"), CAROTID),
    Label("wall", WALL, (255, 220, 70), own_code("ARTERY-WALL", "Wall of artery"), CAROTID),
)
SIDES = {"left": Code("7771000", "SCT", "Left"), "right": Code("24028007", "SCT", "Right")}
_THICKNESS = Code("122445", "DCM", "Wall Thickness")
_LUMEN_AREA = Code("397415007", "SCT", "Vessel lumen cross-sectional area")
_WALL_AREA = own_code("WALL-AREA", "Vessel wall cross-sectional area")
_STENOSIS = Code("408714007", "SCT", "Lumen Area Stenosis")
_DIAMETER_STENOSIS = Code("408715008", "SCT", "Lumen Diameter Stenosis")
_NASCET = Code("122655", "DCM", "NASCET")
# Each is a property of `Carotid`, and a column for each side.
_FIGURES = {
    "wall_volume_mm3": partial(measurement, MM3, Code("122446", "DCM", "Wall Volume")),
    "max_thickness_mm": partial(measurement, MM, _THICKNESS, derivation=MAXIMUM, range=(0.1, 15)),
    "mean_nwi": partial(measurement, NO_UNITS, own_code("NWI", "Normalized wall index"), derivation=MEAN),
    "mean_thickness_mm": partial(measurement, MM, _THICKNESS, derivation=MEAN),
    "mean_lumen_area_mm2": partial(measurement, MM2, _LUMEN_AREA, derivation=MEAN, range=(0.5, 200)),
    "mean_wall_area_mm2": partial(measurement, MM2, _WALL_AREA, derivation=MEAN),
    "stenosis_percent": partial(measurement, PERCENT, _STENOSIS, derivation=MAXIMUM),
    "length_mm": partial(measurement, MM, LENGTH),
}
# These follow both sides' other columns.
_FINDINGS = {
    "nascet_percent": partial(measurement, PERCENT, _DIAMETER_STENOSIS, method=_NASCET),
    "finding": partial(measurement, NO_UNITS),
    "wall_seen_percent": partial(measurement, PERCENT),
}
_FIELDS = [
    (f"{side}_{name}", "float | str | None", declare(side=code))
    for columns in (_FIGURES, _FINDINGS)
    for side, code in SIDES.items()
    for name, declare in columns.items()
]
_BothSides: Any = make_dataclass("_BothSides", _FIELDS, bases=(Result,), frozen=True, kw_only=True, eq=False)
# The columns of the slices' table that are known only with a calibration.
_SLICE_SIZES = ("lumen_area_mm2", "wall_area_mm2", "mean_thickness_mm", "max_thickness_mm", "superior_mm")


@dataclass(frozen=True, kw_only=True, eq=False)
class CarotidResult(_BothSides):
    """Both carotids. A figure is None for an artery that was not found, and for millimetres without a calibration.

    Attributes:
        carotids: Contours and measurements slice by slice, by the patient's side.
        frame: Maps the contours' slices and places to the input's voxels.
    """

    frame: AxialFrame = field(default=None, repr=False)  # type: ignore[assignment]  # absent if declined
    carotids: dict[str, Carotid] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, frame: AxialFrame, carotids: dict[str, Carotid], doubts: list[str]) -> CarotidResult:
        """Declined if there is no artery, and for review if there is any doubt."""
        calibration = frame.image.calibration
        if not carotids:
            return cls(status="declined", reason="; ".join(filter(None, doubts)), calibration=calibration, frame=frame)
        figures = {
            f"{side}_{name}": getattr(carotid, name)
            for side, carotid in carotids.items()
            for name in (*_FIGURES, *_FINDINGS)
            if frame.calibrated or not cls.measurements()[f"{side}_{name}"].unit.needs_calibration
        }
        return cls(calibration=calibration, frame=frame, carotids=carotids, **figures).doubted(*doubts)

    @property
    def sections(self) -> list[Section]:
        return [section for carotid in self.carotids.values() for section in carotid.sections]

    def draw_mask(self) -> np.ndarray | None:
        return self.frame.paint(self.sections) if self.carotids else None

    def slice_rows(self) -> list[dict[str, Any]]:
        """One row for each vessel in each axial slice."""
        return [
            {"side": side, "branch": measured.branch.name, **row}
            for side, carotid in self.carotids.items()
            for measured in carotid.branches
            for row in self._branch_rows(measured, carotid.stenosis.reference_mm2.get(measured.branch.name))
        ]

    def _branch_rows(self, measured: BranchMeasurements, reference_mm2: float | None) -> list[dict[str, Any]]:
        sections = measured.branch.sections
        slices, centres = [section.slice for section in sections], [section.centre for section in sections]
        voxels = self.frame.to_voxels(slices, centres)
        walled = np.where(measured.has_seen_wall, 1, np.nan)
        seen_mm = np.where(measured.seen, measured.thickness_mm, 0)
        columns = {
            "slice": voxels[:, 2 - self.frame.axes[0]].astype(int),
            "lumen_area_mm2": measured.lumen_area_mm2,
            "wall_area_mm2": walled * measured.wall_area_mm2,
            "mean_thickness_mm": walled * seen_mm.sum(axis=1) / np.maximum(measured.seen.sum(axis=1), 1),
            "max_thickness_mm": walled * seen_mm.max(axis=1),
            "nwi": walled * measured.nwi,
            "stenosis_percent": 100 * np.maximum(1 - measured.lumen_area_mm2 / (reference_mm2 or np.nan), 0),
            "tilt_deg": measured.tilt_deg,
            "interpolated": np.array([int(section.interpolated) for section in sections]),
            **{f"center_{axis}": values for axis, values in zip("ijk", voxels.T, strict=True)},
            "superior_mm": self.frame.to_ras(slices, centres)[:, 2],
            "wall_seen_percent": 100 * measured.seen.mean(axis=1),
        }
        rows = zip(*(np.ma.masked_invalid(values).tolist() for values in columns.values()), strict=True)
        unknown = {} if self.frame.calibrated else dict.fromkeys(_SLICE_SIZES)
        return [dict(zip(columns, row, strict=True)) | unknown for row in rows]

    def details(self) -> dict[str, Any]:
        return {"slices": self.slice_rows()}

    def headline(self) -> str:
        return "; ".join(f"{side} {', '.join(self._in_words(side))}" for side in self.carotids)

    def _in_words(self, side: str) -> Iterator[str]:
        carotid = self.carotids[side]
        if getattr(self, f"{side}_mean_thickness_mm") is not None:
            yield f"wall {carotid.mean_thickness_mm:.2f} mm (at most {carotid.max_thickness_mm:.1f})"
        yield "wall not seen" if carotid.mean_nwi is None else f"NWI {carotid.mean_nwi:.2f}"
        if carotid.finding:
            yield carotid.finding
        elif carotid.nascet_percent is not None:
            yield f"stenosis {carotid.nascet_percent:.0f}%"


def write_slice_table(image: Image, result: CarotidResult, stem: Path) -> list[Path]:
    return [write_table(Path(f"{stem}_slices.csv"), result.slice_rows())]
