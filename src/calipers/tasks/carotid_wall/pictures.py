"""The contact sheet of contours and the thickness map."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from calipers.core.task import Output, Pictures, ReportFigure
from calipers.drawing.figures import ColouredContour, picture
from calipers.drawing.overlays import (
    WHITE,
    caption_of,
    colour_of,
    draw_line,
    with_caption,
    write_picture,
)
from calipers.images import Image, to_uint8
from calipers.tasks.carotid_wall.geometry import AxialFrame
from calipers.tasks.carotid_wall.morphometry import BranchMeasurements
from calipers.tasks.carotid_wall.result import SEGMENTS, CarotidResult

LUMEN_COLOUR, OUTER_COLOUR = map(colour_of, SEGMENTS)
TILE_PX, TILE_MM, TILES_ACROSS = 160, 28.0, 8
MAP_WIDTH_PX, MAP_HEIGHT_PX, MARGIN_PX = 216, 480, 48
THICKEST_SHOWN_MM = 5


def write_overlays(image: Image, result: CarotidResult, stem: Path) -> list[Path]:
    lines = caption_of(result)
    paths = [write_picture(with_caption(contact_sheet(_contour_tiles(result, 2)), lines), Path(f"{stem}.png"))]
    if result.frame.calibrated:
        paths.append(write_picture(thickness_map(result), Path(f"{stem}_thickness.png")))
    return paths


def case_figures(image: Image, result: CarotidResult) -> list[ReportFigure]:
    sheet = contact_sheet(_contour_tiles(result, 1))
    figures = [picture("Lumen (red) and outer wall (yellow), from foot to head", sheet)]
    return [*figures, picture("Thickness map", thickness_map(result))] if result.frame.calibrated else figures


def _contour_tiles(result: CarotidResult, rows: int) -> list[np.ndarray]:
    """Some rows for each side, evenly spaced from foot to head, with the thickest wall's slice among them."""
    tiles = []
    for side, carotid in result.carotids.items():
        slices = np.unique([section.slice for section in carotid.sections])
        shown = slices[np.linspace(0, len(slices) - 1, min(len(slices), rows * TILES_ACROSS)).round().astype(int)]
        thickest = max(carotid.sections, key=lambda section: (section.outer - section.lumen).max()).slice
        shown[abs(shown - thickest).argmin()] = thickest
        for index in shown:
            sections = [section for section in carotid.sections if section.slice == index]
            outlines = [(section.lumen_points, LUMEN_COLOUR) for section in sections]
            outlines += [(section.outer_points, OUTER_COLOUR) for section in sections]
            tiles.append(draw_tile(result.frame, index, outlines, side))
        tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % TILES_ACROSS)
    return tiles


def draw_tile(frame: AxialFrame, slice_index: int, outlines: Sequence[ColouredContour], title: str) -> np.ndarray:
    """Part of an axial slice around some contours, with the front at the top and the patient's left on the right."""
    points = np.concatenate([points for points, _ in outlines])
    low, high = complex(points.real.min(), points.imag.min()), complex(points.real.max(), points.imag.max())
    pixel_mm = max(TILE_MM, (high - low).real + 4, (high - low).imag + 4) / TILE_PX
    corner = (low + high) / 2 - (1 + 1j) * pixel_mm * (TILE_PX - 1) / 2
    _, row_mm, column_mm = frame.spacing_mm
    to_slice = np.array([[pixel_mm, 0, corner.real], [0, pixel_mm, corner.imag]]) / [[column_mm], [row_mm]]
    plane = np.ascontiguousarray(frame.volume.voxels[slice_index], np.float32)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    grey = cv2.warpAffine(plane - plane.min(), to_slice, (TILE_PX, TILE_PX), flags=flags)
    tile = cv2.cvtColor(to_uint8(grey), cv2.COLOR_GRAY2BGR)
    for outline, colour in outlines:
        draw_line(tile, ((outline - corner) / pixel_mm).view(float).reshape(-1, 2), colour, closed=True)
    tile[:16] = tile[:16] // 3
    _write(tile, f"{title} {frame.own_slice(slice_index)}", 3, 12)
    return tile


def contact_sheet(tiles: list[np.ndarray]) -> np.ndarray:
    tiles = tiles + [np.zeros_like(tiles[0])] * (-len(tiles) % TILES_ACROSS)
    return np.vstack([np.hstack(tiles[start : start + TILES_ACROSS]) for start in range(0, len(tiles), TILES_ACROSS)])


def thickness_map(result: CarotidResult) -> np.ndarray:
    """The wall unrolled: angle across, and slices from the head down. One panel for each course of vessel."""
    slices = [section.slice for section in result.sections]
    span = range(min(slices), max(slices) + 1)
    panels = []
    for side, carotid in result.carotids.items():
        forked = any(measured.branch.name == "external" for measured in carotid.branches)
        title = f"{side} common, internal" if forked else side
        panels.append(_map_panel(result.frame, carotid.main_branches, span, title))
        if forked:
            external = [measured for measured in carotid.branches if measured.branch.name == "external"]
            panels.append(_map_panel(result.frame, external, span, f"{side} external"))
    legend = "Wall thickness by slice and direction: the patient's left (L), back (P), right (R) and front (A)."
    return with_caption(np.hstack([*panels, _colour_bar()]), [(legend, WHITE)])


def _map_panel(frame: AxialFrame, branches: list[BranchMeasurements], span: range, title: str) -> np.ndarray:
    thickness = np.full((len(span), branches[0].thickness_mm.shape[1]), np.nan)
    for measured in branches:
        thickness[[span[-1] - section.slice for section in measured.branch.sections]] = measured.thickness_mm
    panel = _framed(thickness, MAP_WIDTH_PX)
    _write(panel, title, MARGIN_PX, MARGIN_PX - 10)
    for quarter, letter in enumerate("LPRA"):
        _write(panel, letter, MARGIN_PX - 3 + quarter * MAP_WIDTH_PX // 4, MARGIN_PX + MAP_HEIGHT_PX + 16)
    for row in np.unique(np.linspace(0, len(span) - 1, 7).round().astype(int)):
        _write(
            panel, f"{frame.own_slice(span[-1] - row):4}", 6, MARGIN_PX + 4 + (row + 0.5) * MAP_HEIGHT_PX / len(span)
        )
    return panel


def _colour_bar() -> np.ndarray:
    bar = _framed(np.linspace(THICKEST_SHOWN_MM, 0, 256)[:, None], 20)
    for millimetres in range(THICKEST_SHOWN_MM + 1):
        _write(bar, f"{millimetres} mm", 6, MARGIN_PX + 4 + MAP_HEIGHT_PX * (1 - millimetres / THICKEST_SHOWN_MM))
    return bar


def _framed(thickness_mm: np.ndarray, width_px: int) -> np.ndarray:
    """Thickness in colour, black where there is none, with margins for labels."""
    levels = np.clip(np.nan_to_num(thickness_mm) * 255 / THICKEST_SHOWN_MM, 0, 255).astype(np.uint8)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS)
    colours[np.isnan(thickness_mm)] = 0
    colours = cv2.resize(colours, (width_px, MAP_HEIGHT_PX), interpolation=cv2.INTER_NEAREST)
    return np.pad(colours, ((MARGIN_PX, 24), (MARGIN_PX, 10), (0, 0)))


def _write(canvas: np.ndarray, text: str, x: float, y: float) -> None:
    cv2.putText(canvas, text, (round(x), round(y)), cv2.FONT_HERSHEY_SIMPLEX, 0.42, WHITE, 1, cv2.LINE_AA)


PICTURES = Pictures(Output(write_overlays, (".png", "_thickness.png")), case_figures)
