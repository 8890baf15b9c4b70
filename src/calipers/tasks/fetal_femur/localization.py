"""From a picture to the femur's ends: the bundle's steps, a second look at a small bone, and the ends network."""

from typing import NamedTuple

import numpy as np

from calipers.images import Image
from calipers.runtime.frames import still_of
from calipers.runtime.model import Model
from calipers.transforms.bone import Shaft, left_first, length_of, shaft_view
from calipers.transforms.raster import Raster
from calipers.transforms.windows import Pyramid, Window

_ZOOMED_SHARE = 0.4  # of the view's width, as a sonographer would frame the bone
_MIN_LENGTH_PX = 8


class Candidate(NamedTuple):
    """What the networks found.

    Attributes:
        ends: (2, 2) as (x, y), the left one first.
        uncertainty: How widely the votes for the two ends spread, and how far the last two looks disagree, as a share
            of the length.
        goes_on: Whether more bone lies in line with it, beyond a long gap.
    """

    ends: np.ndarray
    uncertainty: float
    goes_on: bool


def find_femur(image: Image, frame: int, model: Model) -> Candidate | None:
    """The most femur-like bone in one frame, in the image's pixels, whatever its plane."""
    return femur_in(model.prepare(still_of(image, frame)), model)


def femur_in(picture: Raster, model: Model) -> Candidate | None:
    """`find_femur` of a still that is prepared already."""
    rough = _locate(picture, model)
    if rough is None or length_of(rough.ends) < _MIN_LENGTH_PX:
        return None
    ends, uncertainty = _place_ends(picture.pyramids[0], rough.ends, model)
    return Candidate(left_first(picture.window_on(picture.input_affine).to_frame(ends)), uncertainty, rough.goes_on)


def _locate(picture: Raster, model: Model) -> Shaft | None:
    prediction = model.infer(picture)
    (shaft,) = model.trace(prediction, picture, picture.affine)
    if shaft is None:
        return None
    shape, length_px = prediction.values.shape[2:], length_of(shaft.ends)
    view_width_px = shape[1] * prediction.pixel_size[0] / picture.pixel_size[0]
    if length_px >= model.settings.outline.zoom_below * view_width_px:
        return shaft
    steps = np.eye(2) * length_px / (_ZOOMED_SHARE * shape[1])
    window = Window.through(steps, shape, (np.array(shape[::-1]) - 1) / 2, shaft.ends.mean(axis=0))
    nearer = model.trace(model.infer(picture, window=window), picture, picture.affine)[0] or shaft
    return nearer._replace(goes_on=shaft.goes_on or nearer.goes_on)


def _place_ends(pyramid: Pyramid, ends: np.ndarray, model: Model) -> tuple[np.ndarray, float]:
    """Look along the bone, and again from where that put its ends. The last two looks' mean, and its uncertainty."""
    looks, spreads_px = [], []
    for number in range(model.settings.ends.max_passes):
        view = shaft_view(ends, model.input_shape("ends")[1:])
        # Alternate looks are mirrored, so that they do not repeat one error.
        view, order = (view.mirrored(), -1) if number % 2 else (view, 1)
        output = model.predict("ends", pyramid.window(view)[None, None])[0][0, ::order]
        ends = view.to_frame(output[:, :2].astype(float))
        looks.append(ends)
        spreads_px.append(output[:, 2].sum() * np.hypot(*view.matrix[:, 0]))
        moved_px = np.hypot(*(ends - looks[-2:][0]).T).sum()
        if number and moved_px < model.settings.ends.settled_within * length_of(ends):
            break
    ends = np.mean(looks[-2:], axis=0)
    return ends, float((np.mean(spreads_px[-2:]) + moved_px) / length_of(ends))
