"""The fetal head's dictionary transforms. Each takes logits, probabilities, a one-hot mask or a label map."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from calipers.transforms.ellipse import Ellipse
from calipers.transforms.head_region import Fit, fit_region
from calipers.transforms.predictions import margins
from calipers.transforms.raster import Raster
from calipers.transforms.skull_line import agreed_line, clean_boundary, fit_line
from calipers.transforms.step import Data, Step, companion
from calipers.upstream import is_monai_label_request

_NO_ELLIPSE = Ellipse(*[math.nan] * 5)


@dataclass
class AgreeWithEmbeddingd(Step):
    """Keep the part of a skull line that lies in the skull's cluster of an embedding. Gives a binary line.

    Args:
        embedding_key: The embedding, on the line's grid. One with no channels changes nothing.

    Example:
        >>> AgreeWithEmbeddingd("line", "embedding")({"line": output[:2], "embedding": output[2:]})
    """

    embedding_key: str = "embedding"

    def apply(self, raster: Raster, data: Data) -> Raster:
        lines = margins(raster.values) > 0
        embeddings = Raster.of(companion(self.embedding_key, raster, data)).values
        if embeddings.size:
            lines = np.stack([agreed_line(*frame) for frame in zip(lines, embeddings, strict=True)])
        return raster.with_values(lines[:, None])


@dataclass
class CleanBoundaryd(Step):
    """DBSCAN clean-up: keep the arcs of a skull line that agree on one ellipse. Gives a binary line.

    Args:
        eps_px: DBSCAN's radius.
        min_samples: DBSCAN's count, in occupied cells of 4 x 4 pixels.
        tolerance: How far from the ellipse a point may lie, as a share of its radius.

    Example:
        >>> CleanBoundaryd("line", eps_px=8)({"line": probabilities})
    """

    eps_px: float = 6.0
    min_samples: int = 3
    tolerance: float = 0.08

    def apply(self, raster: Raster, data: Data) -> Raster:
        lines = margins(raster.values) > 0
        cleaned = [clean_boundary(line, self.eps_px, self.min_samples, self.tolerance) for line in lines]
        return raster.with_values(np.stack(cleaned)[:, None])


@dataclass
class FitEllipsed(Step):
    """Replace a prediction with the mask of its ellipse, in one channel.

    KEY_ellipse is the `Ellipse` in the mask's pixels, with x along its first spatial axis, and KEY_ellipse_mm is the
    same in millimetres, from the affine. Their fields are NaN where none fits, or where there is no calibration.
    Of several frames, each gets its own mask, and the largest ellipse is given.

    Args:
        threshold: The level of the edge in a prediction of one channel. By default it suits the prediction's kind.
        is_line: Whether the prediction is the skull's line, and not the region inside it.
        trim_above: A region that strays from its ellipse by more than this share has leaked, and is trimmed.
        label: The head's value or channel.
        on_input_grid: Whether to draw on the grid of the image that our inferer was given.

    Example:
        >>> steps = Compose([LoadImaged("mask"), FitEllipsed("mask")])
        >>> steps({"mask": "head_mask.nii.gz"})["mask_ellipse_mm"].perimeter
    """

    threshold: float | None = None
    is_line: bool = False
    trim_above: float | None = None
    label: int = 1
    on_input_grid: bool = False

    def trace(self, raster: Raster, affine: np.ndarray) -> list[Fit | None]:
        """Each frame's ellipse, in the pixels of the grid that `affine` places."""
        if self.threshold is None:
            fields = margins(raster.values, self.label)
        else:
            fields = raster.values[:, -1] - np.float32(self.threshold)
        to_grid = raster.window_on(affine).matrix
        fits = (self._fit(field) for field in fields)
        return [fit and Fit(fit.ellipse.transformed(to_grid), fit.misfit) for fit in fits]

    def _fit(self, field: np.ndarray) -> Fit | None:
        fit = fit_line(field > 0) if self.is_line else fit_region(field, self.trim_above)
        return fit if fit and 1 < fit.ellipse.semi_minor <= fit.ellipse.semi_major < max(field.shape) else None

    def items_for(self, key: str, data: Data) -> dict[Hashable, Any]:
        raster = Raster.of(data[key])
        drawn = raster.empty_mask(self.on_input_grid)
        ellipses = []
        for mask, fit in zip(drawn.values[:, 0], self.trace(raster, drawn.affine), strict=True):
            if fit:
                mask[:] = fit.ellipse.mask(*mask.shape)
                ellipses.append(fit.ellipse)
        largest = max(ellipses, key=lambda ellipse: ellipse.radius, default=_NO_ELLIPSE)
        return {
            key: drawn.like(data[key], keep_z=is_monai_label_request(data)),
            f"{key}_ellipse": largest,
            f"{key}_ellipse_mm": largest.scaled(drawn.pixel_size) if drawn.meta["calibrated"] else _NO_ELLIPSE,
        }
