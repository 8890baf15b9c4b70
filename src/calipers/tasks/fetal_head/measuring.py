"""From an outline, whether the networks' or a person's, to a result."""

from typing import Any

import numpy as np

from calipers.ellipses.labels import ellipse_of_mask
from calipers.ellipses.result import placement
from calipers.fetal import estimates
from calipers.images import Image
from calipers.tasks.fetal_head.result import HeadResult
from calipers.transforms.ellipse import Ellipse

TOO_ELONGATED = "the outline is too elongated for a head"
_MIN_CEPHALIC_INDEX = 55


def measure_outline(image: Image, mask: np.ndarray) -> HeadResult:
    """The ellipse that training would take from the mask, on the frame with the most of it."""
    drawn = ellipse_of_mask(mask, "head")
    if drawn is None:
        return HeadResult(status="declined", reason="no ellipse fits the mask")
    result = measure_ellipse(image, drawn.ellipse, drawn.frame)
    is_elongated = (result.cephalic_index or 0) < _MIN_CEPHALIC_INDEX
    return result.doubted(*drawn.doubts, TOO_ELONGATED if is_elongated else "")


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
            "ga_days": estimates.intergrowth_age_days(hc_mm),
            "ga_hadlock_days": estimates.hadlock_age_days(hc_mm),
        }
    return HeadResult(
        calibration=calibration,
        hc_px=ellipse.perimeter,
        cephalic_index=100 * physical.semi_minor / physical.semi_major,
        **placement(image, ellipse, frame),
        **in_mm,
        **beliefs,
    )
