"""A fetal abdomen's measurements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.core import codes
from calipers.core.annotation import on_frame
from calipers.core.measurement import DAYS, MM, NO_UNITS, PERCENT, PIXELS, measurement, own_code
from calipers.ellipses.result import EllipseResult

_GROWTH_CHART = own_code("IG21-AC-GA", "AC by GA, INTERGROWTH-21st 2014")


@dataclass(frozen=True, kw_only=True, eq=False)
class AbdomenResult(EllipseResult):
    """Whatever is unknown is None.

    Attributes:
        ac_mm: The true perimeter of the ellipse on the outer edge of the skin.
        ac_centile: With `ac_z_score`, AC against INTERGROWTH-21st at `age_days`, which the user gave.
        abdomen_probability: The plane classifier's belief that the picture shows an abdomen.
        uncertainty: The edge's expected error, as a share of the abdomen's radius.
    """

    ac_mm: float | None = measurement(MM, codes.AC, range=(30, 460))
    # Pixels never go under the code of AC, which a reader may take for millimetres whatever the unit says.
    ac_px: float | None = measurement(PIXELS, codes.PERIMETER)
    ac_centile: float | None = measurement(PERCENT, codes.CENTILE, method=_GROWTH_CHART, inferred_from=("age_days",))
    ac_z_score: float | None = measurement(NO_UNITS, codes.Z_SCORE, method=_GROWTH_CHART, inferred_from=("age_days",))
    age_days: float | None = measurement(DAYS, codes.GESTATIONAL_AGE, method=codes.KNOWN_AGE, column=False)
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
        if self.ac_mm is None:
            return f"AC {self.ac_px:.1f} px"
        return f"AC {self.ac_mm:.1f} mm" + ("" if self.ac_centile is None else f", centile {self.ac_centile:.1f}")
