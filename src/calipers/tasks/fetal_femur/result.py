"""A fetal femur's measurements."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from calipers.core import codes
from calipers.core.annotation import on_frame
from calipers.core.measurement import DAYS, DEGREES, MM, NO_UNITS, PERCENT, PIXELS, measurement, own_code
from calipers.core.result import Result
from calipers.transforms.bone import bar_mask

_GROWTH_CHART = own_code("IG21-FL-GA", "FL by GA, INTERGROWTH-21st 2014")


@dataclass(frozen=True, kw_only=True, eq=False)
class FemurResult(Result):
    """Whatever is unknown is None.

    Attributes:
        fl_mm: The straight distance between the ends of the ossified shaft.
        fl_centile: With `fl_z_score`, FL against INTERGROWTH-21st at `age_days`, which the user gave.
        tilt_degrees: The shaft's angle to the picture's rows, from 0 to 90.
        ends_px: (2, 2), the left end first, in the input's pixels: x right, y down, zero at the centre of the first.
            The columns `end1_x_px` to `end2_y_px` repeat it.
        frame: Of a clip, the zero-based frame that was measured.
        femur_probability: The plane classifier's belief that the picture shows a femur.
        uncertainty: How unsure the ends' places are, as a share of the length.
        grid: The input's (frames, rows, columns).
    """

    fl_mm: float | None = measurement(MM, codes.FL, range=(3, 95))
    # Pixels never go under the code of FL, which a reader may take for millimetres whatever the unit says.
    fl_px: float | None = measurement(PIXELS, codes.LENGTH)
    fl_centile: float | None = measurement(PERCENT, codes.CENTILE, method=_GROWTH_CHART, inferred_from=("age_days",))
    fl_z_score: float | None = measurement(NO_UNITS, codes.Z_SCORE, method=_GROWTH_CHART, inferred_from=("age_days",))
    age_days: float | None = measurement(DAYS, codes.GESTATIONAL_AGE, method=codes.KNOWN_AGE, column=False)
    tilt_degrees: float | None = measurement(DEGREES)
    end1_x_px: float | None = measurement(PIXELS)
    end1_y_px: float | None = measurement(PIXELS)
    end2_x_px: float | None = measurement(PIXELS)
    end2_y_px: float | None = measurement(PIXELS)
    frame: int | None = measurement()
    femur_probability: float | None = measurement()
    uncertainty: float | None = measurement()
    ends_px: np.ndarray | None = field(default=None, repr=False)
    grid: tuple[int, ...] = field(default=(), repr=False)

    def draw_mask(self) -> np.ndarray | None:
        if self.ends_px is None:
            return None
        mask = np.zeros(self.grid, np.uint8)
        mask[self.frame or 0] = bar_mask(self.ends_px, *self.grid[1:])
        return mask

    def details(self) -> dict[str, Any]:
        ends = None if self.ends_px is None else self.ends_px.round(2).tolist()
        return {"spacing_mm": self.spacing_mm, "ends_px": ends}

    def taken_at(self, name: str) -> np.ndarray | None:
        assert self.ends_px is not None
        return on_frame(self.ends_px, self.frame) if name in ("fl_mm", "fl_px") else None

    def headline(self) -> str:
        if self.fl_mm is None:
            return f"FL {self.fl_px:.1f} px"
        return f"FL {self.fl_mm:.1f} mm" + ("" if self.fl_centile is None else f", centile {self.fl_centile:.1f}")
