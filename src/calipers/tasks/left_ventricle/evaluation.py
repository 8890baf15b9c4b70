"""Scoring ventricles against reference masks, with the same exam rule on both."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from calipers.core.annotation import mask_or_empty
from calipers.core.exam import Exam, ExamFile
from calipers.core.scores import (
    Agreement,
    Prediction,
    ScoredCase,
    Scores,
    Scoring,
    Tables,
    compared,
    dice,
    hausdorff,
    means,
)
from calipers.errors import CalipersError
from calipers.tasks.left_ventricle.exam import EXAMS
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM

_DICE_LABELS = {"dice": CAVITY, "myocardium_dice": MYOCARDIUM, "atrium_dice": ATRIUM}
_FIGURES = {
    "ef": "ef_percent",
    "edv": "edv_ml",
    "esv": "esv_ml",
    "gls": "gls_percent",
    "la_volume": "la_volume_ml",
    "lv_mass": "lv_mass_g",
}


def _score(prediction: Prediction) -> ScoredCase:
    """Only the frames that were drawn count. A declined heart has a Dice of 0, and no other score."""
    (image, masks), result = prediction.labelled, prediction.result
    reference, predicted = prediction.model.task.measure_mask(image, masks), mask_or_empty(result, image)
    scores = result.values(["confidence"])
    drawn = np.flatnonzero((masks == CAVITY).any(axis=(1, 2)))
    for name, label in _DICE_LABELS.items():
        if (masks[drawn] == label).any() and (label == CAVITY or predicted.max() > CAVITY):
            scores[name] = float(np.mean([dice(predicted[frame] == label, masks[frame] == label) for frame in drawn]))
    contours = [
        (ours.contour, theirs.contour)
        for ours, theirs in zip(result.outlines, reference.outlines, strict=False)
        if ours and theirs
    ]
    if contours and (spacing_mm := image.calibration_at(contours[0][1]).spacing_mm):
        scores["hausdorff_mm"] = max(hausdorff(ours * spacing_mm, theirs * spacing_mm) for ours, theirs in contours)
    if stated_view := prediction.case.get("view"):
        scores["view_recognised"] = float(result.view == stated_view)
    view, phase = prediction.case.get("view") or "4CH", prediction.case.get("phase") or ""
    return ScoredCase(scores, [_exam_file(side, view, phase) for side in (result, reference)])


def _exam_file(result: VentricleResult, view: str, phase: str) -> ExamFile:
    """Without its outlines, which would fill the memory."""
    return EXAMS.file(result, view, phase)._replace(result=replace(result, outlines=(), measured_mask=None))


def _tables(scored: Sequence[ScoredCase]) -> Tables:
    """An exam is a labelled clip, or a patient's ED and ES stills: biplane if both views have them."""
    exams = []
    stills: dict[str, dict[tuple[str, str], ScoredCase]] = defaultdict(dict)
    for each in scored:
        patient, reference = each.scores["patient"], each.kept[1]
        if reference.result.ef_percent is not None:
            exams.append([each])
        elif reference.phase and len(reference.result.cavities) == 1:
            key = (reference.view, reference.phase)
            if stills[patient].setdefault(key, each) is not each:
                raise CalipersError(f"{patient} has two {' '.join(key)} stills; name each examination apart")
    for found in stills.values():
        if paired := [each for (view, _), each in found.items() if (view, "ED") in found and (view, "ES") in found]:
            exams.append(paired)
    return {"exams": list(map(_score_exam, exams))}


def _score_exam(parts: Sequence[ScoredCase]) -> Scores:
    patient = parts[0].scores["patient"]
    exam, reference = (EXAMS.measure(Exam(patient, [part.kept[side] for part in parts])) for side in (0, 1))
    if len(parts) > 1 and not all(part.scores["view"] for part in parts):
        exam = exam.doubted("the stills' view is not given")
    scores = {"patient": patient, **exam.values(["status", "reason"])}
    for name, column in _FIGURES.items():
        scores |= compared(exam, reference, column, f"{name}_{{}}")
    if "ef_error" in scores:
        scores["ef_in_interval"] = float(exam.ef_low_percent <= reference.ef_percent <= exam.ef_high_percent)
    return scores


def _figures(tables: Tables) -> dict[str, float]:
    figures: dict[str, float] = {}
    for phase in ("ED", "ES"):
        stills = [row for row in tables["cases"] if row["phase"] == phase]
        figures |= means(stills, [*_DICE_LABELS, "hausdorff_mm"], f"_{phase.lower()}")
    exams = tables["exams"]
    figures |= {"exams": len(exams), "exams_without_ef": sum("ef_error" not in exam for exam in exams)}
    figures |= means(tables["cases"], ["view_recognised"]) | means(exams, ["ef_in_interval"])
    return figures | means(exams, [f"{name}_{kind}" for name in _FIGURES for kind in ("error", "abs_error")])


SCORING = Scoring(
    score=_score,
    averaged=("dice",),
    headline=("dice_ed", "dice_es", "ef_abs_error"),
    agreement=Agreement("exams", "ef_percent", "EF (%)"),
    tables=_tables,
    figures=_figures,
)
