"""Labelled heads, whose reference is the ellipse that fits a mask or a drawn line."""

from __future__ import annotations

from calipers.core.dataset import Case, DataLayout
from calipers.ellipses.labels import read_labelled_ellipse
from calipers.images import Image
from calipers.transforms.ellipse import Ellipse


def read_case(case: Case) -> tuple[Image, Ellipse | None]:
    """The image, and its label's ellipse in pixels: None for no label or an empty one, which means no head."""
    return read_labelled_ellipse(case, "head")


DATA = DataLayout(read=read_case)
