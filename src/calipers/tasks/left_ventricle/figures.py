"""The ventricle's part of the report: its outlines, and a clip's volume curve."""

from __future__ import annotations

from calipers.images import Image
from calipers.outputs.figures import Figure, Series, chart, close_up, picture
from calipers.tasks.left_ventricle.overlay import COLOURS, ED_COLOUR, ES_COLOUR, VOLUME_COLOUR, volume_curve
from calipers.tasks.left_ventricle.result import VentricleResult


def case_figures(image: Image, result: VentricleResult) -> list[Figure]:
    first = next(frame for frame, outline in enumerate(result.outlines) if outline)
    frames = {f"Frame {first}" if len(result.outlines) > 1 else "The ventricle": first}
    if result.ed_frame is not None and result.es_frame is not None:
        frames = {f"End-diastole, frame {result.ed_frame}": result.ed_frame}
        frames[f"End-systole, frame {result.es_frame}"] = result.es_frame
    drawn = {
        frame: [(contour, COLOURS[label]) for label, contour in outline.regions()]
        for frame in frames.values()
        if (outline := result.outlines[frame])
    }
    every = [outline for outlines in drawn.values() for outline in outlines]  # so that the frames share a scale
    figures = [picture(caption, close_up(image, frame, drawn[frame], every)) for caption, frame in frames.items()]
    return [*figures, _volume_chart(result)] if len(result.outlines) > 1 else figures


def _volume_chart(result: VentricleResult) -> Figure:
    points, time_label, volume_label = volume_curve(result)
    series = [
        Series("", points, VOLUME_COLOUR),
        Series("End-diastole", points[[beat.ed_frame for beat in result.beats]], ED_COLOUR, "dots"),
        Series("End-systole", points[[beat.es_frame for beat in result.beats]], ES_COLOUR, "dots"),
    ]
    return chart("Volume curve", time_label, volume_label, series, (400, 240))
