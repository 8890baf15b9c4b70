"""What every result that is an ellipse has."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from calipers.core.result import Result
from calipers.images import Image
from calipers.transforms.ellipse import Ellipse


@dataclass(frozen=True, kw_only=True, eq=False)
class EllipseResult(Result):
    """A subclass declares the columns that `placement` fills, after its own.

    Attributes:
        ellipse: In the input's pixels: x right, y down, zero at the centre of the first. The `_px` columns
            and `angle_rad` repeat it.
        grid: The input's (frames, rows, columns).
        frame: Of a clip, the zero-based frame that was measured.
    """

    ellipse: Ellipse | None = field(default=None, repr=False)
    grid: tuple[int, ...] = field(default=(), repr=False)
    if TYPE_CHECKING:  # as a field here, it would be the first column
        frame: int | None = None

    def draw_mask(self) -> np.ndarray | None:
        if self.ellipse is None:
            return None
        mask = np.zeros(self.grid, np.uint8)
        mask[self.frame or 0] = self.ellipse.mask(*self.grid[1:])
        return mask

    def axis_ends_px(self) -> list[np.ndarray]:
        """The two (x, y) ends of the major and of the minor axis. They are physical, so unequal pixels skew them."""
        if self.ellipse is None:
            return []
        spacing = np.array(self.spacing_mm or (1.0, 1.0))
        return [self.ellipse.center + np.array([-axis, axis]) for axis in self.ellipse.scaled(spacing).axes / spacing]


def placement(image: Image, ellipse: Ellipse, frame: int) -> dict[str, Any]:
    """The fields that say where an ellipse lies in an image."""
    return {
        "center_x_px": ellipse.center_x,
        "center_y_px": ellipse.center_y,
        "semi_major_px": ellipse.semi_major,
        "semi_minor_px": ellipse.semi_minor,
        "angle_rad": ellipse.angle_rad,
        "frame": frame if len(image.pixels) > 1 else None,
        "ellipse": ellipse,
        "grid": image.pixels.shape,
    }
