"""Labelled heads, whose reference is the ellipse that fits a mask or a drawn line."""

from __future__ import annotations

from calipers.core.dataset import Case, DataLayout
from calipers.datasets.cases import read_case_image
from calipers.errors import CalipersError, errors_about
from calipers.images import Image, read_mask
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.head_region import fit_label

_MAX_LABEL_MISFIT = 0.15


def read_case(case: Case) -> tuple[Image, Ellipse | None]:
    """The image, and its label's ellipse in pixels: None for no label or an empty one, which means no head."""
    with errors_about(case["image"]):
        image = read_case_image(case)
        if len(image.pixels) > 1:
            raise CalipersError("it is a clip or a volume, and heads are labelled on stills")
        label = read_mask(case["label"], image, {"head": 1})[0] if case.get("label") else None
        if label is None or not label.any():
            return image, None
        fit = fit_label(label)
        if fit is None or fit.misfit > _MAX_LABEL_MISFIT:
            raise CalipersError("its label is not shaped like an ellipse")
        return image, fit.ellipse


DATA = DataLayout(read=read_case)
