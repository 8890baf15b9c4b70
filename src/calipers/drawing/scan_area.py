"""Which part of a scanner's screen is the scan. The rest holds the patient's name, and no saved picture shows it.

The screen is judged in square cells, about a hundred to its longer side. Two things tell the scan from what the scanner
wrote, and each covers for the other. Echoes lift even a cell's darkest pixel above the background, which shows between
the strokes of any letter. And a beam is too wide to draw the sharp upright edges that letters have.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import cv2
import numpy as np

from calipers.images import Region

_CELLS_ACROSS = 100
_NOISE_LEVELS, _CABLE_NOISE_LEVELS, _FAINT_LEVELS = 1, 8, 12
_LETTER_STEP_LEVELS = 48, 160  # the least step that counts as a stroke, in smooth pictures and in sharp ones
_DIM_LETTER_STEP_LEVELS = 28  # on a bare background
_TIMES_THE_SPECKLE = 7
_LEAST_SCAN_CELLS, _LEAST_PATCH_CELLS = 30, 8  # an area, and a breadth
_SCAN_MARGIN_CELLS, _OUTLINE_MARGIN_CELLS = 1.5, 2.0
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


class ScanArea:
    """The convex hull of a screen's echoes and of what was outlined on it.

    Args:
        frames: One or more uint8 (rows, columns) pictures of the screen.
        regions: Where the file says that its scans are. Nothing outside them is shown.
        outlined: (n, 2) points (x, y). The anatomy around them is shown however dark it is.

    Attributes:
        mask: uint8 (rows, columns), 255 in the area and 0 elsewhere.
    """

    def __init__(
        self, frames: Sequence[np.ndarray], regions: Sequence[Region] = (), outlined: np.ndarray | None = None
    ) -> None:
        self.mask = np.zeros(frames[0].shape, np.uint8)
        self._cell_px = cell_px = 2 * max(2, round(max(self.mask.shape) / _CELLS_ACROSS / 2))
        self._judged = [(frame, _judge(frame, cell_px)) for frame in frames]
        echoes = [cells.echoes for _, cells in self._judged]
        lasting = echoes[0] if len(echoes) == 1 else 3 * np.sum(echoes, axis=0) >= len(echoes)
        self._scan = _hull_of_patches(lasting.view(np.uint8))
        self._anatomy = self._scan[:0]
        if outlined is not None:
            self._anatomy = _grown(_hull((outlined + 0.5) / cell_px - 0.5), _OUTLINE_MARGIN_CELLS)
        corners = np.concatenate([_grown(self._scan, _SCAN_MARGIN_CELLS), self._anatomy])
        _fill(self.mask, (corners + 0.5) * cell_px - 0.5)
        if regions:
            self.mask &= _declared(self.mask.shape, regions)

    def shown(self, frame: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
        """Any frame of the screen, black outside the area and over the words inside it, as a copy or in `onto`."""
        known = [cells for judged, cells in self._judged if judged is frame]
        words = (known[0] if known else _judge(frame, self._cell_px)).words
        shown: np.ndarray = cv2.bitwise_and(frame, self.mask, onto)
        if not cv2.countNonZero(words):
            return shown
        hidden = cv2.subtract(words, self._spared)
        for block in cv2.findContours(hidden, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(block)
            part = shown[top * self._cell_px :, left * self._cell_px :][
                : height * self._cell_px, : width * self._cell_px
            ]
            if cv2.countNonZero(part):
                kept = ~hidden[top : top + height, left : left + width]
                part &= kept.repeat(self._cell_px, axis=1).repeat(self._cell_px, axis=0)[: len(part), : part.shape[1]]
        return shown

    @cached_property
    def _spared(self) -> np.ndarray:
        """The cells of the scan that were outlined. A bright bone there may pass for a word."""
        shape = self._judged[0][1].words.shape
        return _fill(np.zeros(shape, np.uint8), self._scan) & _fill(np.zeros(shape, np.uint8), self._anatomy)


class _Cells(NamedTuple):
    echoes: np.ndarray  # bool
    words: np.ndarray  # 255 or 0


def _judge(frame: np.ndarray, cell_px: int) -> _Cells:
    darkest, brightest, rise, fall = _extremes(frame, cell_px)
    is_flat = cv2.erode(darkest, _box(1, 3)) == cv2.dilate(brightest, _box(1, 3))
    background = cv2.dilate(darkest * is_flat, _box(5, 5))  # a banner may be grey
    black = int(darkest.min())
    if black and not is_flat.any():  # the screen may have been captured from a video cable
        black += _CABLE_NOISE_LEVELS
    is_lit = cv2.subtract(darkest, np.maximum(background, min(black, 255))) > _NOISE_LEVELS
    step, contrast = np.maximum(rise, fall), brightest - darkest
    # A stroke rises and falls, if not in one cell then in the next. The scan's own edge does only one of those.
    strokes = np.minimum(step, np.minimum(cv2.dilate(rise, _box(1, 3)), cv2.dilate(fall, _box(1, 3))))
    suspected, words = _words(strokes, contrast, is_lit)
    is_bone_on_black = (contrast > _FAINT_LEVELS) & (step < contrast // 3) & (background < _FAINT_LEVELS)
    return _Cells((is_lit | is_bone_on_black) & (suspected == 0), words)


def _extremes(frame: np.ndarray, cell_px: int) -> tuple[np.ndarray, ...]:
    """In each cell, the least and the greatest level, and the steepest rise and fall from left to right.

    A letter is about as high as a cell, so two of the cell's rows tell as much as all of them.
    """
    reach_px = max(1, cell_px // 6)  # an enlarged screen has softer letters
    rows = np.arange(cell_px // 4, -(-len(frame) // cell_px) * cell_px, cell_px // 2)
    padded = cv2.copyMakeBorder(frame.take(rows, axis=0, mode="clip"), 0, 0, 0, reach_px, cv2.BORDER_REPLICATE)
    here, beside = padded[:, :-reach_px], padded[:, reach_px:]
    layers = ~here, here, cv2.subtract(beside, here), cv2.subtract(here, beside)
    bands = np.empty((len(layers), len(rows) // 2, frame.shape[1]), np.uint8)
    for layer, band in zip(layers, bands, strict=True):
        cv2.max(layer[::2], layer[1::2], band)
    greatest = cv2.dilate(bands.reshape(-1, frame.shape[1]), _box(1, cell_px), anchor=(0, 0))[:, ::cell_px]
    inverse, *others = np.ascontiguousarray(greatest).reshape(4, len(rows) // 2, -1)
    return ~inverse, *others


def _words(strokes: np.ndarray, contrast: np.ndarray, is_lit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """255 in and around each row of strokes that are sharper than the picture's speckle; then only the sure ones."""
    speckle = np.sort(strokes[is_lit], kind="stable")
    usual = int(speckle[3 * len(speckle) // 4]) if len(speckle) else 0
    least, most = _LETTER_STEP_LEVELS
    is_sharp = strokes > min(max(least, 5 * usual // 2), most)
    is_sharp |= ~is_lit & (strokes > np.maximum(contrast // 2, _DIM_LETTER_STEP_LEVELS))
    words = _in_rows(is_sharp)
    if not (words & is_lit).any():
        return words, words
    # A bright patch of coarse speckle has strokes too, but so has all that is around it.
    is_around = words == 0
    total, count = (
        cv2.boxFilter(each, cv2.CV_32F, (13, 9)) for each in (strokes * is_around, is_around.view(np.uint8))
    )
    return words, _in_rows(is_sharp & (~is_lit | (strokes * count >= _TIMES_THE_SPECKLE * total)))


def _in_rows(is_sharp: np.ndarray) -> np.ndarray:
    joined = cv2.morphologyEx(is_sharp * np.uint8(255), cv2.MORPH_CLOSE, _box(1, 3))
    return cv2.dilate(cv2.erode(joined, _box(1, 3), borderType=cv2.BORDER_CONSTANT, borderValue=(0,)), _box(3, 7))


def _hull_of_patches(echoes: np.ndarray) -> np.ndarray:
    """The corners, in cells, around the largest patch of echoes, and any that is too broad to be a bar or a logo."""
    broad = cv2.morphologyEx(echoes, cv2.MORPH_OPEN, _box(3, 3), borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    patches, _ = cv2.findContours(broad, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(patches, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < _LEAST_SCAN_CELLS:
        return np.empty((0, 2), np.float32)
    others = [patch for patch in patches if min(cv2.boundingRect(patch)[2:]) >= _LEAST_PATCH_CELLS]
    return _hull(np.concatenate([largest, *others])[:, 0])


def _declared(shape: tuple[int, ...], regions: Sequence[Region]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    for region in regions:
        mask[max(0, region.min_y) : region.max_y + 1, max(0, region.min_x) : region.max_x + 1] = 255
    return mask


@cache
def _box(rows: int, columns: int) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_RECT, (columns, rows))


def _hull(points: np.ndarray) -> np.ndarray:
    return cv2.convexHull(points.astype(np.float32))[:, 0]


def _grown(corners: np.ndarray, margin: float) -> np.ndarray:
    return (corners[:, None] + margin * _CORNERS).reshape(-1, 2)


def _fill(mask: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Set the points' convex hull to 255."""
    return cv2.fillConvexPoly(mask, cv2.convexHull(np.rint(points).astype(np.int32)), (255,)) if len(points) else mask
