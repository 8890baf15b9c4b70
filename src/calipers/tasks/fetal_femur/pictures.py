"""The measured femur on its picture, and the report's growth chart."""

from functools import partial
from pathlib import Path

import cv2

from calipers.core.task import Output, Pictures, ReportFigure
from calipers.drawing.figures import close_up, picture
from calipers.drawing.overlays import STATUS_COLOURS, caption_of, draw_calipers, with_caption, write_picture
from calipers.fetal.charts import growth_charts
from calipers.images import Image, to_uint8
from calipers.tasks.fetal_femur.result import FemurResult
from calipers.transforms.bone import bar_corners

# Half-widths, as shares of the length: of the box that frames the bone, and of the thigh that is shown around it.
_BOX, _THIGH = 0.08, 0.2


def write_overlay(image: Image, result: FemurResult, stem: Path) -> list[Path]:
    """The picture at its own size with calipers on the two ends, above a caption."""
    assert result.ends_px is not None
    drawn = cv2.cvtColor(to_uint8(image.pixels[result.frame or 0]), cv2.COLOR_GRAY2BGR)
    draw_calipers(drawn, result.ends_px, STATUS_COLOURS[result.status])
    return [write_picture(with_caption(drawn, caption_of(result)), Path(f"{stem}.jpg"))]


def case_figures(image: Image, result: FemurResult) -> list[ReportFigure]:
    assert result.ends_px is not None
    box, thigh = ((bar_corners(result.ends_px, share), STATUS_COLOURS[result.status]) for share in (_BOX, _THIGH))
    drawn = close_up(image, result.frame or 0, [box], [thigh])
    return [picture("The femur's shaft" if result.frame is None else f"The femur's shaft, frame {result.frame}", drawn)]


PICTURES = Pictures(Output(write_overlay, (".jpg",)), case_figures, partial(growth_charts, ["fl_mm"]))
