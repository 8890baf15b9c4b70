"""The editing operations of every client. Points are (column, row, slice) on the image's grid."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike
from scipy import ndimage

from calipers.apps.store.studies import CACHE_BYTES, cached_bytes
from calipers.core.annotation import Clicks, Shape, honour_clicks, mask_or_empty
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.ellipses.clicks import ELSEWHERE_RADII, MIDDLE_RADII, bent_to_clicks, ellipse_by_handles
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.runtime.model import Model
from calipers.transforms.contour_clicks import bend_contour, evenly_spaced, local
from calipers.transforms.contours import fill_contour, subpixel_contour

MAX_CLICKS = 200
NO_POINTS = np.empty((0, 3), int)
_MOST_PIECES = 6
_LEAST_PIECE_PX = 6
_LEAST_SHAPE_PX = 6
_HANDLE_COUNTS = {"ellipse": 4, "ends": 2}
_CLICK_REACH = 0.06


@dataclass(frozen=True)
class Prediction:
    """A model's result for an image, from which all clicks start."""

    image: Image
    model: Model
    result: Result

    @property
    def mask(self) -> np.ndarray:
        return mask_or_empty(self.result, self.image)

    def refine(self, clicks: Clicks) -> np.ndarray:
        return self.model.task.annotation.refine(self.image, self.model, self.result, clicks)


@cached(LRUCache(CACHE_BYTES, lambda kept: cached_bytes(kept.image, copies=2)), lock=threading.Lock())
def predict(image: Image, model: Model) -> Prediction:
    """Measure an image. Recent predictions are kept, so that a click does not run the whole pipeline again."""
    return Prediction(image, model, model.measure(image))


def clicks_on(image: Image, inside: ArrayLike, outside: ArrayLike, label: int) -> Clicks:
    """Points as clicks. Clients send every click again each time, so one that missed the image is passed over."""
    size = image.pixels.shape[::-1]
    sent = [np.rint(np.reshape(points, (-1, 3))) for points in (inside, outside)]
    kept = [points[((points >= 0) & (points < size)).all(axis=1)].astype(int) for points in sent]
    if any(map(len, sent)) and not any(map(len, kept)):
        raise CalipersError(f"the clicks are outside the image, which is {' x '.join(map(str, size))}")
    return Clicks(kept[0], kept[1], label)


def replay_clicks(prediction: Prediction, clicks: Clicks, only_frame: int | None = None) -> np.ndarray:
    """The model's mask, corrected by all the clicks. Where they go by frame, all but `only_frame` may be left empty."""
    frame_count = len(prediction.image.pixels)
    if not 0 <= (only_frame or 0) < frame_count:
        raise CalipersError(f"there is no frame {only_frame}: the image has {frame_count}")
    if not prediction.model.task.annotation.clicks_by_frame:
        return prediction.refine(clicks)
    if only_frame is None:
        mask, frames = prediction.mask.copy(), {*clicks.inside[:, 2], *clicks.outside[:, 2]}
    else:
        mask, frames = np.zeros_like(prediction.mask), {only_frame}
    for frame in frames:
        mask[frame] = prediction.refine(clicks.on_frame(int(frame)))
    return mask


def add_click(
    mask: np.ndarray, prediction: Prediction, earlier: Clicks, point: ArrayLike, inside: bool | None = None
) -> Clicks:
    """Change a mask that a person has worked on. By default a click on the label is an outside one.

    A click that is said to be outside, in the middle of a shape, removes it.

    Returns:
        The `earlier` clicks with this one.

    Raises:
        CalipersError: The click says nothing that can be acted on. The mask is as it was.
    """
    (voxel,) = clicks_on(prediction.image, point, [], earlier.label).inside
    column, row, frame = voxel
    is_deliberate = inside is not None
    inside = bool(mask[frame, row, column] != earlier.label) if inside is None else inside
    if inside:
        clicks = replace(earlier, inside=np.vstack([earlier.inside, voxel]))
    else:
        clicks = replace(earlier, outside=np.vstack([earlier.outside, voxel]))
    task = prediction.model.task
    shape = shape_of(task, earlier.label)
    if shape and shape.kind == "ends" and is_deliberate:  # the task knows what a side means for its two ends
        is_models = np.array_equal(mask[frame], prediction.refine(earlier.on_frame(frame)))
        shape = None if is_models else shape
    if shape:
        _click_on_shape(mask, prediction, shape, earlier.label, voxel, inside, is_deliberate)
    elif task.annotation.clicks_by_frame:
        after_click(mask[frame], earlier.on_frame(frame), clicks.on_frame(frame), prediction.refine)
    elif mask[frame, row, column]:  # its `earlier` clicks are those that added a structure
        remove_structure(mask, voxel, prediction.refine(Clicks(earlier.inside, NO_POINTS, label=1)))
        return earlier
    else:
        add_structure(mask, voxel, prediction.refine(Clicks(voxel[None], NO_POINTS, label=1)))
    return clicks


def shape_of(task: Task, label: int) -> Shape | None:
    return task.annotation.shapes.get(task.segments[label - 1].name)


def draw_shape(mask: np.ndarray, image: Image, shape: Shape, label: int, frame: int, handles: np.ndarray) -> None:
    """Put the shape with these (x, y) handles in the place of all that the mask holds."""
    if len(handles) != _HANDLE_COUNTS[shape.kind]:
        raise CalipersError(f"this shape has {_HANDLE_COUNTS[shape.kind]} handles, not {len(handles)}")
    first, *others = handles[1::2] - handles[::2]
    length_px = np.hypot(*first)
    widths_px = [abs(first[0] * other[1] - first[1] * other[0]) / max(length_px, 1) for other in others]
    if min([length_px, *widths_px]) < _LEAST_SHAPE_PX or not (drawn := shape.draw(image, handles)).any():
        raise CalipersError("that outline is too small, or lies outside the picture")
    mask[:] = 0
    mask[frame][drawn > 0] = label


def paint(plane: np.ndarray, label: int, stroke: np.ndarray, radii_px: ArrayLike) -> None:
    """Set to `label` the pixels whose centres a brush with these (x, y) radii passes over."""
    for start, end in pairwise([stroke[0], *stroke]):
        low = np.ceil(np.minimum(start, end) - radii_px).clip(0, plane.shape[::-1]).astype(int)
        high = (np.floor(np.maximum(start, end) + radii_px) + 1).clip(0, plane.shape[::-1]).astype(int)
        box = np.s_[low[1] : high[1], low[0] : high[0]]
        offsets = (np.moveaxis(np.mgrid[box][::-1], 0, -1) - start) / radii_px
        step = (end - start) / radii_px
        along = np.clip(offsets @ step / max(step @ step, 1e-12), 0, 1)
        plane[box][np.linalg.norm(offsets - along[..., None] * step, axis=-1) <= 1] = label


def pieces_of(plane: np.ndarray, label: int) -> list[np.ndarray]:
    """The label's largest pieces with their holes filled, each as 0 and 1."""
    borders, _ = cv2.findContours((plane == label).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = sorted(borders, key=cv2.contourArea, reverse=True)[:_MOST_PIECES]
    pieces = [cv2.drawContours(np.zeros(plane.shape, np.uint8), [border], 0, (1,), cv2.FILLED) for border in largest]
    return [piece for piece in pieces if piece.sum() >= _LEAST_PIECE_PX]


def contour_of(piece: np.ndarray) -> np.ndarray:
    contour = subpixel_contour(piece - np.float32(0.5))
    assert contour is not None
    return contour


def redraw(plane: np.ndarray, label: int, contour: np.ndarray) -> None:
    """Put `contour` in the place of the piece of `label` that it overlaps most.

    Labels count outwards, so a wall never covers its lumen. What the piece gives up goes to its nearest neighbour.
    """
    drawn = np.zeros(plane.shape, np.uint8)
    fill_contour(drawn, contour, 1)
    old = max(pieces_of(plane, label), key=lambda piece: np.count_nonzero(piece & drawn), default=None)
    if old is not None and (old & drawn).any() and not old.all():
        _, nearest = cv2.distanceTransformWithLabels(old, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)
        given_up = (old == 1) & (drawn == 0) & (plane == label)
        plane[given_up] = plane[old == 0][nearest[given_up] - 1]
    plane[(drawn > 0) & ((plane == 0) | (plane > label))] = label


def after_click(frame: np.ndarray, earlier: Clicks, clicks: Clicks, refine: Callable[[Clicks], np.ndarray]) -> None:
    """Change `frame` by the one click that `clicks` has and `earlier` lacks. `refine` is the model's answer."""
    inside, outside = clicks.inside[len(earlier.inside) :, :2], clicks.outside[len(earlier.outside) :, :2]
    pieces = pieces_of(frame, clicks.label)
    if not frame.any() or np.array_equal(frame, refine(earlier)):
        frame[:] = refine(clicks)
    elif not pieces:
        frame[(refine(clicks) == clicks.label) & (frame == 0)] = clicks.label
    else:  # the model's outline is no longer the one on the screen
        contours = [evenly_spaced(contour_of(piece)) for piece in pieces]
        click = np.vstack([inside, outside])
        nearest = min(contours, key=lambda contour: np.linalg.norm(contour - click, axis=1).min())
        redraw(frame, clicks.label, bend_contour(nearest, inside, outside, local(_CLICK_REACH)))
        honour_clicks(frame, inside, outside, clicks.label)


def add_structure(mask: np.ndarray, voxel: np.ndarray, found: np.ndarray) -> None:
    """Add to a volume's mask the connected structure of `found` that is nearest to a (column, row, slice)."""
    pieces, box = _pieces(found)
    places = np.argwhere(pieces)
    if not len(places):
        raise CalipersError("the model finds nothing here")
    nearest = places[np.linalg.norm(places + [side.start for side in box] - voxel[::-1], axis=1).argmin()]
    np.copyto(mask[box], found[box], where=(pieces == pieces[tuple(nearest)]) & (mask[box] == 0))


def remove_structure(mask: np.ndarray, voxel: np.ndarray, modelled: np.ndarray) -> None:
    """Remove the connected structure at a (column, row, slice). Of brushwork, only that spot goes."""
    place = tuple(voxel[::-1])
    is_brushwork = mask[place] != modelled[place]
    pieces, box = _pieces(mask * (mask != modelled) if is_brushwork else mask)
    clicked = pieces == pieces[tuple(voxel[::-1] - [side.start for side in box])]
    mask[box][clicked] = modelled[box][clicked] if is_brushwork else 0


def _pieces(mask: np.ndarray) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The connected pieces, numbered, within the box that holds them all."""
    flat = mask.max(axis=0)
    used = map(np.flatnonzero, (mask.max(axis=(1, 2)), flat.max(axis=1), flat.max(axis=0)))
    box = tuple(slice(each[0], each[-1] + 1) if len(each) else slice(0, 1) for each in used)
    return ndimage.label(mask[box], np.ones((3, 3, 3)))[0], box


def _click_on_shape(
    mask: np.ndarray,
    prediction: Prediction,
    shape: Shape,
    label: int,
    voxel: np.ndarray,
    inside: bool,
    may_remove: bool,
) -> None:
    """The shape on the screen follows the click, and stays a shape. With none nearby, the model looks for one."""
    image, frame, point = prediction.image, int(voxel[2]), voxel[None, :2]
    handles = shape.handles(image, (mask[frame] == label).view(np.uint8))
    if handles is not None and shape.kind == "ends":
        from_middle = np.linalg.norm(handles.mean(axis=0) - point) / np.linalg.norm(handles[1] - handles[0])
        if may_remove and not inside and 2 * from_middle < MIDDLE_RADII:
            mask[frame] = 0
            return
        handles[np.linalg.norm(handles - point, axis=1).argmin()] = point
    elif handles is not None and (radii := ellipse_by_handles(handles).relative_radii(point)) < ELSEWHERE_RADII:
        if radii < MIDDLE_RADII and not inside:
            if not may_remove:
                raise CalipersError("click nearer to the edge, where the outline should move")
            mask[frame] = 0
            return
        sides = (point, NO_POINTS[:, :2]) if inside else (NO_POINTS[:, :2], point)
        bent = bent_to_clicks(ellipse_by_handles(handles), *sides)
        handles = bent.center + np.array([-bent.axes[0], bent.axes[0], -bent.axes[1], bent.axes[1]])
    elif inside:
        handles = shape.handles(
            image, (prediction.refine(Clicks(voxel[None], NO_POINTS, label, frame)) > 0).view(np.uint8)
        )
    if handles is None:
        raise CalipersError("the model finds nothing here; draw it instead")
    draw_shape(mask, image, shape, label, frame, handles)
