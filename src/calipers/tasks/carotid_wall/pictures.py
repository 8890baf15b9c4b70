"""A neck's pictures: a whole slice, the contours along each artery, and the map of the wall's thickness."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from calipers.core.task import Output, Pictures, ReportFigure
from calipers.drawing.captions import caption_of
from calipers.drawing.charts import Axis, Series, chart, draw_chart
from calipers.drawing.figures import css_colour, encoded, picture, strip
from calipers.drawing.marks import Key, Mark, colour_of, draw_mark
from calipers.drawing.overlays import draw_table, titled, with_caption, write_picture
from calipers.drawing.plain import middle_frame
from calipers.drawing.text import GREY, WHITE, Colour
from calipers.drawing.views import View
from calipers.images import Image
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.morphometry import BranchMeasurements, Carotid
from calipers.tasks.carotid_wall.report_table import TERMS, figures_table, notes, sides_of
from calipers.tasks.carotid_wall.result import SEGMENTS, CarotidResult
from calipers.transforms.vessel_sections import Section

ColouredContour = tuple[np.ndarray, Colour]  # closed, as places x + iy in millimetres

LUMEN_COLOUR, OUTER_COLOUR = map(colour_of, SEGMENTS)
_UNSEEN_COLOUR: Colour = (215, 215, 215)
TILE_PX, TILE_MM, TILES_ACROSS = 160, 28.0, 8
_SLICE_PX, _SLICE_MM = 520, (150.0, 110.0)  # across and down, which takes in a neck
_MAP_SIZE_PX, _THICKEST_SHOWN_MM = (290, 560), 5
_WHITE_CENTILE, _WHITE_LEVEL = 99.5, 195  # a few bright voxels would darken the rest, and yellow is lost on white
_SIDE_COLOURS = {"right": "#2563b0", "left": "#c2570c"}


def write_overlays(image: Image, result: CarotidResult, stem: Path) -> list[Path]:
    tiles = []
    for side, carotid in sides_of(result):
        tiles += [titled(tile, f"{side} {number}") for number, tile in _tiles(result.frame, carotid, 2 * TILES_ACROSS)]
        tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % TILES_ACROSS)
    sheet, (title, whole) = contact_sheet(tiles), _whole_slice(result)
    figures = draw_table(figures_table(result), sheet.shape[1] - _SLICE_PX)
    top = np.zeros((max(len(whole) + 40, len(figures)), *sheet.shape[1:]), np.uint8)
    top[30 : 30 + len(whole), : whole.shape[1]], top[: len(figures), _SLICE_PX:] = whole, figures
    lines = [*caption_of(result)[1:], *((note, GREY) for note in notes(result))]  # the table stands in for the headline
    drawn = with_caption(np.vstack([titled(top, title), sheet]), lines, _key(result))
    paths = [write_picture(drawn, Path(f"{stem}.png"))]
    if result.frame.calibrated:
        paths.append(write_picture(_draw_thickness_maps(result), Path(f"{stem}_thickness.png")))
    return paths


def case_figures(image: Image, result: CarotidResult) -> list[ReportFigure]:
    figures = [figures_table(result), picture(*_whole_slice(result), _key(result))]
    for side, carotid in sides_of(result):
        tiles = (picture(f"Slice {number}", tile) for number, tile in _tiles(result.frame, carotid, TILES_ACROSS))
        figures.append(strip(f"The {side} carotid, from foot to head", tiles))
    if not result.frame.calibrated:
        return figures
    colours = [css_colour(colour) for colour in _in_colour(np.linspace(0, _THICKEST_SHOWN_MM, 9)[None])[0].tolist()]
    others = {"not seen": css_colour(_UNSEEN_COLOUR)}
    scale = {"colours": colours, "low": "0", "high": f"{_THICKEST_SHOWN_MM} mm", "others": others}
    maps = [{**figure, "jpeg": encoded(behind), "scale": scale} for figure, behind in _thickness_maps(result)]
    return [*figures, _lumen_chart(result), *maps]


def _thickest(sections: Sequence[Section]) -> int:
    """The slice with the thickest wall that is seen."""
    return max(sections, key=lambda section: ((section.outer - section.lumen) * _seen(section)).max()).slice


def _narrowest(carotid: Carotid) -> int:
    """The slice with the smallest lumen, in the common or the internal carotid."""
    sections = [section for measured in carotid.main_branches for section in measured.branch.sections]
    return min(sections or carotid.sections, key=lambda section: section.lumen.mean()).slice


def _seen(section: Section) -> np.ndarray:
    return np.ones(len(section.outer), bool) if section.seen is None else section.seen


def _marks(sections: Sequence[Section], slice_index: int) -> list[Mark]:
    """A slice's contours, in millimetres. The outer one is grey where the picture does not show it."""
    marks = []
    for section in (section for section in sections if section.slice == slice_index):
        outer, seen = _xy(section.outer_points), _seen(section)
        marks.append(Mark("", _xy(section.lumen_points), LUMEN_COLOUR))
        for arc in np.split(np.arange(len(seen)), np.flatnonzero(np.diff(seen)) + 1):
            points = outer.take([*arc, arc[-1] + 1], axis=0, mode="wrap")
            marks.append(Mark("", points, OUTER_COLOUR if seen[arc[0]] else _UNSEEN_COLOUR, "line"))
    return marks


def _key(result: CarotidResult) -> Key:
    unseen = {} if all(_seen(section).all() for section in result.sections) else {"wall not seen": _UNSEEN_COLOUR}
    return {"lumen": LUMEN_COLOUR, "outer wall": OUTER_COLOUR, **unseen}


def _whole_slice(result: CarotidResult) -> tuple[str, np.ndarray]:
    """A title and the neck around the arteries, on the slice with the thickest wall."""
    frame, index = result.frame, _thickest(result.sections)
    centres = np.array([section.centre for section in result.sections])
    middle_mm = (_xy(centres).min(axis=0) + _xy(centres).max(axis=0)) / 2
    pixel_mm, reach_mm = np.array(frame.spacing_mm[:0:-1]), np.divide(_SLICE_MM, 2)
    left, top = corner = np.maximum((middle_mm - reach_mm) / pixel_mm, 0).astype(int)
    right, bottom = ((middle_mm + reach_mm) / pixel_mm).astype(int)
    caption, still = _axial_still(frame, index, np.s_[top:bottom, left:right])
    marks = [mark._replace(points=mark.points / pixel_mm - corner) for mark in _marks(result.sections, index)]
    return caption, View(still, [0], marks).fit(_SLICE_PX).draw(0, marks)


def _axial_still(frame: AxialFrame, slice_index: int, part: Any = ...) -> tuple[str, Image]:
    _, row_mm, column_mm = frame.spacing_mm
    still = Image(_levels(frame.volume.voxels[slice_index][part])[None], pixel_aspect=column_mm / row_mm)
    facing = ", with the patient's right on the left" if frame.image.oriented else ""
    return f"Slice {frame.own_slice(slice_index)}{facing}", still


def _declined_still(image: Image, result: CarotidResult) -> tuple[str, Image]:
    """The middle axial slice, whichever way the scan was stored."""
    return _axial_still(result.frame, len(result.frame.volume.voxels) // 2) if result.frame else middle_frame(image)


def _tiles(frame: AxialFrame, carotid: Carotid, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Slices' numbers and pictures, evenly spaced from foot to head, with the thickest and the narrowest among them."""
    sections = carotid.sections
    slices, telling = np.unique([section.slice for section in sections]), {_thickest(sections), _narrowest(carotid)}
    spaced = slices[np.linspace(0, len(slices) - 1, min(len(slices), count)).round().astype(int)]
    for index in sorted(telling, key=lambda index: index not in spaced):
        spaced = np.delete(spaced, abs(spaced - index).argmin())
    shown = sorted([*spaced, *telling])
    return ((frame.own_slice(index), _tile(frame, index, _marks(sections, index))) for index in shown)


def draw_tile(frame: AxialFrame, slice_index: int, outlines: Sequence[ColouredContour], title: str) -> np.ndarray:
    """Part of an axial slice around some contours, with the front at the top and the patient's left on the right."""
    marks = [Mark("", _xy(places), colour) for places, colour in outlines]
    return titled(_tile(frame, slice_index, marks), f"{title} {frame.own_slice(slice_index)}")


def _tile(frame: AxialFrame, slice_index: int, marks: Sequence[Mark]) -> np.ndarray:
    points = np.concatenate([mark.points for mark in marks])
    low, high = points.min(axis=0), points.max(axis=0)
    pixel_mm = max(TILE_MM, *(high - low + 4)) / TILE_PX
    corner = (low + high) / 2 - pixel_mm * (TILE_PX - 1) / 2
    _, row_mm, column_mm = frame.spacing_mm
    to_slice = np.column_stack([np.eye(2) * pixel_mm, corner]) / [[column_mm], [row_mm]]
    plane = np.ascontiguousarray(frame.volume.voxels[slice_index], np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    grey = _levels(cv2.warpAffine(plane - plane.min(), to_slice, (TILE_PX, TILE_PX), flags=flags))
    tile = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    for mark in marks:
        draw_mark(tile, mark._replace(points=(mark.points - corner) / pixel_mm))
    return tile


def _levels(plane: np.ndarray) -> np.ndarray:
    """uint8."""
    plane = plane.astype(np.float32) - float(plane.min())
    sample = np.sort(plane[::2, ::2], axis=None)
    return cv2.convertScaleAbs(
        plane, alpha=_WHITE_LEVEL / (float(sample[int(len(sample) * _WHITE_CENTILE / 100)]) or 1)
    )


def _xy(places: np.ndarray) -> np.ndarray:
    return np.column_stack([places.real, places.imag])


def contact_sheet(tiles: list[np.ndarray]) -> np.ndarray:
    tiles = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % TILES_ACROSS)
    return np.vstack([np.hstack(tiles[start : start + TILES_ACROSS]) for start in range(0, len(tiles), TILES_ACROSS)])


def _lumen_chart(result: CarotidResult) -> ReportFigure:
    """Where each artery narrows."""
    series = []
    for side, carotid in sides_of(result):
        points = []
        for measured in carotid.main_branches:
            slices = [section.slice for section in measured.branch.sections]
            points += [*zip(slices, measured.lumen_area_mm2, strict=True), (slices[-1], np.nan)]
        series.append(Series(side, np.reshape(points, (-1, 2)), _SIDE_COLOURS[side]))
    caption = "The lumen along the common and the internal carotid. A line breaks where its artery forks."
    return chart(caption, _slice_axis(result, "Slice, from foot to head"), "Lumen area (mm²)", series)


def _span(result: CarotidResult) -> range:
    slices = [section.slice for section in result.sections]
    return range(min(slices), max(slices) + 1)


def _slice_axis(result: CarotidResult, label: str) -> Axis:
    """From foot to head, with the scan's own numbers."""
    span = _span(result)
    ticks = span[:: -(-len(span) // 7)]
    return Axis(label, (span[0] - 0.5, span[-1] + 0.5), {tick: str(result.frame.own_slice(tick)) for tick in ticks})


def _thickness_maps(result: CarotidResult) -> Iterator[tuple[ReportFigure, np.ndarray]]:
    """The wall unrolled, for each course of vessel: axes, and what goes behind them. The head is at the top."""
    x_axis = Axis("Side of the artery", (0, 4), dict(enumerate(["left", "back", "right", "front"])))
    main, external = {}, {}
    for side, carotid in sides_of(result):
        forks = [measured for measured in carotid.branches if measured.branch.name == "external"]
        main[f"{side} common and internal" if forks else f"{side} carotid"] = carotid.main_branches
        external[f"{side} external"] = forks
    for name, branches in (main | external).items():
        if branches:
            axes = chart(f"Wall thickness: {name}.", x_axis, _slice_axis(result, "Slice"), [])
            yield {**axes, "title": name.capitalize()}, _unrolled(branches, _span(result))


def _unrolled(branches: Sequence[BranchMeasurements], span: range) -> np.ndarray:
    """BGR, and black where the vessel is not."""
    colours = np.zeros((len(span), branches[0].thickness_mm.shape[1], 3), np.uint8)
    for measured in branches:
        rows = [span[-1] - section.slice for section in measured.branch.sections]
        colours[rows] = _in_colour(measured.seen_thickness_mm)
    return cv2.resize(colours, (256, max(len(span), 192)), interpolation=cv2.INTER_NEAREST)


def _in_colour(thickness_mm: np.ndarray) -> np.ndarray:
    levels = np.clip(np.nan_to_num(thickness_mm) * 255 / _THICKEST_SHOWN_MM, 0, 255).astype(np.uint8)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)
    colours[np.isnan(thickness_mm)] = _UNSEEN_COLOUR
    return colours


def _draw_thickness_maps(result: CarotidResult) -> np.ndarray:
    maps = _thickness_maps(result)
    panels = [draw_chart({**axes, "y_label": axes["title"]}, _MAP_SIZE_PX, behind) for axes, behind in maps]
    scale = chart("", Axis("", (0, 1), {}), Axis.spanning("mm", 0, _THICKEST_SHOWN_MM), [])
    bar = draw_chart(scale, (96, _MAP_SIZE_PX[1]), _in_colour(np.linspace(_THICKEST_SHOWN_MM, 0, 256)[:, None]))
    words = "The wall's thickness by slice, with the head at the top."
    return with_caption(np.hstack([*panels, bar]), [(words, WHITE)], {"wall not seen": _UNSEEN_COLOUR})


PICTURES = Pictures(
    Output(write_overlays, (".png", "_thickness.png")), case_figures, declined_still=_declined_still, terms=TERMS
)
