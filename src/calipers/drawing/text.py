"""Type on pictures, which are OpenCV's BGR uint8. Each word is set once, and copied from then on."""

from __future__ import annotations

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

Colour = tuple[int, int, int]
Anchor = Literal["start", "middle", "end"]

WHITE: Colour = (255, 255, 255)
GREY: Colour = (185, 185, 185)
GLYPH_SHEET = Path(__file__).with_name("glyphs.png")
LETTERS = "".join(map(chr, range(32, 127))) + "²³×°±–−…·≤≥µ’"  # noqa: RUF001
LINE_EMS = 1.3
_ANCHOR_SHARES = {"start": 0.0, "middle": 0.5, "end": 1.0}
_WORD = re.compile(r"\d|\D[^\d ]*")  # figures are seldom the same twice, but their digits are
_CLAUSE_END = re.compile(r"(?<=[,;]) | (?=\()")


def line_px(size_px: int) -> int:
    """The height of a line of type whose em is `size_px`."""
    return round(size_px * LINE_EMS)


def text_width_px(text: str, size_px: int) -> int:
    return set_line(text, size_px).shape[1]


def draw_text(
    picture: np.ndarray, text: str, x: float, y: float, size_px: int, colour: Colour = WHITE, anchor: Anchor = "start"
) -> None:
    """One line of light type on a dark ground, with its top at `y`. What falls off the picture is lost."""
    ink = coloured(set_line(text, size_px), colour)
    behind = picture[max(0, round(y)) :, max(0, round(x - _ANCHOR_SHARES[anchor] * ink.shape[1])) :]
    behind = behind[: ink.shape[0], : ink.shape[1]]
    np.maximum(behind, ink[: behind.shape[0], : behind.shape[1]], out=behind)


def coloured(ink: np.ndarray, colour: Colour) -> np.ndarray:
    """Grey type on black as BGR."""
    return cv2.transform(ink, np.array(colour, np.float32)[:, None] / 255)


@lru_cache(maxsize=256)
def set_line(text: str, size_px: int) -> np.ndarray:
    """White type on black, as uint8 (rows, columns). It is shared, so treat it as read-only."""
    return np.concatenate([_word(word, size_px) for word in _WORD.findall(text) or [" "]], axis=1)


def wrapped(text: str, size_px: int, width_px: int) -> list[str]:
    """Lines that break between clauses, so that a figure stays with its name and unit. A long clause breaks inside."""
    if text_width_px(text, size_px) <= width_px:
        return [text]
    lines: list[str] = []
    for clause in _CLAUSE_END.split(text):
        for part in [clause] if text_width_px(clause, size_px) <= width_px else clause.split():
            if lines and text_width_px(f"{lines[-1]} {part}", size_px) <= width_px:
                lines[-1] += f" {part}"
            else:
                lines.append(part)
    return lines


@lru_cache(maxsize=2048)
def _word(word: str, size_px: int) -> np.ndarray:
    glyphs = _glyphs()
    large = np.concatenate([glyphs.get(letter, glyphs["?"]) for letter in word], axis=1)
    height = line_px(size_px)
    return cv2.resize(
        large, (max(1, round(large.shape[1] * height / len(large))), height), interpolation=cv2.INTER_AREA
    )


@cache
def _glyphs() -> dict[str, np.ndarray]:
    sheet = cv2.imdecode(np.fromfile(GLYPH_SHEET, np.uint8), cv2.IMREAD_GRAYSCALE)
    return dict(zip(LETTERS, np.split(sheet[1:], np.flatnonzero(sheet[0])[1:], axis=1), strict=True))
