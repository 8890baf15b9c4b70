"""The ellipse of a person's mask or drawn line."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from calipers.core.dataset import Case
from calipers.datasets.cases import read_case_image
from calipers.errors import CalipersError, errors_about
from calipers.images import Image, read_mask
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.head_region import fit_label

_MAX_LABEL_MISFIT = 0.15
_MAX_MISFIT = 0.04
_MAX_STRAY_SHARE = 0.05


class Drawn(NamedTuple):
    """A mask's ellipse, the frame that it is on, and what is wrong with the mask."""

    ellipse: Ellipse
    frame: int
    doubts: list[str]


def ellipse_of_mask(mask: np.ndarray, structure: str) -> Drawn | None:
    """The ellipse that training would take from the mask, on the frame with the most of it."""
    areas = np.count_nonzero(mask, axis=(1, 2))
    frame = int(areas.argmax())
    fit = fit_label(mask[frame])
    if fit is None:
        return None
    points = np.argwhere(mask[frame])[:, ::-1]
    stray_share = np.mean(fit.ellipse.relative_radii(points) > 1 + _MAX_MISFIT)
    doubts = []
    if fit.misfit > _MAX_MISFIT or stray_share > _MAX_STRAY_SHARE:
        doubts.append("an ellipse fits the mask badly")
    if mask[frame, [0, -1]].any() or mask[frame, :, [0, -1]].any():
        doubts.append(f"the {structure} is cut off by the picture's edge")
    if np.count_nonzero(areas) > 1:
        doubts.append(f"several frames are labelled, and frame {frame} was measured")
    return Drawn(fit.ellipse, frame, doubts)


def read_labelled_ellipse(case: Case, structure: str) -> tuple[Image, Ellipse | None]:
    """The image, and its label's ellipse in pixels: None for no label or an empty one, which means no `structure`."""
    with errors_about(case["image"]):
        image = read_case_image(case)
        if len(image.pixels) > 1:
            raise CalipersError(f"it is a clip or a volume, and {structure}s are labelled on stills")
        label = read_mask(case["label"], image, {structure: 1})[0] if case.get("label") else None
        if label is None or not label.any():
            return image, None
        fit = fit_label(label)
        if fit is None or fit.misfit > _MAX_LABEL_MISFIT:
            raise CalipersError("its label is not shaped like an ellipse")
        return image, fit.ellipse
