"""Combine the apical views of one exam into biplane volumes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from calipers.core.exam import Exam, ExamFile, ExamResult, ExamRule, reasons_of
from calipers.core.measurement import CM, KG, ML, MM, PERCENT, measurement
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.view_names import name_phase, name_view
from calipers.tasks.left_ventricle.volumes import Cavity, ejection_columns

_VIEWS = ("4CH", "2CH")
_PHASES = ("ED", "ES")
_MAX_LENGTH_MISMATCH = 0.2
_OF_A_FILE = VentricleResult.measurements()


@dataclass(frozen=True, kw_only=True, eq=False)
class VentricleExam(ExamResult):
    """An exam's ejection fraction and volumes. Millimetres and millilitres are None without a calibration.

    Attributes:
        planes: 1 for single-plane discs, 2 for biplane.
        ed_length_mm: The longer view's length at end-diastole, to which the discs are stacked.
        height_cm: With `weight_kg`, the patient's, from the table or the header.
    """

    ef_percent: float | None = measurement(PERCENT, range=_OF_A_FILE["ef_percent"].range)
    edv_ml: float | None = measurement(ML, range=_OF_A_FILE["edv_ml"].range)
    esv_ml: float | None = measurement(ML)
    stroke_volume_ml: float | None = measurement(ML)
    planes: int | None = measurement()
    ed_length_mm: float | None = measurement(MM, range=_OF_A_FILE["length_mm"].range)
    height_cm: float | None = measurement(CM)
    weight_kg: float | None = measurement(KG)

    def headline(self) -> str:
        if self.ef_percent is None:
            return "no EF"
        parts = [f"EF {self.ef_percent:.0f}%"]
        if self.edv_ml is not None:
            parts += [f"EDV {self.edv_ml:.0f} mL", f"ESV {self.esv_ml:.0f} mL"]
        return ", ".join([*parts, "biplane" if self.planes == 2 else "single plane"])


class _Phase(NamedTuple):
    """The cavity of one view at one phase, and the file that shows it."""

    cavity: Cavity
    file: ExamFile


def _record(result: VentricleResult) -> dict[str, Any]:
    cavities = {"ED": result.end_diastole, "ES": result.end_systole}
    if len(result.cavities) == 1:
        cavities = {"still": result.cavities[0]}
    plain = {name: {**vars(cavity), "widths": cavity.widths.tolist()} for name, cavity in cavities.items() if cavity}
    return {"frame_shape": list(result.frame_shape), "cavities": plain}


def _combine(exam: Exam) -> VentricleExam:
    result = VentricleExam(height_cm=exam.height_cm, weight_kg=exam.weight_kg)
    if named := [file for file in exam.files if file.view in _VIEWS]:
        return _from_views(result, named)
    clips = [file for file in exam.files if not file.view and file.result.ef_percent is not None]
    if len(clips) == 1:
        return _from_views(result, [clips[0]._replace(phase="")])
    if clips:
        lowest, highest = (pick(file.result.ef_percent for file in clips) for pick in (min, max))
        return result.doubted(
            f"{len(clips)} clips give an EF, from {lowest:.0f}% to {highest:.0f}%, but their views are unknown; "
            "name one 4CH and one 2CH in an exams table"
        )
    measured = [file for file in exam.files if file.result.measured]
    return result.doubted(
        reasons_of(measured), "no apical clip gives an EF, and stills need their view and phase from an exams table"
    )


def _from_views(result: VentricleExam, files: Sequence[ExamFile]) -> VentricleExam:
    if unread := [file for file in files if file.result.status == "error"]:
        return replace(result, status="error", reason=reasons_of(unread))
    views: dict[str, dict[str, _Phase]] = {}
    doubts = []
    for view in dict.fromkeys(file.view for file in files):
        phases, doubt = _choose(view, [file for file in files if file.view == view])
        doubts.append(doubt)
        if len(phases) == len(_PHASES):
            views[view] = phases
    used = [phase.file for phases in views.values() for phase in phases.values()]
    paths = tuple(dict.fromkeys(file.result.file for file in used))
    # The reasons of a file that another stands in for do not bear on the figures.
    relevant = [file for file in files if file.view not in views or any(file is other for other in used)]
    result = result.doubted(reasons_of(relevant), *doubts)
    if not views:
        return result.doubted("there is no EF")
    for view, phases in views.items():
        if _scale(phases["ED"]) != _scale(phases["ES"]):
            return result.doubted(f"the {view} stills are not known to share a scale, so there is no EF")
        if phases["ES"].cavity.volume >= phases["ED"].cavity.volume:
            return result.doubted(
                f"the {view} cavity is no smaller at ES than at ED, so there is no EF; are they swapped?"
            )
    diastole, systole = ([phases[phase].cavity for phases in views.values()] for phase in _PHASES)
    if len(views) == 2 and np.array_equal(diastole[0].widths, diastole[1].widths):
        return result.doubted("the two views are the same picture, so there is no EF")

    least_calibrated = next((file for file in used if file.result.spacing_mm is None), used[0])
    result = replace(
        result, files=paths, calibration=least_calibrated.result.calibration, **ejection_columns(diastole, systole)
    )
    if result.edv_ml is None:
        return result
    shorter, longer = (pick(cavity.length for cavity in diastole) for pick in (min, max))
    result = replace(result, ed_length_mm=longer)
    if shorter < (1 - _MAX_LENGTH_MISMATCH) * longer:
        return result.doubted(f"the views' lengths are {shorter:.0f} and {longer:.0f} mm: one may be foreshortened")
    return result


def _choose(view: str, files: Sequence[ExamFile]) -> tuple[dict[str, _Phase], str]:
    """One view's phases, from its surest clip if it has one, and any doubt about them."""
    offered: dict[str, list[_Phase]] = defaultdict(list)
    for file in sorted(files, key=_rank):
        for phase, cavity in _cavities(file).items():
            offered[phase].append(_Phase(cavity, file))
    chosen = {phase: offered[phase][0] for phase in _PHASES if offered[phase]}
    if len(chosen) < len(_PHASES):
        doubt = f"the {view} view lacks ED or ES, and is left out"
        if unphased := [file for file in files if _is_still(file) and not file.phase]:
            doubt += f"; {unphased[0].name} is a still: give its phase, ED or ES, or list a clip"
        return chosen, doubt
    if any(len(offered[phase]) > 1 for phase in _PHASES):
        names = " and ".join(dict.fromkeys(phase.file.name for phase in chosen.values()))
        return chosen, f"several files show the {view} view, and only {names} counted"
    return chosen, ""


def _rank(file: ExamFile) -> tuple[bool, bool, float]:
    return _is_still(file), file.result.status != "ok", -(file.result.confidence or 0)


def _is_still(file: ExamFile) -> bool:
    return "still" in file.record.get("cavities", ())


def _cavities(file: ExamFile) -> dict[str, Cavity]:
    """A file's cavities by phase. A clip that is given a phase offers only that one."""
    cavities = {
        name: Cavity(**{**plain, "widths": np.array(plain["widths"])})
        for name, plain in file.record.get("cavities", {}).items()
    }
    if _is_still(file):
        return {file.phase: cavities["still"]} if file.phase else {}
    return {phase: cavity for phase, cavity in cavities.items() if file.phase in ("", phase)}


def _scale(phase: _Phase) -> object:
    """Equal for pictures whose sizes compare: those in millimetres, or those in pixels of one grid."""
    return "mm" if phase.cavity.calibrated else phase.file.record["frame_shape"]


EXAMS = ExamRule(
    result=VentricleExam,
    combine=_combine,
    record=_record,
    facts=("height_cm", "weight_kg"),
    name_view=name_view,
    name_phase=name_phase,
)
