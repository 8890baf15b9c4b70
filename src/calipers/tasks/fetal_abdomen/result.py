"""A fetal abdomen's measurements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.core import codes
from calipers.core.annotation import on_frame
from calipers.core.measurement import MM, PIXELS, measurement
from calipers.ellipses.result import EllipseResult


@dataclass(frozen=True, kw_only=True, eq=False)
class AbdomenResult(EllipseResult):
    """Whatever is unknown is None.

    Attributes:
        ac_mm: The true perimeter of the ellipse on the outer edge of the skin.
        abdomen_probability: The plane classifier's belief that the picture shows an abdomen.
        uncertainty: The edge's expected error, as a share of the abdomen's radius.
    """

    ac_mm: float | None = measurement(MM, codes.AC, range=(30, 460))
    # Pixels never go under the code of AC, which a reader may take for millimetres whatever the unit says.
    ac_px: float | None = measurement(PIXELS, codes.PERIMETER)
    center_x_px: float | None = measurement(PIXELS)
    center_y_px: float | None = measurement(PIXELS)
    semi_major_px: float | None = measurement(PIXELS)
    semi_minor_px: float | None = measurement(PIXELS)
    angle_rad: float | None = measurement()
    frame: int | None = measurement()
    abdomen_probability: float | None = measurement()
    uncertainty: float | None = measurement()

    def details(self) -> dict[str, Any]:
        return {"spacing_mm": self.spacing_mm, "axis_ends_px": np.round(self.axis_ends_px(), 2).tolist()}

    def taken_at(self, name: str) -> np.ndarray | None:
        assert self.ellipse is not None
        return on_frame(self.ellipse.points(64), self.frame) if name in ("ac_mm", "ac_px") else None

    def headline(self) -> str:
        return f"AC {self.ac_px:.1f} px" if self.ac_mm is None else f"AC {self.ac_mm:.1f} mm"
