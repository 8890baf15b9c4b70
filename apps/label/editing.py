"""The editing operations of every client. Points are (column, row, slice) on the image's grid."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from cachetools import LRUCache, cached
from numpy.typing import ArrayLike
from scipy import ndimage

from calipers.apps.store.studies import CACHE_BYTES, cached_bytes
from calipers.core.annotation import Clicks, honour_clicks, mask_or_empty
from calipers.core.result import Result
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.runtime.model import Model
from calipers.transforms.contour_clicks import bend_contour, evenly_spaced, local
from calipers.transforms.contours import fill_contour, subpixel_contour

MAX_CLICKS = 200
_MOST_PIECES = 6
_LEAST_PIECE_PX = 6
_HANDLE_COUNTS = 8, 16
_HANDLE_SPACING_PX = 25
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


def add_click(mask: np.ndarray, prediction: Prediction, earlier: Clicks, point: ArrayLike) -> bool:
    """Change a mask that a person has worked on: a click on the label takes that spot out, and one beside it in.

    Returns:
        Whether it was an inside click.
    """
    (voxel,) = clicks_on(prediction.image, point, [], earlier.label).inside
    column, row, frame = voxel
    is_inside = bool(mask[frame, row, column] != earlier.label)
    if is_inside:
        clicks = replace(earlier, inside=np.vstack([earlier.inside, voxel]))
    else:
        clicks = replace(earlier, outside=np.vstack([earlier.outside, voxel]))
    if prediction.model.task.annotation.clicks_by_frame:
        after_click(mask[frame], earlier.on_frame(frame), clicks.on_frame(frame), prediction.refine)
    else:
        toggle_structure(mask, voxel, prediction.refine)
    return is_inside


@dataclass(frozen=True)
class GridPlane:
    """The voxels whose column (axis 0), row (1) or slice (2) is `index`."""

    axis: int
    index: int

    def of(self, mask: np.ndarray) -> np.ndarray:
        """A view, whose (x, y) are the two other coordinates in their order."""
        if not 0 <= self.index < mask.shape[2 - self.axis]:
            raise CalipersError("the view lies outside the image")
        return np.moveaxis(mask, 2 - self.axis, 0)[self.index]

    def flat(self, points: np.ndarray) -> np.ndarray:
        return np.delete(points, self.axis, axis=1)

    def in_grid(self, points_xy: np.ndarray) -> np.ndarray:
        return np.insert(points_xy, self.axis, self.index, axis=1)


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


def handles_of(piece: np.ndarray) -> np.ndarray:
    """A few points to drag. A thin shape, such as the myocardium, needs more of them than a round one."""
    contour = contour_of(piece)
    roundness = 4 * np.pi * piece.sum() / cv2.arcLength(contour.astype(np.float32), True) ** 2
    count = np.clip(len(contour) / _HANDLE_SPACING_PX, *_HANDLE_COUNTS) / np.sqrt(np.clip(roundness, 0.2, 1))
    return evenly_spaced(contour, round(count))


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


def toggle_structure(mask: np.ndarray, voxel: np.ndarray, refine: Callable[[Clicks], np.ndarray]) -> None:
    """Remove the connected structure at a volume's (column, row, slice), or add the one that the model finds there."""
    place = tuple(voxel[::-1])
    if mask[place]:
        mask[_connected(mask, place)] = 0
        return
    found = refine(Clicks(voxel[None], np.empty((0, 3), int), label=1))
    np.copyto(mask, found, where=_connected(found, place) & (mask == 0))


def _connected(mask: np.ndarray, place: tuple[int, ...]) -> np.ndarray:
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    return pieces == pieces[place]
