"""The fetal head for annotators: clicks constrain the ellipse, and a drawn mask is measured by its own."""

from __future__ import annotations

from functools import partial

import numpy as np

from calipers.core.annotation import Annotation, Markup, on_frame
from calipers.ellipses.clicks import ELLIPSE, refine, uncertainty
from calipers.images import Image
from calipers.tasks.fetal_head.localization import find_head
from calipers.tasks.fetal_head.result import HeadResult


def markups(image: Image, result: HeadResult) -> list[Markup]:
    assert result.ellipse is not None
    shapes = {result.headline(): result.ellipse.points(24)}
    for (name, ends), length_mm in zip(result.diameters_px().items(), (result.ofd_mm, result.bpd_mm), strict=True):
        shapes[f"{name} {length_mm:.1f} mm" if length_mm else f"{name} {np.linalg.norm(ends[1] - ends[0]):.1f} px"] = (
            ends
        )
    return [Markup(caption, on_frame(points, result.frame)) for caption, points in shapes.items()]


ANNOTATION = Annotation(
    markups=markups,
    refine=partial(refine, find=find_head),
    clicks_by_frame=True,
    uncertainty=uncertainty,
    shapes={"head": ELLIPSE},
)
