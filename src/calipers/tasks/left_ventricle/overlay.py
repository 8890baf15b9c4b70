"""The outlined still, or a clip's animation and its plot of volume against time."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from calipers.files import replacing
from calipers.images import Image, to_uint8
from calipers.outputs.drawing import STATUS_COLOURS, WHITE, Colour, draw_line, with_caption, write_picture
from calipers.tasks.left_ventricle.outlines import Outline
from calipers.tasks.left_ventricle.result import VentricleResult, headline
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM
from calipers.transforms.ventricle_views import View

if TYPE_CHECKING:
    import PIL.Image

COLOURS: dict[int, Colour] = {CAVITY: (80, 230, 255), MYOCARDIUM: (255, 170, 60), ATRIUM: (220, 120, 230)}
VOLUME_COLOUR, ED_COLOUR, ES_COLOUR = "#4c78a8", "#e45756", "#54a24b"
_ANIMATION_PX, _STILL_PX = 480, 640
_MAX_ANIMATION_FRAMES = 400
_UNTIMED_FRAME_MS, _SHORTEST_GIF_FRAME_MS = 50, 20  # browsers slow down anything shorter


def write_overlays(image: Image, result: VentricleResult, stem: Path) -> list[Path]:
    frames = to_uint8(image.pixels)
    if len(frames) == 1 or not result.outlines:
        picture = _drawn(frames[0], next(iter(result.outlines), None), _view(image, _STILL_PX))
        return [write_picture(with_caption(picture, _caption(result)), Path(f"{stem}.png"))]
    return [
        _write_animation(frames, result, _view(image, _ANIMATION_PX), Path(f"{stem}.gif")),
        _write_plot(frames, result, _view(image, _ANIMATION_PX), Path(f"{stem}.volume.png")),
    ]


def _view(image: Image, longer_side: int) -> View:
    """The whole frame in its true proportions."""
    rows, columns = image.pixels.shape[1:]
    extent = np.array([rows, columns]) * image.pixel_shape[::-1]
    height, width = np.maximum(np.rint(extent * longer_side / extent.max()), 64).astype(int).tolist()
    return View(np.eye(2, 3), (rows, columns)).resized((height, width))


def _caption(result: VentricleResult) -> list[tuple[str, Colour]]:
    verdict = (f"{result.status}: {result.reason}".removesuffix(": "), STATUS_COLOURS[result.status])
    return [(headline(result), WHITE), verdict] if result.outlines else [verdict]


def _drawn(frame: np.ndarray, outline: Outline | None, view: View) -> np.ndarray:
    picture = cv2.cvtColor(view.sample(frame), cv2.COLOR_GRAY2BGR)
    if outline:
        for label, contour in outline.regions():
            draw_line(picture, view.from_frame(contour), COLOURS[label], closed=True)
        apex, left, right = view.from_frame(outline.keypoints)
        draw_line(picture, np.array([apex, (left + right) / 2]), WHITE)
        for x, y in np.rint([apex, left, right]).astype(int).tolist():
            cv2.circle(picture, (x, y), 3, WHITE, cv2.FILLED, cv2.LINE_AA)
    return picture


def _write_animation(frames: np.ndarray, result: VentricleResult, view: View, path: Path) -> Path:
    """Long or fast clips are thinned, and still play at their own speed."""
    times_ms = np.arange(len(frames)) * _UNTIMED_FRAME_MS if result.frame_times_ms is None else result.frame_times_ms
    frame_ms = max(float(np.median(np.diff(times_ms))), 1e-3)
    step = int(np.ceil(max(len(frames) / _MAX_ANIMATION_FRAMES, min(_SHORTEST_GIF_FRAME_MS / frame_ms, 4))))
    rows, palette = result.frame_rows(), _palette()

    def picture(frame: int) -> PIL.Image.Image:
        drawn = _drawn(frames[frame], result.outlines[frame], view)
        words = f"frame {frame} {rows[frame]['phase']}"
        return _indexed(with_caption(drawn, [(words, WHITE), *_caption(result)]), palette)

    rest = map(picture, range(step, len(frames), step))
    duration_ms = max(round(step * frame_ms, -1), _SHORTEST_GIF_FRAME_MS)
    with replacing(path) as partial:
        picture(0).save(partial, save_all=True, append_images=rest, duration=duration_ms, loop=0, optimize=False)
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


def volume_curve(result: VentricleResult) -> tuple[np.ndarray, str, str]:
    """A (time, volume) point for each frame, with NaN where there is no outline, and the two axes' labels."""
    volumes = np.array([cavity.volume if cavity else np.nan for cavity in result.cavities])
    volumes = volumes / 1000 if result.calibrated else 100 * volumes / np.nanmax(volumes)
    times = np.arange(len(volumes)) if result.frame_times_ms is None else result.frame_times_ms / 1000
    time_label = "Frame" if result.frame_times_ms is None else "Time (s)"
    return (
        np.column_stack([times, volumes]),
        time_label,
        "Volume (mL)" if result.calibrated else "Volume (% of the largest)",
    )


def _write_plot(frames: np.ndarray, result: VentricleResult, view: View, path: Path) -> Path:
    from matplotlib.figure import Figure

    points, time_label, volume_label = volume_curve(result)
    times, volumes = points.T
    figure = Figure(figsize=(8, 6.5 if result.beats else 3.5), layout="constrained")
    panels = figure.subplot_mosaic("DS;VV" if result.beats else "V")
    axes = panels["V"]
    axes.plot(times, volumes, color=VOLUME_COLOUR)
    for panel, shown, chosen, name, marker, colour in (
        ("D", result.ed_frame, [beat.ed_frame for beat in result.beats], "End-diastole", "^", ED_COLOUR),
        ("S", result.es_frame, [beat.es_frame for beat in result.beats], "End-systole", "v", ES_COLOUR),
    ):
        if shown is not None:
            axes.plot(times[chosen], volumes[chosen], marker, color=colour, label=name)
            axes.legend(loc="lower left", ncols=2)
            panels[panel].imshow(_drawn(frames[shown], result.outlines[shown], view)[..., ::-1])
            panels[panel].set(title=f"{name}, frame {shown}", xticks=[], yticks=[])
    for beat in result.beats if len(result.beats) <= 12 else ():
        place = (times[beat.es_frame], volumes[beat.es_frame])
        axes.annotate(f"{beat.ef_percent:.0f}%", place, (0, -16), textcoords="offset points", ha="center")
    axes.set(xlabel=time_label, ylabel=volume_label, ylim=(0, None))
    figure.suptitle(f"{headline(result)} ({result.status})")
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)
    return path
