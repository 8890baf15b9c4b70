"""Score a left-ventricle model against reference masks, with the same arithmetic on both."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calipers.core.dataset import Case
from calipers.core.scores import dice_percent, hausdorff, mean_with_interval, plot_bland_altman
from calipers.errors import CalipersError
from calipers.images import Image, read_image
from calipers.progress import with_progress
from calipers.runtime.model import Model
from calipers.tables.writing import write_table
from calipers.tasks.cases import cases_for
from calipers.tasks.left_ventricle.cases import read_case
from calipers.tasks.left_ventricle.measuring import measure_outline
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.volumes import Cavity, ejection_columns
from calipers.transforms.ventricle_keypoints import ATRIUM, CAVITY, MYOCARDIUM

Row = dict[str, Any]

_EJECTION = {"ef": "ef_percent", "edv": "edv_ml", "esv": "esv_ml"}


class Scored(NamedTuple):
    row: Row
    result: VentricleResult
    reference: VentricleResult


def held_out_cases(data: Path) -> list[Case]:
    """The validation cases where the data has a split; failing those, its test cases; and otherwise all."""
    cases = cases_for("left-ventricle", data)
    for split in ("val", "test"):
        if chosen := [case for case in cases if case.get("split") == split]:
            return chosen
    return cases


def evaluate(data: Path, model: Model, out: Path) -> dict[str, float]:
    """Writes cases.csv and, where there are ejection fractions to compare, exams.csv and bland_altman.png."""
    cases = held_out_cases(data)
    scored = []
    for case in with_progress(cases, model.bundle.name, len(cases)):
        image, masks = read_case(case)
        started = time.perf_counter()
        read_image(case["image"])  # timed apart from its label
        result: Any = model.measure(image)
        scored.append(score_case({**case, "ms": 1000 * (time.perf_counter() - started)}, image, masks, result))
    rows, exams = [each.row for each in scored], score_exams(scored)
    write_table(out / "cases.csv", rows)
    if exams:
        write_table(out / "exams.csv", exams)
    if compared := [exam for exam in exams if "ef_error" in exam]:
        keys = ("reference_ef_percent", "ef_percent", "status")
        reference, measured, statuses = ([exam[key] for exam in compared] for key in keys)
        plot_bland_altman(reference, measured, statuses, "EF (%)", model.bundle.name, out / "bland_altman.png")
    return {**summarise(rows, exams), "ms_per_file": float(np.median([row["ms"] for row in rows]))}


def score_case(case: Case, image: Image, masks: np.ndarray, result: VentricleResult) -> Scored:
    """Only the frames that were drawn count. A declined heart has a Dice of 0, and no other score."""
    reference = measure_outline(image, masks)
    row = {"file": case["image"], **{key: case.get(key) for key in ("patient", "view", "phase", "ms")}}
    row |= result.values(["status", "reason", "confidence"])
    drawn = [frame for frame, outline in enumerate(reference.outlines) if outline]
    if drawn:
        predicted = np.zeros_like(masks) if result.mask is None else result.mask
        for name, label in (("dice", CAVITY), ("myocardium_dice", MYOCARDIUM), ("atrium_dice", ATRIUM)):
            if label == CAVITY or ((masks == label).any() and predicted.max() > CAVITY):
                percents = [dice_percent(predicted[frame] == label, masks[frame] == label) for frame in drawn]
                row[name] = float(np.mean(percents)) / 100
    pairs = [
        (ours, theirs) for ours, theirs in zip(result.outlines, reference.outlines, strict=False) if ours and theirs
    ]
    if pairs and (spacing_mm := image.calibration_at(pairs[0][1].contour).spacing_mm):
        row["hausdorff_mm"] = max(
            hausdorff(ours.contour * spacing_mm, theirs.contour * spacing_mm) for ours, theirs in pairs
        )
    return Scored(row, replace(result, outlines=()), replace(reference, outlines=()))


def score_exams(scored: Sequence[Scored]) -> list[Row]:
    """A row for each labelled clip, and for each patient with ED and ES stills: biplane if both views have them."""
    exams = []
    stills: dict[str, dict[tuple[str, str], Scored]] = defaultdict(dict)
    for each in scored:
        if each.reference.ef_percent is not None:
            measured, reference = (side.values(list(_EJECTION.values())) for side in (each.result, each.reference))
            exams.append(_compared(each.row["patient"], [each], measured, reference))
        elif each.row["phase"] and len(each.reference.cavities) == 1:
            key = (each.row["view"] or "", each.row["phase"])
            if stills[each.row["patient"]].setdefault(key, each) is not each:
                raise CalipersError(
                    f"{each.row['patient']} has two {' '.join(key)} stills; name each examination apart"
                )
    for patient, found in stills.items():
        views = [view for view, phase in found if phase == "ED" and (view, "ES") in found][:2]
        if parts := [found[view, phase] for phase in ("ED", "ES") for view in views]:
            sides = ([part.result for part in parts], [part.reference for part in parts])
            exams.append(_compared(patient, parts, *(_ejection(side) for side in sides)))
    return exams


def summarise(rows: Sequence[Row], exams: Sequence[Row]) -> dict[str, float]:
    """Counts by status and mean scores. The main ones have their 95% interval as `_low` and `_high`."""
    summary: dict[str, float] = {"cases": len(rows)}
    summary |= {status: sum(row["status"] == status for row in rows) for status in ("ok", "review", "declined")}

    def add(name: str, among: Sequence[Row], key: str, interval: bool = False) -> None:
        if among := [row for row in among if key in row]:
            mean, low, high = mean_with_interval([row[key] for row in among], [row["patient"] for row in among])
            summary.update({name: mean, f"{name}_low": low, f"{name}_high": high} if interval else {name: mean})

    add("dice", rows, "dice")
    for key in ("dice", "myocardium_dice", "atrium_dice", "hausdorff_mm"):
        for phase in ("ED", "ES"):
            add(f"{key}_{phase.lower()}", [row for row in rows if row["phase"] == phase], key, key == "dice")
    summary |= {"exams": len(exams), "exams_without_ef": sum("ef_error" not in exam for exam in exams)}
    for name in _EJECTION:
        add(f"{name}_error", exams, f"{name}_error")
        add(f"{name}_abs_error", exams, f"{name}_abs_error", name == "ef")
    return summary


def _ejection(stills: Sequence[VentricleResult]) -> Row:
    """From the ED stills followed by the ES ones; nothing if any was declined."""
    cavities: list[Cavity] = [cavity for still in stills for cavity in still.cavities if cavity]
    half = len(stills) // 2
    return ejection_columns(cavities[:half], cavities[half:]) if len(cavities) == len(stills) else {}


def _compared(patient: str, parts: Sequence[Scored], measured: Row, reference: Row) -> Row:
    row: Row = {"patient": patient, "status": "ok" if all(part.result.status == "ok" for part in parts) else "review"}
    for name, column in _EJECTION.items():
        row |= {column: measured.get(column), f"reference_{column}": reference.get(column)}
        if measured.get(column) is not None and reference.get(column) is not None:
            error = measured[column] - reference[column]
            row |= {f"{name}_error": error, f"{name}_abs_error": abs(error)}
    return row
