"""A fetal head's measurements."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from calipers.images import Image
from calipers.tasks.fetal_head import growth
from calipers.tasks.result import Result
from calipers.transforms.ellipse import Ellipse

COLUMNS = (
    *("hc_mm", "hc_px", "bpd_mm", "ofd_mm", "cephalic_index"),
    *("ga_days", "ga_hadlock_days", "hc_centile", "hc_z_score"),
    *("center_x_px", "center_y_px", "semi_major_px", "semi_minor_px", "angle_rad"),
    *("frame", "head_probability", "uncertainty"),
)


@dataclass(frozen=True, kw_only=True, eq=False)
class HeadResult(Result):
    """Whatever is unknown is None.

    Attributes:
        hc_mm: The true perimeter of the ellipse on the outer skull.
        bpd_mm: Its minor axis: the biparietal diameter, outer to outer.
        ofd_mm: Its major axis: the occipitofrontal diameter.
        cephalic_index: 100 x BPD / OFD.
        ga_days: Gestational age from HC by INTERGROWTH-21st; `ga_hadlock_days` is by Hadlock.
        hc_centile: With `hc_z_score`, HC against INTERGROWTH-21st at the age that the user gave.
        ellipse: In the input's pixels: x right, y down, zero at the centre of the first. The `_px` fields
            and `angle_rad` repeat it.
        spacing_mm: The (x, y) pixel size that was used.
        frame: Of a clip, the zero-based frame that was measured.
        head_probability: The checker's belief that the ellipse lies on a head.
        uncertainty: The edge's expected error, as a share of the head's radius.
        grid: The input's (frames, rows, columns).
    """

    hc_mm: float | None = None
    hc_px: float | None = None
    bpd_mm: float | None = None
    ofd_mm: float | None = None
    cephalic_index: float | None = None
    ga_days: float | None = None
    ga_hadlock_days: float | None = None
    hc_centile: float | None = None
    hc_z_score: float | None = None
    center_x_px: float | None = None
    center_y_px: float | None = None
    semi_major_px: float | None = None
    semi_minor_px: float | None = None
    angle_rad: float | None = None
    frame: int | None = None
    head_probability: float | None = None
    uncertainty: float | None = None
    ellipse: Ellipse | None = field(default=None, repr=False)
    spacing_mm: tuple[float, float] | None = None
    grid: tuple[int, ...] = field(default=(), repr=False)

    @cached_property
    def mask(self) -> np.ndarray | None:
        if self.ellipse is None:
            return None
        mask = np.zeros(self.grid, np.uint8)
        mask[self.frame or 0] = self.ellipse.mask(*self.grid[1:])
        return mask

    def diameters_px(self) -> dict[str, np.ndarray]:
        """The two (x, y) ends of "OFD" and of "BPD". They are the physical axes, so unequal pixels skew them."""
        if self.ellipse is None:
            return {}
        spacing = np.array(self.spacing_mm or (1.0, 1.0))
        axes = self.ellipse.scaled(spacing).axes / spacing
        return {
            name: self.ellipse.center + np.array([-axis, axis]) for name, axis in zip(("OFD", "BPD"), axes, strict=True)
        }

    def details(self) -> dict[str, Any]:
        ends = {f"{name.lower()}_ends_px": points.round(2).tolist() for name, points in self.diameters_px().items()}
        return {"spacing_mm": self.spacing_mm, **ends}


def measure_ellipse(image: Image, ellipse: Ellipse, frame: int = 0, age_days: float | None = None) -> HeadResult:
    """Every measurement of an ellipse given in the image's pixels, not yet judged."""
    calibration = image.calibration_at(ellipse.points(32))
    physical = ellipse.scaled(calibration.spacing_mm or 1.0)
    in_mm: dict[str, Any] = {}
    if calibration.spacing_mm:
        hc_mm = physical.perimeter
        z_score = growth.hc_z_score(hc_mm, age_days) if age_days is not None else None
        in_mm = {
            "hc_mm": hc_mm,
            "bpd_mm": 2 * physical.semi_minor,
            "ofd_mm": 2 * physical.semi_major,
            "ga_days": growth.intergrowth_age_days(hc_mm),
            "ga_hadlock_days": growth.hadlock_age_days(hc_mm),
            "hc_z_score": z_score,
            "hc_centile": None if z_score is None else growth.centile(z_score),
        }
    return HeadResult(
        status="ok",
        spacing_source=calibration.source,
        spacing_mm=calibration.spacing_mm,
        hc_px=ellipse.perimeter,
        cephalic_index=100 * physical.semi_minor / physical.semi_major,
        center_x_px=ellipse.center_x,
        center_y_px=ellipse.center_y,
        semi_major_px=ellipse.semi_major,
        semi_minor_px=ellipse.semi_minor,
        angle_rad=ellipse.angle_rad,
        frame=frame if len(image.pixels) > 1 else None,
        ellipse=ellipse,
        grid=image.pixels.shape,
        **in_mm,
    )


def headline(result: HeadResult) -> str:
    if result.hc_mm is None:
        return f"HC {result.hc_px:.1f} px"
    parts = [f"HC {result.hc_mm:.1f} mm", f"BPD {result.bpd_mm:.1f} mm", f"OFD {result.ofd_mm:.1f} mm"]
    if result.ga_days is not None:
        parts.append("GA {}w{}d".format(*divmod(round(result.ga_days), 7)))
    if result.hc_centile is not None:
        parts.append(f"centile {result.hc_centile:.1f}")
    return ", ".join(parts)
