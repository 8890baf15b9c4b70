"""What a task gives the report, as plain values: pictures, tables and notes. Charts are in charts.py.

Words are never drawn into a picture, so the page can set them at a size that reads on any screen.
"""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence

import numpy as np
import simplejpeg

from calipers.core.task import ReportFigure
from calipers.drawing.marks import Key, Mark, key_of
from calipers.drawing.text import Colour
from calipers.drawing.views import View
from calipers.images import Image

PICTURE_PX = 420
_TIMES_THE_MARKS = 2.6  # a small organ is enlarged, and keeps enough around it to be recognised
_JPEG_QUALITY = 70


def picture(caption: str, bgr: np.ndarray, key: Key | None = None) -> ReportFigure:
    entries = {label: css_colour(colour) for label, colour in (key or {}).items()}
    return {"kind": "picture", "caption": caption, "jpeg": encoded(bgr), "size": bgr.shape[1::-1], "key": entries}


def marked_frames(image: Image, frames: Sequence[tuple[str, int, Sequence[Mark]]]) -> list[ReportFigure]:
    """A picture for each caption, frame and its marks, all at one scale."""
    every = [mark for _, _, marks in frames for mark in marks]
    view = View(image, [frame for _, frame, _ in frames], every).fit(PICTURE_PX, _TIMES_THE_MARKS)
    # A line that is drawn twice is bold enough for a small picture, where one of two pixels would hide the edge.
    return [picture(caption, view.draw(frame, [*marks, *marks]), key_of(marks)) for caption, frame, marks in frames]


def strip(caption: str, pictures: Iterable[ReportFigure]) -> ReportFigure:
    """Small pictures in a row, which wraps on a narrow screen."""
    return {"kind": "strip", "caption": caption, "pictures": list(pictures)}


def table(head: Sequence[str], rows: Iterable[Sequence[str]], caption: str = "") -> ReportFigure:
    """Each row is a name and its cells. Rows and columns that would be empty are left out."""
    filled = [row for row in rows if any(row[1:])]
    kept = [column for column in range(len(head)) if any(row[column] for row in filled)]
    cells = [[row[column] for column in kept] for row in filled]
    return {"kind": "table", "caption": caption, "head": [head[column] for column in kept], "rows": cells}


def note(text: str) -> ReportFigure:
    return {"kind": "note", "caption": text}


def cell(form: str, *values: float | None) -> str:
    """Such as `cell("{:.1f} mm", hc_mm)`, which is empty if any value is unknown."""
    return "" if None in values else form.format(*values)


def encoded(bgr: np.ndarray) -> str:
    """A JPEG in base 64. It keeps every pixel's colour, since a thin line would lose its own."""
    return base64.b64encode(simplejpeg.encode_jpeg(bgr, _JPEG_QUALITY, "BGR", "444")).decode()


def css_colour(bgr: Colour) -> str:
    return f"#{bytes(bgr[::-1]).hex()}"
