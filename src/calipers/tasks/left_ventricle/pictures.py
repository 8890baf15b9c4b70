"""The outlined still, a clip's animation and its plot of volume against time, and their part of the report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from calipers.core.task import Output, Pictures, ReportFigure
from calipers.drawing.charts import Series, chart, draw_chart
from calipers.drawing.figures import close_up, picture
from calipers.drawing.overlays import (
    STATUS_COLOURS,
    WHITE,
    caption_of,
    colour_of,
    draw_line,
    with_caption,
    write_picture,
)
from calipers.files import replacing
from calipers.images import Image, to_uint8
from calipers.tasks.left_ventricle.result import SEGMENTS, VentricleResult
from calipers.transforms.cavity_outline import CavityOutline
from calipers.transforms.windows import Window

if TYPE_CHECKING:
    import PIL.Image

COLOURS = {label.value: colour_of(label) for label in SEGMENTS}
_CHART_ROWS, _MAX_BEATS_NOTED = 320, 12
_ANIMATION_PX, _STILL_PX = 480, 640
_MAX_ANIMATION_FRAMES = 400
_UNTIMED_FRAME_MS, _SHORTEST_GIF_FRAME_MS = 50, 20  # browsers slow down anything shorter


def write_overlays(image: Image, result: VentricleResult, stem: Path) -> list[Path]:
    frames = to_uint8(image.pixels)
    if len(frames) == 1:
        drawn = _drawn(frames[0], result.outlines[0], _whole_frame(image, _STILL_PX))
        return [write_picture(with_caption(drawn, caption_of(result)), Path(f"{stem}.png"))]
    return [
        _write_animation(frames, result, _whole_frame(image, _ANIMATION_PX), Path(f"{stem}.gif")),
        _write_plot(frames, result, _whole_frame(image, _ANIMATION_PX), Path(f"{stem}.volume.png")),
    ]


def _whole_frame(image: Image, longer_side: int) -> Window:
    """The whole frame in its true proportions."""
    rows, columns = image.pixels.shape[1:]
    extent = np.array([rows, columns]) * image.pixel_shape[::-1]
    height, width = np.maximum(np.rint(extent * longer_side / extent.max()), 64).astype(int).tolist()
    return Window(np.eye(2, 3), (rows, columns)).resized((height, width))


def _drawn(frame: np.ndarray, outline: CavityOutline | None, window: Window) -> np.ndarray:
    picture = cv2.cvtColor(window.sample(frame), cv2.COLOR_GRAY2BGR)
    if outline:
        for label, contour in outline.regions():
            draw_line(picture, window.from_frame(contour), COLOURS[label], closed=True)
        apex, left, right = window.from_frame(outline.keypoints)
        draw_line(picture, np.array([apex, (left + right) / 2]), WHITE)
        for x, y in np.rint([apex, left, right]).astype(int).tolist():
            cv2.circle(picture, (x, y), 3, WHITE, cv2.FILLED, cv2.LINE_AA)
    return picture


def _write_animation(frames: np.ndarray, result: VentricleResult, window: Window, path: Path) -> Path:
    """Long or fast clips are thinned, and still play at their own speed."""
    times_ms = np.arange(len(frames)) * _UNTIMED_FRAME_MS if result.frame_times_ms is None else result.frame_times_ms
    frame_ms = max(float(np.median(np.diff(times_ms))), 1e-3)
    step = int(np.ceil(max(len(frames) / _MAX_ANIMATION_FRAMES, min(_SHORTEST_GIF_FRAME_MS / frame_ms, 4))))
    rows, palette = result.frame_rows(), _palette()

    def animation_frame(frame: int) -> PIL.Image.Image:
        drawn = _drawn(frames[frame], result.outlines[frame], window)
        words = f"frame {frame} {rows[frame]['phase']}"
        return _indexed(with_caption(drawn, [(words, WHITE), *caption_of(result)]), palette)

    rest = map(animation_frame, range(step, len(frames), step))
    duration_ms = max(round(step * frame_ms, -1), _SHORTEST_GIF_FRAME_MS)
    with replacing(path) as partial:
        animation_frame(0).save(
            partial, save_all=True, append_images=rest, duration=duration_ms, loop=0, optimize=False
        )
    return path


def _palette() -> PIL.Image.Image:
    """Greys, and each drawing colour fading into them. One fixed palette is quick, and does not flicker."""
    import PIL.Image

    colours = [(level,) * 3 for level in np.linspace(0, 255, 64)]
    for colour in (*COLOURS.values(), *STATUS_COLOURS.values()):
        for share in (0.25, 0.5, 0.75, 1.0):
            colours += [share * np.array(colour[::-1]) + (1 - share) * grey for grey in (0, 70, 140, 210)]
    palette = PIL.Image.new("P", (1, 1))
    palette.putpalette(np.rint(colours).astype(np.uint8).tobytes())
    return palette


def _indexed(picture: np.ndarray, palette: PIL.Image.Image) -> PIL.Image.Image:
    import PIL.Image

    rgb = PIL.Image.fromarray(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))
    return rgb.quantize(palette=palette, dither=PIL.Image.Dither.NONE)


def shown_frames(result: VentricleResult) -> dict[str, int]:
    """By caption: the typical beat's two ends or, without a beat, the first frame that has an outline."""
    if result.ed_frame is not None and result.es_frame is not None:
        ends = {"End-diastole": result.ed_frame, "End-systole": result.es_frame}
        return {f"{name}, frame {frame}": frame for name, frame in ends.items()}
    first = next(frame for frame, outline in enumerate(result.outlines) if outline)
    return {f"Frame {first}" if len(result.outlines) > 1 else "The ventricle": first}


def volume_chart(result: VentricleResult, size: tuple[int, int]) -> ReportFigure:
    volumes = np.array([cavity.volume if cavity else np.nan for cavity in result.cavities])
    volumes = volumes / 1000 if result.calibrated else 100 * volumes / np.nanmax(volumes)
    times = np.arange(len(volumes)) if result.frame_times_ms is None else result.frame_times_ms / 1000
    points, beats = np.column_stack([times, volumes]), result.beats
    fractions = [f"{beat.ef_percent:.0f}%" for beat in beats] if len(beats) <= _MAX_BEATS_NOTED else []
    series = [
        Series("", points, "#4c78a8"),
        Series("End-diastole", points[[beat.ed_frame for beat in beats]], "#e45756", "dots"),
        Series("End-systole", points[[beat.es_frame for beat in beats]], "#54a24b", "dots", fractions),
    ]
    time_label = "Frame" if result.frame_times_ms is None else "Time (s)"
    return chart(
        "Volume curve", time_label, "Volume (mL)" if result.calibrated else "Volume (% of largest)", series, size
    )


def _write_plot(frames: np.ndarray, result: VentricleResult, window: Window, path: Path) -> Path:
    panels = [
        with_caption(_drawn(frames[frame], result.outlines[frame], window), [(caption, WHITE)])
        for caption, frame in shown_frames(result).items()
    ]
    width, height = 2 * _ANIMATION_PX, max(map(len, panels))
    above = np.hstack([np.pad(panel, ((0, height - len(panel)), (0, 0), (0, 0))) for panel in panels])
    spare = width - above.shape[1]
    above = np.pad(above, ((0, 0), (spare // 2, spare - spare // 2), (0, 0)))
    below = draw_chart(volume_chart(result, (width, _CHART_ROWS)))
    return write_picture(with_caption(np.vstack([above, below]), caption_of(result)), path)


def case_figures(image: Image, result: VentricleResult) -> list[ReportFigure]:
    frames = shown_frames(result)
    drawn = {
        frame: [(contour, COLOURS[label]) for label, contour in outline.regions()]
        for frame in frames.values()
        if (outline := result.outlines[frame])
    }
    every = [outline for outlines in drawn.values() for outline in outlines]  # so that the frames share a scale
    figures = [picture(caption, close_up(image, frame, drawn[frame], every)) for caption, frame in frames.items()]
    return [*figures, volume_chart(result, (440, 240))] if len(result.outlines) > 1 else figures


PICTURES = Pictures(Output(write_overlays, (".png", ".gif", ".volume.png")), case_figures)
