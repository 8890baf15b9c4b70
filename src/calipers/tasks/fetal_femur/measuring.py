"""From two ends, whether the networks' or a person's, to a result."""

import math
from typing import Any

import numpy as np

from calipers.images import Image
from calipers.tasks.fetal_femur.result import FemurResult
from calipers.transforms.bone import Shaft, fit_shaft, left_first, length_of

_MAX_WIDTH = 0.35
_MAX_STRAY_SHARE = 0.05
_MIN_LENGTH_PX = 40
# Sound is faster in bone, and a shaft that points at the probe hides its far end, so it measures short.
_MAX_TILT_DEGREES = 50


def measure_outline(image: Image, mask: np.ndarray) -> FemurResult:
    """The ends that training would take from the mask, on the frame with the most of it."""
    areas = np.count_nonzero(mask, axis=(1, 2))
    frame = int(areas.argmax())
    shaft = fit_shaft(mask[frame] > 0)
    if shaft is None:
        return FemurResult(status="declined", reason="the mask is too small to have two ends")
    result = measure_ends(image, shaft.ends, frame)
    doubts = doubts_about_shape(result)
    if misshapen(shaft):
        doubts.append("the mask is not shaped like one long bone")
    if mask[frame, [0, -1]].any() or mask[frame, :, [0, -1]].any():
        doubts.append("the femur is cut off by the picture's edge")
    if np.count_nonzero(areas) > 1:
        doubts.append(f"several frames are labelled, and frame {frame} was measured")
    return result.doubted(*doubts)


def measure_ends(image: Image, ends: np.ndarray, frame: int = 0, **beliefs: Any) -> FemurResult:
    """The length between two (x, y) in the image's pixels, not yet checked. `beliefs` are the networks' fields."""
    ends = left_first(ends)
    calibration = image.calibration_at(np.linspace(ends[0], ends[1], 8))
    across, down = np.abs(ends[1] - ends[0]) * (calibration.spacing_mm or image.pixel_shape)
    return FemurResult(
        calibration=calibration,
        fl_mm=math.hypot(across, down) if calibration.spacing_mm else None,
        fl_px=length_of(ends),
        tilt_degrees=math.degrees(math.atan2(down, across)),
        **dict(zip(("end1_x_px", "end1_y_px", "end2_x_px", "end2_y_px"), ends.ravel().tolist(), strict=True)),
        frame=frame if len(image.pixels) > 1 else None,
        ends_px=ends,
        grid=image.pixels.shape,
        **beliefs,
    )


def misshapen(shaft: Shaft) -> bool:
    return shaft.width > _MAX_WIDTH or shaft.stray_share > _MAX_STRAY_SHARE


def doubts_about_shape(result: FemurResult) -> list[str]:
    """What is wrong with the two ends themselves, whoever placed them."""
    assert result.fl_px is not None and result.tilt_degrees is not None
    doubts = []
    if result.fl_px < _MIN_LENGTH_PX:
        doubts.append("the femur covers too few pixels")
    if result.tilt_degrees > _MAX_TILT_DEGREES:
        doubts.append(f"the femur is tilted by {result.tilt_degrees:.0f} degrees, and a steep one measures short")
    return doubts
