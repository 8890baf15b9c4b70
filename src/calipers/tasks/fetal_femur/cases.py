"""Labelled femurs, whose reference is two landmarks, or the ends of a mask."""

from __future__ import annotations

import numpy as np

from calipers.core.dataset import Case
from calipers.datasets.cases import read_case_image
from calipers.datasets.landmarks import landmark_layout, landmarks_in
from calipers.errors import CalipersError, errors_about
from calipers.images import Image, read_mask
from calipers.tasks.fetal_femur.measuring import misshapen
from calipers.transforms.bone import fit_shaft, left_first


def read_case(case: Case) -> tuple[Image, np.ndarray | None]:
    """The image, and its label's (x, y) ends in pixels: None for no label or an empty one, which means no femur."""
    with errors_about(case["image"]):
        image = read_case_image(case)
        if "landmarks" in case:
            return image, left_first(np.array(landmarks_in(case, image)))
        if len(image.pixels) > 1:
            raise CalipersError("it is a clip or a volume, and femurs are labelled on stills")
        label = read_mask(case["label"], image, {"femur": 1})[0] if case.get("label") else None
        if label is None or not label.any():
            return image, None
        shaft = fit_shaft(label > 0)
        if shaft is None or misshapen(shaft):
            raise CalipersError("its label is not shaped like one long bone")
        return image, shaft.ends


DATA = landmark_layout("femur", ("a1", "a2"), read_case)
