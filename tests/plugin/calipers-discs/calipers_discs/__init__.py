"""A toy task in a package of its own: the area of a bright disc."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from calipers.core.measurement import MM2, PIXELS, Code, measurement, own_code
from calipers.core.result import Result
from calipers.core.task import Label, Option, Task

DISC = own_code("DISC", "Disc")


@dataclass(frozen=True, kw_only=True, eq=False)
class DiscResult(Result):
    area_px: float | None = measurement(PIXELS)
    area_mm2: float | None = measurement(MM2, Code("42798000", "SCT", "Area"), range=(1, 1000))
    volume_mm3: float | None = measurement()


def measure_outline(image, mask):
    area_px, spacing_mm = np.count_nonzero(mask), image.calibration.spacing_mm
    return DiscResult(area_px=area_px, area_mm2=spacing_mm and area_px * spacing_mm[0] * spacing_mm[1])


def with_thickness(result, thickness_mm):
    return replace(result, volume_mm3=result.area_mm2 and result.area_mm2 * thickness_mm)


TASK = Task(
    name="discs",
    modality="US",
    structure="disc",
    procedure=own_code("DISC-SCAN", "Disc scan"),
    site=DISC,
    segments=(Label("disc", 1, (255, 200, 0), DISC),),
    bundles=("discs",),
    bundle_folder=Path(__file__).with_name("bundles"),
    result=DiscResult,
    measure_outline=measure_outline,
    options=(Option("thickness_mm", "--thickness", "MM", "gives the volume", float, apply=with_thickness),),
)
