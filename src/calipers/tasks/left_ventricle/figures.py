"""The ventricle's part of the report: its outlines, and a clip's volume curve."""

from __future__ import annotations

from calipers.images import Image
from calipers.outputs.figures import Figure, close_up, picture
from calipers.tasks.left_ventricle.overlay import COLOURS, shown_frames, volume_chart
from calipers.tasks.left_ventricle.result import VentricleResult


def case_figures(image: Image, result: VentricleResult) -> list[Figure]:
    frames = shown_frames(result)
    drawn = {
        frame: [(contour, COLOURS[label]) for label, contour in outline.regions()]
        for frame in frames.values()
        if (outline := result.outlines[frame])
    }
    every = [outline for outlines in drawn.values() for outline in outlines]  # so that the frames share a scale
    figures = [picture(caption, close_up(image, frame, drawn[frame], every)) for caption, frame in frames.items()]
    return [*figures, volume_chart(result, (440, 240))] if len(result.outlines) > 1 else figures
