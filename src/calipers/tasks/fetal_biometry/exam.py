"""An exam's row, from its best head, abdomen and femur."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from calipers.core.exam import Exam, ExamFile, ExamRule, reasons_of
from calipers.fetal import estimates
from calipers.fetal.growth import CHARTS, at_age, is_sound
from calipers.tasks.fetal_biometry.exam_result import BiometryExam
from calipers.tasks.fetal_biometry.structures import THALAMIC


class _Structure(NamedTuple):
    """Its columns, the main one first, and how far that may differ between pictures, as shares of the larger.

    Beyond `review_gap` its sound pictures disagree. Beyond `max_gap` they are hardly of one fetus.
    """

    columns: tuple[str, ...]
    review_gap: float
    max_gap: float


class _Choice(NamedTuple):
    """A structure's best picture, if its figures can be used, and what is wrong."""

    file: ExamFile | None
    doubts: list[str]


_STRUCTURES = {
    "head": _Structure(("hc_mm", "bpd_mm", "ofd_mm"), 0.07, 0.15),
    "abdomen": _Structure(("ac_mm",), 0.09, 0.18),
    "femur": _Structure(("fl_mm",), 0.09, 0.18),
}
# The ventricular plane lies just above the standard one, and the cerebellar plane is tilted from it.
_PLANE_RANKS = {"head_ventricular": 1, "head_cerebellar": 2, "head_other": 3}
_MAX_Z_SCORE_GAP = 4.0


def _combine(exam: Exam) -> BiometryExam:
    choices = {kind: _choose(kind, [file for file in exam.files if file.result.kind == kind]) for kind in _STRUCTURES}
    used = {kind: choice.file for kind, choice in choices.items() if choice.file}
    sizes_mm = {name: getattr(file.result, name) for kind, file in used.items() for name in _STRUCTURES[kind].columns}
    mismatch = _mismatch({name: sizes_mm[name] for name in ("hc_mm", "ac_mm", "fl_mm") if name in sizes_mm})
    first = next(iter(used.values()), None) or next(file for file in exam.files if file.result.measured)
    result = BiometryExam(
        files=tuple(file.name for file in used.values()),
        calibration=first.result.calibration,
        age_days=exam.age_days,
        **sizes_mm,
        **({} if mismatch else _estimates(sizes_mm, exam.age_days)),
    ).doubted(mismatch, *(doubt for choice in choices.values() for doubt in choice.doubts))
    return result if exam.age_days is None else at_age(result, exam.age_days)


def _choose(kind: str, files: Sequence[ExamFile]) -> _Choice:
    structure = _STRUCTURES[kind]
    column, name = structure.columns[0], CHARTS[structure.columns[0]].name
    measured = [file for file in files if file.result.measured]
    sized = [file for file in measured if getattr(file.result, column) is not None]
    if not sized:
        unsized = reasons_of(measured) or f"no picture of the {kind} has a pixel size"
        return _Choice(None, [f"there is no {name}: {unsized if measured else f'no {kind} was found'}"])
    best = min(sized, key=_rank)
    doubts = [] if is_sound(best.result) else [reasons_of([best])]
    if kind == "head" and best.result.plane != THALAMIC:
        doubts.append(f"no sound picture shows the thalamic plane, so HC is from {best.name} ({best.result.plane})")
    # Its peers are as sound as it is, and in a plane where the size is the same. Others need only be of one fetus.
    peers = [file for file in sized if is_sound(file.result) == is_sound(best.result) and _plane_rank(file) <= 1]
    peers_gap, peers_doubt = _gap([best, *peers], column)
    whole_gap, whole_doubt = _gap(sized, column)
    if peers_gap > structure.review_gap:
        doubts.append(peers_doubt)
    elif whole_gap > structure.max_gap:
        doubts.append(whole_doubt)
    return _Choice(None, doubts[-1:]) if peers_gap > structure.max_gap else _Choice(best, doubts)


def _rank(file: ExamFile) -> tuple[Any, ...]:
    """Sound, then standard, then seen by a person, then surest: of its plane for a head, and of its edge otherwise."""
    result = file.result
    is_persons = bool(result.decision) or result.outline_source == "corrected"
    unsureness = -(result.plane_probability or 1) if result.kind == "head" else result.uncertainty or 0
    return not is_sound(result), _plane_rank(file), not is_persons, unsureness, file.name


def _plane_rank(file: ExamFile) -> int:
    return _PLANE_RANKS.get(file.result.plane, 0)


def _gap(files: Sequence[ExamFile], column: str) -> tuple[float, str]:
    """How far the smallest is below the largest, as a share of that, and the same in words."""
    sizes = sorted((getattr(file.result, column), file.name) for file in files)
    (low_mm, low_name), (high_mm, high_name) = sizes[0], sizes[-1]
    words = f"{CHARTS[column].name} is {low_mm:.1f} mm in {low_name} and {high_mm:.1f} mm in {high_name}"
    return 1 - low_mm / high_mm, f"its pictures disagree: {words}"


def _mismatch(sizes_mm: Mapping[str, float]) -> str:
    """Why the sizes are not one fetus's, if so: their z-scores lie far apart even at the age that suits them best."""
    if len(sizes_mm) < 2:
        return ""
    z_scores = np.array(
        [
            [CHARTS[name].at_weeks(weeks).z_score(size_mm) for name, size_mm in sizes_mm.items()]
            for weeks in np.linspace(*CHARTS["hc_mm"].weeks, 105).tolist()
        ]
    )
    if np.ptp(z_scores[np.square(z_scores).sum(axis=1).argmin()]) <= _MAX_Z_SCORE_GAP:
        return ""
    listed = ", ".join(f"{CHARTS[name].name} {size_mm:.0f} mm" for name, size_mm in sizes_mm.items())
    return f"the sizes do not fit one fetus ({listed}): check the pixel sizes and whose pictures these are"


def _estimates(sizes_mm: Mapping[str, float], age_days: float | None) -> dict[str, Any]:
    hc_mm, ac_mm, fl_mm = (sizes_mm.get(name) for name in ("hc_mm", "ac_mm", "fl_mm"))
    if hc_mm is None:
        return {}
    figures = {"ga_days": estimates.intergrowth_age_days(hc_mm, fl_mm) if fl_mm else None}
    if ac_mm and fl_mm:
        figures["efw_g"] = estimates.hadlock_weight_g(hc_mm, ac_mm, fl_mm)
    first_week = CHARTS["efw_intergrowth_g"].weeks[0]
    is_old_enough = age_days >= 7 * first_week if age_days else hc_mm >= CHARTS["hc_mm"].at_weeks(first_week).size_at(0)
    if ac_mm and is_old_enough:
        figures["efw_intergrowth_g"] = estimates.intergrowth_weight_g(hc_mm, ac_mm)
    return figures


EXAMS = ExamRule(result=BiometryExam, combine=_combine, facts=("age_days",))
