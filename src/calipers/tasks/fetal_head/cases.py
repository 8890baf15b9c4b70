"""Labelled heads: HC18's layout, or any folder of images and masks."""

from __future__ import annotations

from pathlib import Path

from calipers.datasets.pairs import Case, paired_cases
from calipers.errors import CalipersError, errors_about
from calipers.images import Image, read_image, read_mask
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.head_region import fit_label

_MAX_LABEL_MISFIT = 0.15


def labelled_cases(folder: str | Path) -> list[Case]:
    cases = [case for case in paired_cases(folder) if case["label"]]
    if not cases:
        raise CalipersError(
            f"no labelled images in {folder}: put NAME_Annotation.png or NAME_mask.png beside each image, "
            "or use folders images/ and masks/"
        )
    return cases


def read_case(case: Case) -> tuple[Image, Ellipse | None]:
    """The image, and its label's ellipse in pixels: None for no label or an empty one, which means no head."""
    with errors_about(case["image"]):
        image = read_image(case["image"])
        if len(image.pixels) > 1:
            raise CalipersError("it is a clip or a volume, and heads are labelled on stills")
        if case.get("spacing_mm"):
            image = image.with_spacing(case["spacing_mm"], "spacing table")
        label = read_mask(case["label"], image)[0] if case.get("label") else None
        if label is None or not label.any():
            return image, None
        fit = fit_label(label)
        if fit is None or fit.misfit > _MAX_LABEL_MISFIT:
            raise CalipersError("its label is not shaped like an ellipse")
        return image, fit.ellipse
