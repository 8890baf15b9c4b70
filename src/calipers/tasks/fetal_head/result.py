"""A fetal head's measurements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.core import codes
from calipers.core.annotation import on_frame
from calipers.core.gestation import in_weeks
from calipers.core.measurement import DAYS, MM, NO_UNITS, PERCENT, PIXELS, Code, measurement, own_code
from calipers.ellipses.result import EllipseResult

_DATING = own_code("IG21-GA-HC", "HC, INTERGROWTH-21st 2016")
_GROWTH_CHART = own_code("IG21-HC-GA", "HC by GA, INTERGROWTH-21st 2014")


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadResult(EllipseResult):
    """Whatever is unknown is None.

    Attributes:
        hc_mm: The true perimeter of the ellipse on the outer skull.
        bpd_mm: Its minor axis: the biparietal diameter, outer to outer.
        ofd_mm: Its major axis: the occipitofrontal diameter.
        cephalic_index: 100 x BPD / OFD.
        ga_days: Gestational age from HC by INTERGROWTH-21st; `ga_hadlock_days` is by Hadlock.
        hc_centile: With `hc_z_score`, HC against INTERGROWTH-21st at `age_days`, which the user gave.
        head_probability: The checker's belief that the ellipse lies on a head.
        uncertainty: The edge's expected error, as a share of the head's radius.
    """

    hc_mm: float | None = measurement(MM, codes.HC, range=(35, 400))
    # Pixels never go under the code of HC, which a reader may take for millimetres whatever the unit says.
    hc_px: float | None = measurement(PIXELS, codes.PERIMETER)
    bpd_mm: float | None = measurement(MM, codes.BPD)
    ofd_mm: float | None = measurement(MM, codes.OFD)
    cephalic_index: float | None = measurement(PERCENT, Code("11823-2", "LN", "Cephalic Index"))
    ga_days: float | None = measurement(DAYS, codes.GESTATIONAL_AGE, method=_DATING)
    ga_hadlock_days: float | None = measurement(
        DAYS, codes.GESTATIONAL_AGE, method=Code("11932-1", "LN", "HC, Hadlock 1984")
    )
    hc_centile: float | None = measurement(PERCENT, codes.CENTILE, method=_GROWTH_CHART, inferred_from=("age_days",))
    hc_z_score: float | None = measurement(NO_UNITS, codes.Z_SCORE, method=_GROWTH_CHART, inferred_from=("age_days",))
    age_days: float | None = measurement(DAYS, codes.GESTATIONAL_AGE, method=codes.KNOWN_AGE, column=False)
    center_x_px: float | None = measurement(PIXELS)
    center_y_px: float | None = measurement(PIXELS)
    semi_major_px: float | None = measurement(PIXELS)
    semi_minor_px: float | None = measurement(PIXELS)
    angle_rad: float | None = measurement()
    frame: int | None = measurement()
    head_probability: float | None = measurement()
    uncertainty: float | None = measurement()

    def diameters_px(self) -> dict[str, np.ndarray]:
        """The two (x, y) ends of "OFD" and of "BPD"."""
        return dict(zip(("OFD", "BPD"), self.axis_ends_px(), strict=False))

    def details(self) -> dict[str, Any]:
        ends = {f"{name.lower()}_ends_px": points.round(2).tolist() for name, points in self.diameters_px().items()}
        return {"spacing_mm": self.spacing_mm, **ends}

    def taken_at(self, name: str) -> np.ndarray | None:
        assert self.ellipse is not None
        ends = self.diameters_px()
        outline = self.ellipse.points(64)
        points = {"hc_mm": outline, "hc_px": outline, "bpd_mm": ends["BPD"], "ofd_mm": ends["OFD"]}
        return on_frame(points[name], self.frame) if name in points else None

    def headline(self) -> str:
        if self.hc_mm is None:
            return f"HC {self.hc_px:.1f} px"
        parts = [f"HC {self.hc_mm:.1f} mm", f"BPD {self.bpd_mm:.1f} mm", f"OFD {self.ofd_mm:.1f} mm"]
        if self.ga_days is not None:
            parts.append(f"GA {in_weeks(self.ga_days)}")
        if self.hc_centile is not None:
            parts.append(f"centile {self.hc_centile:.1f}")
        return ", ".join(parts)
