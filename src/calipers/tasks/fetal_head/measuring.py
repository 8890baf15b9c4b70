"""From an outline, whether the networks' or a person's, to a result."""

from typing import Any

import numpy as np

from calipers.images import Image
from calipers.tasks.fetal_head import growth
from calipers.tasks.fetal_head.result import HeadResult
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.head_region import fit_label

_MAX_MISFIT = 0.04
_MAX_STRAY_SHARE = 0.05


def measure_outline(image: Image, mask: np.ndarray) -> HeadResult:
    """The ellipse that training would take from the mask, on the frame with the most of it."""
    areas = np.count_nonzero(mask, axis=(1, 2))
    frame = int(areas.argmax())
    fit = fit_label(mask[frame])
    if fit is None:
        return HeadResult(status="declined", reason="no ellipse fits the mask")
    points = np.argwhere(mask[frame])[:, ::-1]
    stray_share = np.mean(fit.ellipse.relative_radii(points) > 1 + _MAX_MISFIT)
    doubts = []
    if fit.misfit > _MAX_MISFIT or stray_share > _MAX_STRAY_SHARE:
        doubts.append("an ellipse fits the mask badly")
    if mask[frame, [0, -1]].any() or mask[frame, :, [0, -1]].any():
        doubts.append("the head is cut off by the picture's edge")
    if np.count_nonzero(areas) > 1:
        doubts.append(f"several frames are labelled, and frame {frame} was measured")
    return measure_ellipse(image, fit.ellipse, frame).doubted(*doubts)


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
        center_x_px=ellipse.center_x,
        center_y_px=ellipse.center_y,
        semi_major_px=ellipse.semi_major,
        semi_minor_px=ellipse.semi_minor,
        angle_rad=ellipse.angle_rad,
        frame=frame if len(image.pixels) > 1 else None,
        ellipse=ellipse,
        grid=image.pixels.shape,
        **in_mm,
        **beliefs,
    )
