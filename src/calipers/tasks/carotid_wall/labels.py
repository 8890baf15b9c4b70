"""Reference contours. They are sparse: a slice, a vessel or a contour that is missing is unknown, not absent."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from calipers.drawing.overlays import with_caption, write_picture
from calipers.drawing.text import WHITE
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.pictures import (
    LUMEN_COLOUR,
    OUTER_COLOUR,
    TILES_ACROSS,
    ColouredContour,
    contact_sheet,
    draw_tile,
)
from calipers.transforms.vessel_sections import LUMEN, WALL

_SUPERSAMPLING = 8


@dataclass(frozen=True, eq=False)
class Contours:
    """One vessel in one axial slice, as polygons of places x + iy. Either may be missing.

    Attributes:
        vessel: As the challenge names it, such as "ICAL"; empty for a mask.
        scored: False for a slice that the challenge's score skips.
    """

    slice: int
    lumen: np.ndarray | None
    outer: np.ndarray | None
    vessel: str = ""
    scored: bool = True

    @property
    def complete(self) -> bool:
        return self.lumen is not None and self.outer is not None

    @property
    def points(self) -> np.ndarray:
        return np.concatenate([polygon for polygon in (self.lumen, self.outer) if polygon is not None])

    @property
    def outlines(self) -> list[ColouredContour]:
        drawn = ((self.lumen, LUMEN_COLOUR), (self.outer, OUTER_COLOUR))
        return [(polygon, colour) for polygon, colour in drawn if polygon is not None]


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """`mask` is on the image's grid, and only there if the labels came as one."""

    frame: AxialFrame
    contours: list[Contours]
    mask: np.ndarray | None = None

    def complete_mask(self) -> np.ndarray:
        """(z, y, x) labels of the sections that have both contours."""
        if self.mask is not None and all(contours.complete for contours in self.contours):
            return self.frame.axial(self.mask)
        mask = np.zeros(self.frame.volume.voxels.shape, np.uint8)
        y, x = (np.arange(count) * step for count, step in zip(mask.shape[1:], self.frame.spacing_mm[1:], strict=True))
        for contours in (contours for contours in self.contours if contours.complete):
            points = contours.points
            rows = slice(*y.searchsorted([points.imag.min() - 4, points.imag.max() + 4]))
            columns = slice(*x.searchsorted([points.real.min() - 4, points.real.max() + 4]))
            lumen, outer = (polygon_coverage(polygon, y[rows], x[columns]) > 0.5 for polygon, _ in contours.outlines)
            box = mask[contours.slice, rows, columns]
            box[outer & (box == 0)] = WALL
            box[lumen] = LUMEN
        return mask

    def write_contact_sheet(self, path: Path) -> Path:
        """Shows at a glance whether the labels, as read, sit on the vessels."""
        shown = self.contours[:: -(-len(self.contours) // (4 * TILES_ACROSS))]
        tiles = [draw_tile(self.frame, each.slice, each.outlines, each.vessel or "slice") for each in shown]
        caption = f"{len(shown)} of the {len(self.contours)} reference sections: lumen in red, outer wall in yellow."
        return write_picture(with_caption(contact_sheet(tiles), [(caption, WHITE)]), path)


def polygon_coverage(polygon: np.ndarray, y_mm: np.ndarray, x_mm: np.ndarray) -> np.ndarray:
    """The fraction of each pixel of an evenly spaced grid that a polygon covers."""
    columns, rows = (
        (values - axis[0]) / (axis[1] - axis[0]) for values, axis in ((polygon.real, x_mm), (polygon.imag, y_mm))
    )
    corners = (np.stack([columns, rows], axis=1) + 0.5) * _SUPERSAMPLING - 0.5
    fine = np.zeros((len(y_mm) * _SUPERSAMPLING, len(x_mm) * _SUPERSAMPLING), np.float32)
    fixed = [np.rint(corners * 16).astype(np.int32)]
    cv2.fillPoly(fine, fixed, (1,), shift=4)
    cv2.polylines(fine, fixed, True, (0.5,), shift=4)  # OpenCV fills the pixels on the edge, which are half outside.
    return cv2.resize(fine, (len(x_mm), len(y_mm)), interpolation=cv2.INTER_AREA)
