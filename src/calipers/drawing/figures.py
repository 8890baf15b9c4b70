"""The pictures that a task gives the report."""

from __future__ import annotations

import base64
from collections.abc import Sequence

import cv2
import numpy as np

from calipers.core.task import ReportFigure
from calipers.drawing.overlays import Colour, draw_line
from calipers.images import Image, to_uint8

ColouredContour = tuple[np.ndarray, Colour]  # closed, as (x, y) points

PICTURE_PX = 320
_MARGIN_SHARE = 0.07
_JPEG_QUALITY = 80


def picture(caption: str, bgr: np.ndarray) -> ReportFigure:
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    return {"caption": caption, "jpeg": base64.b64encode(jpeg.tobytes()).decode(), "size": bgr.shape[1::-1]}


def close_up(
    image: Image, frame: int, outlines: Sequence[ColouredContour], around: Sequence[ColouredContour] = ()
) -> np.ndarray:
    """Outlines on their frame, in true proportions. All is black beyond a margin round them and `around`.

    A scanner writes the patient's name at the edges of its screen, which this leaves out.
    """
    pixel_shape = image.pixel_shape
    points = np.concatenate([outline for outline, _ in (*outlines, *around)]) * pixel_shape
    low, high = points.min(axis=0), points.max(axis=0)
    margin_px = PICTURE_PX * _MARGIN_SHARE
    zoom = (PICTURE_PX - 2 * margin_px) / (high - low).max()
    scale, shift = zoom * np.array(pixel_shape), margin_px - low * zoom
    size = np.ceil((high - low) * zoom + 2 * margin_px).astype(int).tolist()
    grey = _inside_regions(to_uint8(image.pixels[frame]), image)
    if scale.max() < 0.5:  # speckle would alias
        grey = cv2.blur(grey, (round(1 / scale.max()),) * 2)
    grey = cv2.warpAffine(grey, np.column_stack([np.diag(scale), shift]), size)
    hull, near = cv2.convexHull(np.rint(points * zoom + shift).astype(np.int32)), np.zeros_like(grey)
    cv2.fillConvexPoly(near, hull, (255,))
    cv2.polylines(near, [hull], True, (255,), round(2 * margin_px))
    drawn = cv2.cvtColor(cv2.bitwise_and(grey, near), cv2.COLOR_GRAY2BGR)
    for outline, colour in outlines:
        draw_line(drawn, outline * scale + shift, colour, closed=True, thickness_px=2)
    return drawn


def _inside_regions(grey: np.ndarray, image: Image) -> np.ndarray:
    kept = np.zeros_like(grey) if image.regions else grey
    for region in image.regions:
        window = np.s_[max(0, region.min_y) : region.max_y + 1, max(0, region.min_x) : region.max_x + 1]
        kept[window] = grey[window]
    return kept
