"""The band below an overlay: its figures, its verdict and its key. There they neither cover nor move the anatomy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from calipers.core.result import CORRECTED, Result
from calipers.drawing.marks import STATUS_COLOURS, Key
from calipers.drawing.text import GREY, WHITE, Colour, coloured, draw_text, line_px, set_line, text_width_px, wrapped

Line = tuple[str, Colour]

VERDICTS = {"ok": "Passed its checks", "review": "To review", "declined": "Declined", "error": "Error"}
LEAST_WIDTH_PX = 400
_STRIPS_KEPT = 16  # most overlays of a batch differ only in their figures


@dataclass(frozen=True, eq=False)
class Strip:
    """Some whole rows of a caption, of an even height, as grey or BGR. It is shared, so treat it as read-only."""

    pixels: np.ndarray

    @property
    def bgr(self) -> np.ndarray:
        return self.pixels if self.pixels.ndim == 3 else cv2.cvtColor(self.pixels, cv2.COLOR_GRAY2BGR)

    @cached_property
    def planes(self) -> Sequence[np.ndarray]:
        """As a JPEG holds it: the brightness and, unless it is grey, Cr and Cb at half the size."""
        if self.pixels.ndim == 2:
            return [self.pixels]
        brightness, *tints = cv2.split(cv2.cvtColor(self.pixels, cv2.COLOR_BGR2YCrCb))
        rows, columns = brightness.shape
        return [brightness, *(cv2.resize(tint, ((columns + 1) // 2, rows // 2)) for tint in tints)]


def caption_of(result: Result) -> list[Line]:
    """The lines under an overlay: the figures, and the verdict."""
    verdict = f"{VERDICTS[result.status]}: {result.reason}".removesuffix(": "), STATUS_COLOURS[result.status]
    lines = [(result.headline(), WHITE), verdict] if result.measured else [verdict]
    if result.decision:
        return [*lines, (f"{result.decision.capitalize()} in review", WHITE)]
    return [*lines, ("From a corrected mask", WHITE)] if result.outline_source == CORRECTED else lines


def caption_strips(lines: Sequence[Line], key: Key, width_px: int) -> list[Strip]:
    """From the top down."""
    margin = _margin(width_px)
    keys = [_key(tuple(key.items()), width_px)] if key else []
    return [margin, *(_paragraph(text, colour, width_px) for text, colour in lines), *keys, margin]


def _metrics(width_px: int) -> tuple[int, int, int]:
    """The size of the type, the margin beside it, and the height of a row."""
    size_px = max(14, round(min(width_px / 50, 18)), round(width_px / 80))
    return size_px, size_px * 2 // 3, (line_px(size_px) + size_px // 5) // 2 * 2


@lru_cache(maxsize=_STRIPS_KEPT)
def _margin(width_px: int) -> Strip:
    return Strip(np.zeros((_metrics(width_px)[0] // 4 * 2, width_px), np.uint8))


@lru_cache(maxsize=_STRIPS_KEPT)
def _paragraph(text: str, colour: Colour, width_px: int) -> Strip:
    size_px, margin_px, row_px = _metrics(width_px)
    rows = wrapped(text, size_px, width_px - 2 * margin_px)
    ink = np.zeros((len(rows), row_px, width_px), np.uint8)
    for room, row in zip(ink, rows, strict=True):
        line = set_line(row, size_px)[:row_px, : width_px - margin_px]
        room[: len(line), margin_px : margin_px + line.shape[1]] = line
    ink = ink.reshape(-1, width_px)
    return Strip(ink if colour == WHITE else coloured(ink, colour))


@lru_cache(maxsize=_STRIPS_KEPT)
def _key(entries: tuple[tuple[str, Colour], ...], width_px: int) -> Strip:
    size_px, margin_px, row_px = _metrics(width_px)
    rows, x = [], width_px
    for label, colour in entries:
        entry_px = 3 * size_px // 2 + text_width_px(label, size_px)
        if x + entry_px > width_px - margin_px:
            rows.append(np.zeros((row_px, width_px, 3), np.uint8))
            x = margin_px
        cv2.rectangle(rows[-1], (x, size_px * 3 // 5, size_px * 6 // 5, size_px // 4), colour, cv2.FILLED)
        draw_text(rows[-1], label, x + 3 * size_px // 2, 0, size_px, GREY)
        x += entry_px + size_px
    return Strip(np.vstack(rows))
