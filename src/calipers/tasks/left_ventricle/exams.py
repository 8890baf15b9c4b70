"""Combine the views of one examination into biplane volumes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from calipers.core.result import Result
from calipers.errors import CalipersError
from calipers.images import Calibration, image_stem
from calipers.images.matching import FILE_HEADINGS
from calipers.tables.reading import name_key, read_table
from calipers.tasks.left_ventricle.result import VentricleResult
from calipers.tasks.left_ventricle.view_names import PHASE_HEADINGS, VIEW_HEADINGS, phase_of, view_of
from calipers.tasks.left_ventricle.volumes import Cavity, ejection_columns

_COLUMNS = {
    "exam": ("exam id", "study", "study id", "patient", "patient id", "case"),
    "file": FILE_HEADINGS,
    "view": VIEW_HEADINGS,
    "phase": PHASE_HEADINGS,
}
_MAX_LENGTH_MISMATCH = 0.2


@dataclass(frozen=True)
class _Entry:
    name: str
    view: str
    phase: str


class _Unusable(CalipersError):
    """A file that was read, but gives the exam nothing to measure."""


class HeartExams:
    """An `--exams` table: a four-chamber and a two-chamber view, each as one clip or as ED and ES stills.

    A file is named by its path from the table or the working folder, or by any unique end of its path.
    """

    def __init__(self, table: Path) -> None:
        self._folder = Path(table).parent
        self._exams: dict[str, tuple[str, list[_Entry]]] = {}
        self._by_stem: dict[str, list[tuple[Path, Result]]] = {}
        for row in read_table(table, _COLUMNS, optional={"phase"}):
            row.require("exam", "file", "view")
            entry = _Entry(row["file"].replace("\\", "/"), view_of(row), phase_of(row))
            _, entries = self._exams.setdefault(name_key(row["exam"]).rstrip("."), (row["exam"], []))
            if entry in entries:
                continue
            for other in entries:
                if other.view == entry.view and (other.phase == entry.phase or "" in (other.phase, entry.phase)):
                    raise row.error(
                        f"exam {row['exam']} already has {other.name} for its {entry.view} view; "
                        "give one clip a view, or two stills with the phases ED and ES"
                    )
                if other.name == entry.name:
                    raise row.error(f"exam {row['exam']} already uses {entry.name}; list a clip once, with no phase")
            entries.append(entry)
            self._by_stem[_stem(entry.name)] = []
        if not self._exams:
            raise CalipersError(f"{Path(table).name} lists no exams")

    def add(self, path: Path, result: Result) -> None:
        if _stem(path) in self._by_stem:
            if isinstance(result, VentricleResult):
                result = replace(result, outlines=(), cavities=result.cavities[:2])  # enough to tell a still
            self._by_stem[_stem(path)].append((path.resolve(), result))

    def results(self) -> Iterator[VentricleResult]:
        for name, entries in self._exams.values():
            try:
                yield replace(self._combine(entries), file=name)
            except CalipersError as error:
                status = "declined" if isinstance(error, _Unusable) else "error"
                yield VentricleResult(status=status, reason=str(error), file=name)  # type: ignore[arg-type]

    def _combine(self, entries: Sequence[_Entry]) -> VentricleResult:
        results = [self._result_of(entry) for entry in entries]
        doubts = [f"{entry.name}: {each.reason}" for entry, each in zip(entries, results, strict=True) if each.reason]
        views: dict[str, dict[str, Cavity]] = {}
        for entry, result in zip(entries, results, strict=True):
            views.setdefault(entry.view, {}).update(_cavities(entry, result))
        whole = {view: phases for view, phases in views.items() if len(phases) == 2}
        doubts += [f"the {view} view lacks ED or ES, and is left out" for view in views if view not in whole]
        if not whole and all(result.status == "declined" for result in results):
            raise _Unusable("; ".join(doubts[: len(entries)]))

        uncalibrated = [result for result in results if result.spacing_source.startswith("none")]
        source = "; ".join(dict.fromkeys(result.spacing_source for result in uncalibrated or results))
        exam = VentricleResult(
            status="ok", calibration=Calibration(None, source), model=results[0].model, weights=results[0].weights
        )
        for view in whole:
            stills = [result for entry, result in zip(entries, results, strict=True) if entry.view == view]
            if len({any(one and one.calibrated for one in each.cavities) or each.frame_shape for each in stills}) > 1:
                return exam.doubted(*doubts, f"the {view} stills are not known to share a scale, so there is no EF")
        return (
            _measured(exam, whole).within_ranges().doubted(*doubts)
            if whole
            else exam.doubted(*doubts, "there is no EF")
        )

    def _result_of(self, entry: _Entry) -> VentricleResult:
        candidates = self._by_stem[_stem(entry.name)]
        found: list[Result] = []
        for folder in (self._folder, Path()):
            found = found or [result for path, result in candidates if path == (folder / entry.name).resolve()]
        ending = f"/{name_key(entry.name).removeprefix('./')}"
        found = found or [
            result
            for path, result in candidates
            if any(name_key(each.as_posix()).endswith(ending) for each in (path, path.with_name(image_stem(path))))
        ]
        if len(found) != 1:
            problem = "matches several inputs; give more of its path" if found else "is not among the inputs"
            raise CalipersError(f"{entry.name} {problem}")
        if not isinstance(found[0], VentricleResult):
            raise CalipersError(f"{entry.name}: {found[0].reason}")
        return found[0]


def _cavities(entry: _Entry, result: VentricleResult) -> dict[str, Cavity]:
    if len(result.cavities) == 1:
        if not entry.phase:
            raise CalipersError(f"{entry.name} is a still: give its phase, ED or ES, or list a clip")
        phases = {entry.phase: result.cavities[0]}
    else:
        phases = {"ED": result.end_diastole, "ES": result.end_systole}
    return {phase: cavity for phase, cavity in phases.items() if cavity and entry.phase in ("", phase)}


def _measured(exam: VentricleResult, views: Mapping[str, Mapping[str, Cavity]]) -> VentricleResult:
    diastole, systole = ([phases[phase] for phases in views.values()] for phase in ("ED", "ES"))
    for view, phases in views.items():
        if phases["ES"].volume >= phases["ED"].volume:
            return exam.doubted(
                f"the {view} cavity is no smaller at ES than at ED, so there is no EF; are they swapped?"
            )
    exam = replace(exam, **ejection_columns(diastole, systole))
    shorter, longer = (pick(cavity.length for cavity in diastole) for pick in (min, max))
    if exam.edv_ml is not None and shorter < (1 - _MAX_LENGTH_MISMATCH) * longer:
        return exam.doubted(f"the views' lengths are {shorter:.0f} and {longer:.0f} mm: one may be foreshortened")
    return exam


def _stem(name: str | Path) -> str:
    return name_key(image_stem(Path(name)))
