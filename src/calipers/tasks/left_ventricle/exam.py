"""Combine the apical views of one exam into its row: biplane figures, indexed to the patient's size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from calipers.core import codes
from calipers.core.exam import Exam, ExamFile, ExamResult, ExamRule, Record, reasons_of
from calipers.core.measurement import CM, KG, MM, Code, Unit, measurement, own_code
from calipers.tasks.left_ventricle.exam_views import (
    PHASES,
    VIEWS,
    Choice,
    choose,
    files_by_view,
    guess_phases,
    is_still,
    record,
)
from calipers.tasks.left_ventricle.figures import body_surface_area_m2, heart_columns
from calipers.tasks.left_ventricle.result import (
    DISCS,
    LEFT_ATRIUM,
    LENGTH_RANGE_MM,
    MYOCARDIUM_CODE,
    HeartFigures,
)
from calipers.tasks.left_ventricle.view_names import name_phase, name_view
from calipers.tasks.left_ventricle.volumes import ejection_fraction_percent

_MAX_LENGTH_MISMATCH = 0.2
_MAX_VIEWS_POINTS = 20.0
_M2 = Unit("m2", "square meter")
_ML_PER_M2 = Unit("ml/m2", "milliliter per square meter", needs_calibration=True)
_G_PER_M2 = Unit("g/m2", "gram per square meter", needs_calibration=True)
_MOSTELLER = Code("122244", "DCM", "BSA = (HT*WT/36)^0.5")
_LONG_AXIS = Code("18077-8", "LN", "Left Ventricle diastolic major axis")
_INDEXED = {
    "edv_index": "edv_ml",
    "esv_index": "esv_ml",
    "stroke_volume_index": "stroke_volume_ml",
    "la_volume_index": "la_volume_ml",
    "lv_mass_index": "lv_mass_g",
}


def _index(unit: Unit, value: str, meaning: str, site: Code | None = None) -> float | None:
    return measurement(unit, own_code(value, f"{meaning} / BSA"), method=DISCS, site=site, inferred_from=("bsa_m2",))


@dataclass(frozen=True, kw_only=True, eq=False)
class VentricleExam(HeartFigures, ExamResult):
    """An exam's figures. Millimetres, millilitres and grams are None without a calibration.

    Attributes:
        ed_length_mm: The longer view's length at end-diastole, to which the discs are stacked.
        height_cm: With `weight_kg`, the patient's, from the table or the header.
        edv_index: Like each `_index`, the figure for each square metre of `bsa_m2`.
    """

    ed_length_mm: float | None = measurement(MM, _LONG_AXIS, phase=codes.END_DIASTOLE, range=LENGTH_RANGE_MM)
    height_cm: float | None = measurement(CM, codes.HEIGHT, site=codes.WHOLE_BODY)
    weight_kg: float | None = measurement(KG, codes.WEIGHT, site=codes.WHOLE_BODY)
    bsa_m2: float | None = measurement(_M2, codes.BODY_SURFACE_AREA, method=_MOSTELLER, site=codes.WHOLE_BODY)
    edv_index: float | None = _index(_ML_PER_M2, "EDVI", "Left Ventricular End Diastolic Volume")
    esv_index: float | None = _index(_ML_PER_M2, "ESVI", "Left Ventricular End Systolic Volume")
    stroke_volume_index: float | None = _index(_ML_PER_M2, "SVI", "Stroke Volume")
    la_volume_index: float | None = _index(_ML_PER_M2, "LAVI", "Left Atrial Volume", LEFT_ATRIUM)
    lv_mass_index: float | None = _index(_G_PER_M2, "LVMI", "Left Ventricle Mass", MYOCARDIUM_CODE)

    def headline(self) -> str:
        if self.ef_percent is None:
            return "no EF"
        indexed = [f"EDV {self.edv_index:.0f} mL/m²"] if self.edv_index else []
        indexed += [f"atrium {self.la_volume_index:.0f} mL/m²"] if self.la_volume_index else []
        indexed += [f"mass {self.lv_mass_index:.0f} g/m²"] if self.lv_mass_index else []
        planes = "biplane" if self.planes == 2 else "single plane"
        return ", ".join([*self.ejection_words(), planes, *self.further_words(), *indexed])


def _combine(exam: Exam) -> VentricleExam:
    result = _from_files(VentricleExam(height_cm=exam.height_cm, weight_kg=exam.weight_kg), exam.files)
    if not (exam.height_cm and exam.weight_kg):
        return result
    bsa_m2 = body_surface_area_m2(exam.height_cm, exam.weight_kg)
    figures = {index: getattr(result, name) for index, name in _INDEXED.items()}
    return replace(result, bsa_m2=bsa_m2, **{index: value and value / bsa_m2 for index, value in figures.items()})


def _from_files(result: VentricleExam, files: Sequence[ExamFile]) -> VentricleExam:
    by_view = files_by_view(files)
    stated = {view: found for view, found in by_view.items() if found[0].view}
    if unread := [file for found in stated.values() for file in found if file.result.status == "error"]:
        return replace(result, status="error", reason=reasons_of(unread))
    choices = {view: choose(view, found) for view, found in by_view.items()}
    if not any(choice.is_whole for choice in choices.values()):
        clips = [file for file in files if not file.view and file.result.ef_percent is not None]
        if clips and not stated:
            return _from_unknown_views(result, clips)
        choices = {view: guess_phases(view, found) for view, found in by_view.items()}
    whole = {view: choice for view, choice in choices.items() if choice.is_whole}
    # A view that somebody asked for is missed. Of the others, only what is used bears on the figures.
    for view in stated.keys() - whole.keys():
        result = result.doubted(reasons_of(stated[view]), _lacking(view, stated[view]))
    if whole:
        return _from_views(result, whole)
    if stated:
        return result.doubted("there is no EF")
    measured = [file for file in files if file.result.measured]
    return result.doubted(reasons_of(measured), "no apical clip gives an EF, and no view has stills at ED and ES")


def _from_unknown_views(result: VentricleExam, clips: Sequence[ExamFile]) -> VentricleExam:
    if len(clips) == 1:
        return _from_views(result, {"apical": choose("apical", [clips[0]._replace(phase="")])})
    lowest, highest = (pick(file.result.ef_percent for file in clips) for pick in (min, max))
    return result.doubted(
        f"{len(clips)} clips give an EF, from {lowest:.0f}% to {highest:.0f}%, but their views are unknown; "
        "name one 4CH and one 2CH in an exams table"
    )


def _lacking(view: str, files: Sequence[ExamFile]) -> str:
    doubt = f"the {view} view lacks ED or ES, and is left out"
    if unphased := [file for file in files if is_still(file) and not file.phase]:
        return f"{doubt}; {unphased[0].name} is a still: give its phase, ED or ES, or list a clip"
    return doubt


def _from_views(result: VentricleExam, views: Mapping[str, Choice]) -> VentricleExam:
    used = [file for view in views.values() for file in view.files]
    result = result.doubted(reasons_of(used), *(doubt for view in views.values() for doubt in view.doubts))
    if fault := next(_faults(views), None):
        return result.doubted(fault)
    diastole, systole = ([view.phases[phase].chambers for view in views.values()] for phase in PHASES)
    beat_error = math.hypot(*(file.record["beat_error"] for file in used)) / len(views)
    least_calibrated = next((file for file in used if file.result.spacing_mm is None), used[0])
    result = replace(
        result,
        files=tuple(dict.fromkeys(file.name for file in used)),
        calibration=least_calibrated.result.calibration,
        view=next(iter(views)) if len(views) == 1 and views.keys() <= set(VIEWS) else None,
        **heart_columns(diastole, systole, beat_error),
    )
    fractions = [
        ejection_fraction_percent(full.cavity.volume, empty.cavity.volume)
        for full, empty in zip(diastole, systole, strict=True)
    ]
    if np.ptp(fractions) > _MAX_VIEWS_POINTS:
        each = " and ".join(f"{fraction:.0f}% in {view}" for view, fraction in zip(views, fractions, strict=True))
        result = result.doubted(f"the views disagree: the EF is {each}")
    if result.edv_ml is None:
        return result
    shorter, longer = (pick(view.cavity.length for view in diastole) for pick in (min, max))
    result = replace(result, ed_length_mm=longer)
    if shorter < (1 - _MAX_LENGTH_MISMATCH) * longer:
        return result.doubted(f"the views' lengths are {shorter:.0f} and {longer:.0f} mm: one may be foreshortened")
    return result


def _faults(views: Mapping[str, Choice]) -> Iterator[str]:
    """What leaves these views without an EF."""
    for name, view in views.items():
        full, empty = (view.phases[phase] for phase in PHASES)
        if full.scale != empty.scale:
            yield f"the {name} stills are not known to share a scale, so there is no EF"
        if empty.chambers.cavity.volume >= full.chambers.cavity.volume:
            yield f"the {name} cavity is no smaller at ES than at ED, so there is no EF; are they swapped?"
    widths = [view.phases["ED"].chambers.cavity.widths for view in views.values()]
    if len(widths) == 2 and np.array_equal(widths[0], widths[1]):
        yield "the two views are the same picture, so there is no EF"


def _advise_alone(kept: Record) -> str:
    return "with one frame, so no EF; pair such stills with --exams" if "still" in kept.get("phases", ()) else ""


EXAMS = ExamRule(
    result=VentricleExam,
    combine=_combine,
    record=record,
    facts=("height_cm", "weight_kg"),
    name_view=name_view,
    name_phase=name_phase,
    advise_alone=_advise_alone,
)
