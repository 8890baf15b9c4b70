"""The outlined still, a clip's animation and its plot of volume against time, and their part of the report."""

from __future__ import annotations

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from calipers.core.task import Output, Pictures, ReportFigure
from calipers.drawing.animation import thinned, write_animation
from calipers.drawing.captions import caption_of
from calipers.drawing.charts import Series, chart, chart_key, draw_chart
from calipers.drawing.figures import cell, marked_frames, table
from calipers.drawing.marks import Mark, colour_of, key_of
from calipers.drawing.overlays import titled, with_caption, write_overlay, write_picture
from calipers.drawing.text import WHITE
from calipers.drawing.views import View
from calipers.images import Image
from calipers.tasks.left_ventricle.result import SEGMENTS, VentricleResult
from calipers.transforms.cavity_outline import CavityOutline

_LABELS = {label.value: label for label in SEGMENTS}
_CHART_ROWS, _MAX_BEATS_NOTED = 300, 12
_ANIMATION_PX, _STILL_PX = 400, 560
_TERMS = {
    "EF": "Ejection fraction: the share of the end-diastolic volume that a beat expels. It needs a clip, or an exam "
    "with stills of both phases. A second outline's EF would fall in the range beside it 95 times in 100.",
    "EDV, ESV": "The cavity's volumes at end-diastole and at end-systole, by the method of discs.",
    "Biplane": "From the two-chamber (2CH) and the four-chamber (4CH) view together. A single plane is less certain.",
    "Strain": "Global longitudinal strain: the change in the length of the cavity's wall, negative as it shortens.",
    "Indexed": "Divided by the body's surface area, by Mosteller's formula.",
    "px": "Pixels. A picture without a known pixel size has no millimetres or millilitres.",
}


def write_overlays(image: Image, result: VentricleResult, stem: Path) -> list[Path]:
    if len(image.pixels) == 1:
        marks = _marks(result.outlines[0])
        return [
            write_overlay(View(image, [0], marks).fit(_STILL_PX), 0, marks, caption_of(result), Path(f"{stem}.png"))
        ]
    frames, frame_ms = thinned(len(image.pixels), result.frame_times_ms)
    ends = _shown_frames(result)
    every = [mark for _, _, marks in ends for mark in marks]
    view = View(image, [*frames, *(frame for _, frame, _ in ends)], every).fit(_ANIMATION_PX)
    phases = {beat.ed_frame: ", end-diastole" for beat in result.beats}
    phases |= {beat.es_frame: ", end-systole" for beat in result.beats}
    pictures = (
        titled(view.draw(frame, _marks(result.outlines[frame])), f"Frame {frame}{phases.get(frame, '')}")
        for frame in frames
    )
    first = with_caption(next(pictures), caption_of(result), key_of(every))
    panels = np.hstack([titled(view.draw(frame, marks), caption) for caption, frame, marks in ends])
    return [
        write_animation(chain([first], pictures), frame_ms, Path(f"{stem}.gif")),
        write_picture(_above_curve(panels, result, every), Path(f"{stem}.volume.png")),
    ]


def _above_curve(panels: np.ndarray, result: VentricleResult, marks: list[Mark]) -> np.ndarray:
    curve, width_px = _volume_chart(result), 2 * _ANIMATION_PX
    spare_px = width_px - panels.shape[1]
    centred = np.pad(panels, ((0, 0), (spare_px // 2, spare_px - spare_px // 2), (0, 0)))
    drawn = np.vstack([centred, draw_chart(curve, (width_px, _CHART_ROWS))])
    return with_caption(drawn, caption_of(result), key_of(marks) | chart_key(curve))


def _marks(outline: CavityOutline | None) -> list[Mark]:
    if not outline:
        return []
    apex, left, right = outline.keypoints
    return [
        *(Mark(_LABELS[value].name, contour, colour_of(_LABELS[value])) for value, contour in outline.regions()),
        Mark("long axis", np.array([apex, (left + right) / 2]), WHITE, "line"),
        Mark("", outline.keypoints, WHITE, "dots"),
    ]


def _shown_frames(result: VentricleResult) -> list[tuple[str, int, list[Mark]]]:
    """With captions and marks: the typical beat's two ends or, without a beat, the first frame that has an outline."""
    if result.ed_frame is not None and result.es_frame is not None:
        ends = {"End-diastole": result.ed_frame, "End-systole": result.es_frame}
        frames = {f"{name}, frame {frame}": frame for name, frame in ends.items()}
    else:
        first = next(frame for frame, outline in enumerate(result.outlines) if outline)
        frames = {f"Frame {first}" if len(result.outlines) > 1 else "": first}
    return [(caption, frame, _marks(result.outlines[frame])) for caption, frame in frames.items()]


def _volume_chart(result: VentricleResult) -> ReportFigure:
    volumes = np.array([cavity.volume if cavity else np.nan for cavity in result.cavities])
    volumes = volumes / 1000 if result.calibrated else 100 * volumes / np.nanmax(volumes)
    times = np.arange(len(volumes)) if result.frame_times_ms is None else result.frame_times_ms / 1000
    points, beats = np.column_stack([times, volumes]), result.beats
    fractions = [f"{beat.ef_percent:.0f}%" for beat in beats] if len(beats) <= _MAX_BEATS_NOTED else []
    series = [
        Series("", points, "#8494a7"),
        Series("end-diastole", points[[beat.ed_frame for beat in beats]], "#e0457b", "dots"),
        Series("end-systole", points[[beat.es_frame for beat in beats]], "#9467f5", "dots", fractions),
    ]
    return chart(
        "The cavity's volume, with each beat's EF." if fractions else "The cavity's volume.",
        "Frame" if result.frame_times_ms is None else "Time (s)",
        "Volume (mL)" if result.calibrated else "Volume (% of largest)",
        series,
    )


def case_figures(image: Image, result: VentricleResult) -> list[ReportFigure]:
    figures = marked_frames(image, _shown_frames(result))
    return [*figures, _volume_chart(result)] if len(result.outlines) > 1 else figures


def exam_figures(exam: Any) -> list[ReportFigure]:
    planes = "biplane" if exam.planes == 2 else "single plane"
    ejection = cell("{:.0f}% ({:.0f} to {:.0f})", exam.ef_percent, exam.ef_low_percent, exam.ef_high_percent)
    sizes = [
        ("End-diastolic volume (EDV)", "mL", exam.edv_ml, exam.edv_index),
        ("End-systolic volume (ESV)", "mL", exam.esv_ml, exam.esv_index),
        ("Stroke volume", "mL", exam.stroke_volume_ml, exam.stroke_volume_index),
        ("Left atrial volume", "mL", exam.la_volume_ml, exam.la_volume_index),
        ("Left ventricular mass", "g", exam.lv_mass_g, exam.lv_mass_index),
    ]
    rows = [
        [f"Ejection fraction (EF), {planes}", ejection, ""],
        *(
            [name, cell("{:.0f} " + unit, size), cell(f"{{:.0f}} {unit}/m²", index)]
            for name, unit, size, index in sizes
        ),
        ["Global longitudinal strain", cell("{:.0f}%", exam.gls_percent), ""],
        ["Body surface area", cell("{:.2f} m²", exam.bsa_m2), ""],
    ]
    return [table(["Measurement", "Value", "Indexed"], rows)]


PICTURES = Pictures(
    Output(write_overlays, (".png", ".gif", ".volume.png")), case_figures, exam_figures=exam_figures, terms=_TERMS
)
