"""Score a head model against reference ellipses."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calipers.core.dataset import Case
from calipers.core.scores import dice_percent, hausdorff, mean_with_interval, plot_bland_altman
from calipers.datasets.cases import find_cases
from calipers.errors import CalipersError
from calipers.images import read_image
from calipers.progress import with_progress
from calipers.runtime.model import Model
from calipers.tables.writing import write_table
from calipers.tasks.fetal_head.cases import read_case
from calipers.tasks.fetal_head.growth import hadlock_age_days
from calipers.tasks.fetal_head.localization import find_head
from calipers.tasks.fetal_head.measuring import measure_ellipse
from calipers.tasks.fetal_head.result import HeadResult
from calipers.transforms.ellipse import Ellipse

Row = dict[str, Any]

_TRIMESTER_STARTS_DAYS = (14 * 7, 28 * 7)
_AVERAGED = ("dice_percent", "hausdorff_mm", "hc_error_mm", "hc_abs_error_mm", "hc_abs_error_percent")
_OUTLINE_POINTS = 2000


def evaluate(data: Path, model: Model, out: Path) -> dict[str, float]:
    """Writes cases.csv, trimesters.csv, bland_altman.png and hc18_submission.csv, each where there is data for it."""
    cases = find_cases(model.task, data)
    if not cases:
        raise CalipersError(f"no images found in {data}")
    rows, submission = [], []
    for case in with_progress(cases, model.bundle.name, len(cases)):
        row, result = score_case(case, model)
        rows.append(row)
        if in_mm_ellipse := _ellipse_mm(case, result, model):
            submission.append(_submission_row(Path(case["image"]).name, in_mm_ellipse))
    write_table(out / "cases.csv", rows)
    if submission:
        write_table(out / "hc18_submission.csv", submission)
    if in_mm := [row for row in rows if "hc_error_mm" in row]:
        groups = {number: [row for row in rows if row.get("trimester") == number] for number in (1, 2, 3)}
        write_table(
            out / "trimesters.csv", [{"trimester": key, **summarise(group)} for key, group in groups.items() if group]
        )
        reference, measured, statuses = ([row[key] for row in in_mm] for key in ("reference_hc_mm", "hc_mm", "status"))
        plot_bland_altman(reference, measured, statuses, "HC (mm)", model.bundle.name, out / "bland_altman.png")
    return {**summarise(rows), "ms_per_file": float(np.median([row["ms"] for row in rows]))}


def score_case(case: Case, model: Model) -> tuple[Row, HeadResult]:
    """A declined head has a Dice of 0, and no other score."""
    image, reference = read_case(case)
    started = time.perf_counter()
    read_image(case["image"])  # timed apart from its label
    result: Any = model.measure(image)
    row: Row = {"file": case["image"], "patient": case["patient"], "ms": 1000 * (time.perf_counter() - started)}
    row |= result.values(["status", "reason", "hc_mm", "hc_px", "head_probability", "uncertainty"])
    if reference is None:
        return row, result
    truth = measure_ellipse(image, reference)
    row["dice_percent"] = dice_percent(result.mask, truth.mask)
    if truth.hc_mm:
        age_days = hadlock_age_days(min(truth.hc_mm, 360)) or 0
        row |= {
            "reference_hc_mm": truth.hc_mm,
            "trimester": 1 + sum(age_days >= start for start in _TRIMESTER_STARTS_DAYS),
        }
    if result.ellipse:
        row["hc_abs_error_percent"] = 100 * abs(result.ellipse.perimeter / reference.perimeter - 1)
    if result.ellipse and result.hc_mm and truth.hc_mm and truth.spacing_mm:
        row |= {"hc_error_mm": result.hc_mm - truth.hc_mm, "hc_abs_error_mm": abs(result.hc_mm - truth.hc_mm)}
        outlines_mm = (ellipse.points(_OUTLINE_POINTS) * truth.spacing_mm for ellipse in (result.ellipse, reference))
        row["hausdorff_mm"] = hausdorff(*outlines_mm)
    return row, result


def summarise(rows: Sequence[Row]) -> dict[str, float]:
    """Counts by status, and each score's mean with its 95% interval as `_low` and `_high`."""
    summary: dict[str, float] = {"cases": len(rows)}
    summary |= {status: sum(row["status"] == status for row in rows) for status in ("ok", "review", "declined")}
    for key in _AVERAGED:
        if scored := [row for row in rows if key in row]:
            mean, low, high = mean_with_interval([row[key] for row in scored], [row["patient"] for row in scored])
            summary |= {key: mean, f"{key}_low": low, f"{key}_high": high}
    return summary


def _ellipse_mm(case: Case, result: HeadResult, model: Model) -> Ellipse | None:
    """The challenge wants a row for every image, so a declined one gives its best guess."""
    if result.ellipse is None:
        image = read_case(case)[0]
        if outline := find_head(image, 0, model):
            result = measure_ellipse(image, outline.ellipse)
    return result.ellipse.scaled(result.spacing_mm) if result.ellipse and result.spacing_mm else None


def _submission_row(name: str, in_mm: Ellipse) -> Row:
    return {
        "filename": name,
        "center_x_mm": in_mm.center_x,
        "center_y_mm": in_mm.center_y,
        "semi_axes_a_mm": in_mm.semi_major,
        "semi_axes_b_mm": in_mm.semi_minor,
        "angle_rad": in_mm.angle_rad,
    }
