"""From an outline, whether the networks' or a person's, to a result."""

from typing import Any

import numpy as np

from calipers.ellipses.labels import ellipse_of_mask
from calipers.ellipses.result import placement
from calipers.images import Image
from calipers.tasks.fetal_head import growth
from calipers.tasks.fetal_head.result import HeadResult
from calipers.transforms.ellipse import Ellipse


def measure_outline(image: Image, mask: np.ndarray) -> HeadResult:
    """The ellipse that training would take from the mask, on the frame with the most of it."""
    drawn = ellipse_of_mask(mask, "head")
    if drawn is None:
        return HeadResult(status="declined", reason="no ellipse fits the mask")
    return measure_ellipse(image, drawn.ellipse, drawn.frame).doubted(*drawn.doubts)


def measure_ellipse(image: Image, ellipse: Ellipse, frame: int = 0, **beliefs: Any) -> HeadResult:
    """Every measurement of an ellipse in the image's pixels, not yet checked. `beliefs` are the networks' fields."""
    calibration = image.calibration_at(ellipse.points(32))
    physical = ellipse.scaled(calibration.spacing_mm or image.pixel_shape)
    in_mm: dict[str, Any] = {}
    if calibration.spacing_mm:
        hc_mm = physical.perimeter
        in_mm = {
            "hc_mm": hc_mm,
            "bpd_mm": 2 * physical.semi_minor,
            "ofd_mm": 2 * physical.semi_major,
            "ga_days": growth.intergrowth_age_days(hc_mm),
            "ga_hadlock_days": growth.hadlock_age_days(hc_mm),
        }
    return HeadResult(
        calibration=calibration,
        hc_px=ellipse.perimeter,
        cephalic_index=100 * physical.semi_minor / physical.semi_major,
        **placement(image, ellipse, frame),
        **in_mm,
        **beliefs,
    )
