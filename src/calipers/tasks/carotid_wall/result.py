"""What measuring a neck gives."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from calipers.outputs.table import write_table
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.measurements import BranchMeasurements, Carotid
from calipers.tasks.result import Result
from calipers.transforms.vessel_sections import Section

SIDES = ("left", "right")
FIGURES = (
    "wall_volume_mm3",
    "max_thickness_mm",
    "mean_nwi",
    "mean_thickness_mm",
    "mean_lumen_area_mm2",
    "mean_wall_area_mm2",
    "stenosis_percent",
    "length_mm",
)
COLUMNS = tuple(f"{side}_{figure}" for side in SIDES for figure in FIGURES)


@dataclass(frozen=True, kw_only=True, eq=False)
class CarotidResult(Result):
    """Both carotids. A figure is None for an artery that was not found, and for millimetres without a calibration.

    Attributes:
        carotids: Contours and measurements slice by slice, by the patient's side.
        frame: Maps the contours' slices and places to the input's voxels.
    """

    frame: AxialFrame = field(repr=False)
    carotids: dict[str, Carotid] = field(default_factory=dict, repr=False)
    left_wall_volume_mm3: float | None = None
    left_max_thickness_mm: float | None = None
    left_mean_nwi: float | None = None
    left_mean_thickness_mm: float | None = None
    left_mean_lumen_area_mm2: float | None = None
    left_mean_wall_area_mm2: float | None = None
    left_stenosis_percent: float | None = None
    left_length_mm: float | None = None
    right_wall_volume_mm3: float | None = None
    right_max_thickness_mm: float | None = None
    right_mean_nwi: float | None = None
    right_mean_thickness_mm: float | None = None
    right_mean_lumen_area_mm2: float | None = None
    right_mean_wall_area_mm2: float | None = None
    right_stenosis_percent: float | None = None
    right_length_mm: float | None = None

    @classmethod
    def of(cls, frame: AxialFrame, carotids: dict[str, Carotid], concerns: list[str]) -> CarotidResult:
        """Declined if there is no artery, and for review if there is any concern."""
        figures = {
            f"{side}_{figure}": getattr(carotid, figure) for side, carotid in carotids.items() for figure in FIGURES
        }
        return cls(
            status="declined" if not carotids else "review" if concerns else "ok",
            reason="; ".join(concerns),
            spacing_source=frame.image.calibration.source,
            frame=frame,
            carotids=carotids,
            **_known(figures, frame),
        )

    @property
    def sections(self) -> list[Section]:
        return [section for carotid in self.carotids.values() for section in carotid.sections]

    @cached_property
    def mask(self) -> np.ndarray | None:
        return self.frame.paint(self.sections) if self.carotids else None

    def slice_rows(self) -> list[dict[str, Any]]:
        """One row for each vessel in each axial slice."""
        return [
            {"side": side, "branch": measured.branch.name, **row}
            for side, carotid in self.carotids.items()
            for measured in carotid.branches
            for row in self._branch_rows(measured)
        ]

    def _branch_rows(self, measured: BranchMeasurements) -> list[dict[str, Any]]:
        sections = measured.branch.sections
        slices, centres = [section.slice for section in sections], [section.centre for section in sections]
        voxels = self.frame.to_voxels(slices, centres)
        columns = {
            "slice": voxels[:, 2 - self.frame.axes[0]].astype(int),
            "lumen_area_mm2": measured.lumen_area_mm2,
            "wall_area_mm2": measured.wall_area_mm2,
            "mean_thickness_mm": measured.thickness_mm.mean(axis=1),
            "max_thickness_mm": measured.thickness_mm.max(axis=1),
            "nwi": measured.nwi,
            "stenosis_percent": measured.stenosis_percent,
            "tilt_deg": measured.tilt_deg,
            "interpolated": np.array([int(section.interpolated) for section in sections]),
            **{f"center_{axis}": values for axis, values in zip("ijk", voxels.T, strict=True)},
            "superior_mm": self.frame.to_ras(slices, centres)[:, 2],
        }
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        return [_known(dict(zip(columns, row, strict=True)), self.frame) for row in rows]

    def details(self) -> dict[str, Any]:
        return {"slices": self.slice_rows()}


def _known(figures: dict[str, Any], frame: AxialFrame) -> dict[str, Any]:
    return {name: value if frame.calibrated or "_mm" not in name else None for name, value in figures.items()}


def headline(result: CarotidResult) -> str:
    parts = []
    for side, carotid in result.carotids.items():
        thickness = f"wall {carotid.mean_thickness_mm:.2f} mm (at most {carotid.max_thickness_mm:.1f}), "
        parts.append(f"{side} {thickness if result.frame.calibrated else ''}NWI {carotid.mean_nwi:.2f}")
    return "; ".join(parts)


def write_slice_table(result: CarotidResult, stem: Path) -> list[Path]:
    return [write_table(Path(f"{stem}_slices.csv"), result.slice_rows())]
