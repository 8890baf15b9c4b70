"""Scoring a model against reference labels. What nobody labelled is left out, so it costs a model nothing."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from calipers.core.scores import Prediction, ScoredCase, Scores, Scoring, Tables, dice, means
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.tasks.carotid_wall.cases import LabelledCrop, crop_input
from calipers.tasks.carotid_wall.challenge import CANVAS_PX, WEIGHTS, score_slice
from calipers.tasks.carotid_wall.labels import Contours, LabelledScan
from calipers.tasks.carotid_wall.morphometry import distances_to_contour
from calipers.tasks.carotid_wall.result import CarotidResult
from calipers.transforms.vessel_sections import LUMEN, WALL, Section

if TYPE_CHECKING:
    from calipers.runtime.model import Model

_OF_SLICES = ("slices_found", "challenge_score", "wall_dice", *WEIGHTS, "thickness_error_mm", "thickness_bias_mm")


def _measure(image: Image, model: Model) -> CarotidResult:
    """A scan goes through the whole pipeline with no clicks, and a 2D crop through the segmenter alone."""
    if len(image.pixels) > 1:
        return model.measure(image)
    (pixels,) = image.pixels
    probabilities = model.predict("segmenter", crop_input(pixels, model.input_shape("segmenter")[0])[None])[0][0]
    lumen, outer = (cv2.resize(plane, pixels.shape[::-1]) > 0.5 for plane in probabilities)
    return CarotidResult(measured_mask=np.where(lumen, LUMEN, outer * WALL).astype(np.uint8)[None])


def _score(prediction: Prediction) -> ScoredCase:
    labelled, result = prediction.labelled, prediction.result
    if isinstance(labelled, LabelledCrop):
        return ScoredCase(_region_dice(result.mask[0], labelled.mask), [])
    if not any(contours.complete for contours in labelled.contours):
        return ScoredCase({}, [])
    if prediction.stem:
        labelled.write_contact_sheet(Path(f"{prediction.stem}.png"))
    return _score_scan(labelled, result.sections)


def _score_scan(labelled: LabelledScan, predicted: list[Section]) -> ScoredCase:
    """Keeps a row for each reference section."""
    frame = labelled.frame
    references = [contours for contours in labelled.contours if contours.complete]
    # QVS points are scored on the challenge's canvas, and a mask's on its own pixels.
    zoom = CANVAS_PX / max(frame.volume.voxels.shape[1:]) if labelled.mask is None else 1
    pixel_mm = (frame.spacing_mm[1] / zoom, frame.spacing_mm[2] / zoom)
    matched, rows = [], []
    for reference in references:
        matches = _matches(reference, predicted)
        matched += matches
        row = _score_section(reference, matches[0] if matches else None, pixel_mm)
        if not reference.scored:
            del row["challenge_score"]
        rows.append({"vessel": reference.vessel, "slice": frame.own_slice(reference.slice), **row})
    slices = sorted({reference.slice for reference in references})
    scores = _region_dice(frame.axial(frame.paint(matched))[slices], labelled.complete_mask()[slices])
    for column in _OF_SLICES:
        if values := [row[column] for row in rows if np.isfinite(row.get(column, np.nan))]:
            scores[column] = float(np.mean(values))
    return ScoredCase(scores, rows)


def _region_dice(mask: np.ndarray, truth: np.ndarray) -> Scores:
    return {"lumen_dice": dice(mask == LUMEN, truth == LUMEN), "outer_dice": dice(mask > 0, truth > 0)}


def _matches(reference: Contours, predicted: list[Section]) -> list[Section]:
    """The predicted sections of the reference's vessel, the nearest first. Another vessel is unknown, not wrong."""
    assert reference.lumen is not None
    centre, radius = reference.lumen.mean(), abs(reference.lumen - reference.lumen.mean()).max()
    sections = [
        section
        for section in predicted
        if section.slice == reference.slice
        and (section.beyond(section.lumen, centre) < 0.5 or abs(section.centre - centre) < radius)
    ]
    return sorted(sections, key=lambda section: abs(section.centre - centre))


def _score_section(reference: Contours, section: Section | None, pixel_mm: tuple[float, float]) -> Scores:
    assert reference.lumen is not None and reference.outer is not None
    if section is None:
        return {"slices_found": 0.0, "challenge_score": 0.0}
    pairs = (section.lumen_points, section.outer_points), (reference.lumen, reference.outer)
    lumen, outer, true_lumen, true_outer = (
        polygon.real / pixel_mm[1] + 1j * polygon.imag / pixel_mm[0] for pair in pairs for polygon in pair
    )
    thickness, true_thickness = (distances_to_contour(pair[1], pair[0]).mean() for pair in pairs)
    return {
        "slices_found": 1.0,
        **score_slice((lumen, outer), (true_lumen, true_outer)),
        "thickness_error_mm": float(abs(thickness - true_thickness)),
        "thickness_bias_mm": float(thickness - true_thickness),
    }


def _tables(scored: Sequence[ScoredCase]) -> Tables:
    if not any("lumen_dice" in each.scores for each in scored):
        raise CalipersError("no slice has both a lumen and an outer wall labelled")
    return {
        "slices": [
            {"file": scores["file"], "patient": scores["patient"], **row} for scores, rows in scored for row in rows
        ]
    }


def _figures(tables: Tables) -> dict[str, float]:
    """The challenge averages over slices, and so do these."""
    return {"slices": len(tables["slices"]), **means(tables["slices"], _OF_SLICES)} if tables["slices"] else {}


SCORING = Scoring(
    score=_score,
    averaged=("lumen_dice", "outer_dice"),
    headline=("lumen_dice", "outer_dice", "challenge_score", "thickness_error_mm"),
    tables=_tables,
    figures=_figures,
    measure=_measure,
)
