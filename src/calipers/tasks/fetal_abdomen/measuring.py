"""From an outline, whether the networks' or a person's, to a result."""

from typing import Any

import numpy as np

from calipers.ellipses.labels import ellipse_of_mask
from calipers.ellipses.result import placement
from calipers.images import Image
from calipers.tasks.fetal_abdomen.result import AbdomenResult
from calipers.transforms.ellipse import Ellipse

_MIN_AXIS_RATIO = 0.65
_MIN_DIAMETER_PX = 48


def measure_outline(image: Image, mask: np.ndarray) -> AbdomenResult:
    """The ellipse that training would take from the mask, on the frame with the most of it."""
    drawn = ellipse_of_mask(mask, "abdomen")
    if drawn is None:
        return AbdomenResult(status="declined", reason="no ellipse fits the mask")
    result = measure_ellipse(image, drawn.ellipse, drawn.frame)
    return result.doubted(*drawn.doubts, *doubts_about_shape(image, result))


def measure_ellipse(image: Image, ellipse: Ellipse, frame: int = 0, **beliefs: Any) -> AbdomenResult:
    """The circumference of an ellipse in the image's pixels, not yet checked. `beliefs` are the networks' fields."""
    calibration = image.calibration_at(ellipse.points(32))
    return AbdomenResult(
        calibration=calibration,
        ac_mm=ellipse.scaled(calibration.spacing_mm).perimeter if calibration.spacing_mm else None,
        ac_px=ellipse.perimeter,
        **placement(image, ellipse, frame),
        **beliefs,
    )


def doubts_about_shape(image: Image, result: AbdomenResult) -> list[str]:
    """What is wrong with the ellipse itself, whoever drew it."""
    assert result.ellipse is not None
    physical = result.ellipse.scaled(result.spacing_mm or image.pixel_shape)
    doubts = []
    if physical.semi_minor < _MIN_AXIS_RATIO * physical.semi_major:
        doubts.append("the outline is too elongated: the plane is oblique, or the abdomen is pressed flat")
    if 2 * result.ellipse.semi_minor < _MIN_DIAMETER_PX:
        doubts.append("the abdomen covers too few pixels")
    return doubts
