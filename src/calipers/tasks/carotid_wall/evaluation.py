"""Scoring a model against reference labels. What nobody labelled is left out, so it costs a model nothing."""

from __future__ import annotations

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from calipers.errors import CalipersError
from calipers.images.names import unique_stems
from calipers.progress import with_progress
from calipers.tables.writing import write_table
from calipers.tasks.carotid_wall.cases import LabelledCrop, read_case
from calipers.tasks.carotid_wall.challenge import CANVAS_PX, dice, score_slice
from calipers.tasks.carotid_wall.labels import Contours, LabelledScan
from calipers.tasks.carotid_wall.morphometry import distances_to_contour
from calipers.tasks.cases import cases_for
from calipers.transforms.vessel_sections import LUMEN, Section

if TYPE_CHECKING:
    from calipers.runtime.model import Model

Row = dict[str, Any]


def evaluate(folder: Path, model: Model, out: Path) -> Mapping[str, float]:
    """Writes cases.csv, slices.csv and a contact sheet of each scan's labels. The figures are means over cases.

    Where a manifest holds cases out, only those are scored.
    """
    cases = cases_for("carotid-wall", folder)
    cases = [case for case in cases if case.get("split") in ("val", "test")] or cases
    case_rows: list[Row] = []
    slice_rows: list[Row] = []
    stems = unique_stems([Path(case["image"]) for case in cases])
    for case, stem in with_progress(zip(cases, stems, strict=True), "carotid-wall", len(cases)):
        labelled = read_case(case)
        if isinstance(labelled, LabelledCrop):
            figures = score_crop(labelled, model)
        elif any(contours.complete for contours in labelled.contours):
            labelled.write_contact_sheet(out / "labels" / f"{stem}.png")
            figures, rows = score_scan(labelled, model)
            slice_rows += [{"file": case["image"], **row} for row in rows]
        else:
            figures = {}
        case_rows.append({"file": case["image"], "patient": case["patient"], **figures})
    scored = [row for row in case_rows if "ms_per_file" in row]
    if not scored:
        raise CalipersError(f"no slice in {folder} has both a lumen and an outer wall labelled")
    write_table(out / "cases.csv", case_rows)
    summary = {"cases": len(scored), **_means(scored)}
    if slice_rows:  # The challenge averages over slices, and so do these.
        write_table(out / "slices.csv", slice_rows)
        summary |= {"slices": len(slice_rows), **_means(slice_rows)}
    return summary


def score_crop(crop: LabelledCrop, model: Model) -> Row:
    started = time.perf_counter()
    probabilities = model.predict("segmenter", crop.image(model.input_shape("segmenter")[0])[None])[0][0]
    elapsed = time.perf_counter() - started
    lumen, outer = (cv2.resize(plane, crop.mask.shape[::-1]) > 0.5 for plane in probabilities)
    true_lumen, true_outer = crop.regions
    return {"lumen_dice": dice(lumen, true_lumen), "outer_dice": dice(outer, true_outer), "ms_per_file": 1000 * elapsed}


def score_scan(labelled: LabelledScan, model: Model) -> tuple[Row, list[Row]]:
    """Run the whole pipeline with no clicks. Returns the scan's figures, and a row for each reference section."""
    frame = labelled.frame
    started = time.perf_counter()
    predicted = model.measure(frame.image).sections
    elapsed = time.perf_counter() - started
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
    mask, truth = frame.axial(frame.paint(matched))[slices], labelled.complete_mask()[slices]
    figures = {"lumen_dice": dice(mask == LUMEN, truth == LUMEN), "outer_dice": dice(mask > 0, truth > 0)}
    return {**figures, **_means(rows), "ms_per_file": 1000 * elapsed}, rows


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


def _score_section(reference: Contours, section: Section | None, pixel_mm: tuple[float, float]) -> Row:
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


def _means(rows: list[Row]) -> dict[str, float]:
    """Of each column of figures, over the rows that have one."""
    columns: dict[str, list[float]] = {}
    for row in rows:
        for name, value in row.items():
            if isinstance(value, float) and np.isfinite(value):
                columns.setdefault(name, []).append(value)
    return {name: float(np.mean(values)) for name, values in columns.items()}
