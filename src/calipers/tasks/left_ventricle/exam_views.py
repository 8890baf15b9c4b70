"""Choose, from all of an exam's clips and stills, the one that stands for each apical view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from calipers.core.exam import ExamFile
from calipers.tasks.left_ventricle.chambers import Chambers
from calipers.tasks.left_ventricle.result import VentricleResult

VIEWS = ("4CH", "2CH")
PHASES = ("ED", "ES")
# A clip that is shorter than this share of its view's longest is foreshortened, however clear it is.
_MIN_SHARE_OF_LONGEST = 0.92
_MAX_REPEAT_POINTS = 15.0


class Phase(NamedTuple):
    """The chambers of one view at one phase, and the file that shows them."""

    chambers: Chambers
    file: ExamFile

    @property
    def scale(self) -> object:
        """Equal for pictures whose sizes compare: those in millimetres, or those in pixels of one grid."""
        return "mm" if self.chambers.cavity.calibrated else self.file.record["frame_shape"]


class Choice(NamedTuple):
    """One view's phases, which may be incomplete, and the doubts about choosing them."""

    phases: dict[str, Phase]
    doubts: list[str]

    @property
    def is_whole(self) -> bool:
        return len(self.phases) == len(PHASES)

    @property
    def files(self) -> list[ExamFile]:
        """Each once, ED's first."""
        files = [self.phases[phase].file for phase in PHASES if phase in self.phases]
        return files[:1] if files and files[0] is files[-1] else files


def record(result: VentricleResult) -> dict[str, Any]:
    phases = {name: chambers.plain() for name, chambers in result.phases.items()}
    return {"frame_shape": list(result.frame_shape), "phases": phases, "beat_error": result.beat_error}


def files_by_view(files: Sequence[ExamFile]) -> dict[str, list[ExamFile]]:
    """The files that are stated to show a view or, if none is, those that the model takes for it."""
    by_view = {
        view: [file for file in files if file.view == view]
        or [file for file in files if not file.view and file.result.view == view]
        for view in VIEWS
    }
    return {view: found for view, found in by_view.items() if found}


def choose(view: str, files: Sequence[ExamFile]) -> Choice:
    """One view's phases: from its best clip if it has one, and otherwise from stills whose phase is stated."""
    offers = [(file, _offered(file)) for file in files]
    longest = max((_length_mm(offer) for file, offer in offers if file.result.status == "ok"), default=0.0)

    def rank(entry: tuple[ExamFile, dict[str, Chambers]]) -> tuple[Any, ...]:
        file, offer = entry
        is_short = _length_mm(offer) < _MIN_SHARE_OF_LONGEST * longest
        is_modelled = file.result.confidence is not None  # a person's outline has none, and goes first
        return is_still(file), file.result.status != "ok", is_modelled, is_short, -(file.result.confidence or 0)

    phases: dict[str, Phase] = {}
    for file, offer in sorted(offers, key=rank):
        phases = {phase: Phase(chambers, file) for phase, chambers in offer.items()} | phases
    chosen = Choice(phases, []).files
    doubts = [
        f"{file.name} is given as {view}, but looks like {file.result.view}"
        for file in chosen
        if file.view and file.result.view not in (None, view)
    ]
    names = " and ".join(file.name for file in chosen)
    sound = [file.result.ef_percent for file in files if file.result.status == "ok" and file.result.ef_percent]
    if len(sound) > 1 and np.ptp(sound) > _MAX_REPEAT_POINTS:
        doubts.append(
            f"the {view} clips give EFs from {min(sound):.0f}% to {max(sound):.0f}%, and only {names} counted"
        )
    phased = [file.phase for file in files if file.phase]
    if len(phased) > len(set(phased)) and any(file.phase for file in chosen):
        doubts.append(f"several files show the {view} view at one phase, and only {names} counted")
    return Choice(phases, doubts)


def guess_phases(view: str, files: Sequence[ExamFile]) -> Choice:
    """The largest and the smallest of a view's stills, for an exam that has nothing better."""
    stills = [Phase(Chambers.from_plain(file.record["phases"]["still"]), file) for file in files if is_still(file)]
    if len(stills) < 2 or any(file.phase for file in files):
        return Choice({}, [])
    smallest, *_, largest = sorted(stills, key=lambda still: still.chambers.cavity.volume)
    guess = f"{largest.file.name} was taken as the {view} view's ED and {smallest.file.name} as its ES, by size alone"
    return Choice({"ED": largest, "ES": smallest}, [guess])


def is_still(file: ExamFile) -> bool:
    return "still" in file.record.get("phases", ())


def _offered(file: ExamFile) -> dict[str, Chambers]:
    """A file's chambers by phase. A clip that is given a phase offers only that one."""
    phases = {name: Chambers.from_plain(plain) for name, plain in file.record.get("phases", {}).items()}
    if is_still(file):
        return {file.phase: phases["still"]} if file.phase else {}
    return {phase: chambers for phase, chambers in phases.items() if file.phase in ("", phase)}


def _length_mm(offer: dict[str, Chambers]) -> float:
    return offer["ED"].cavity.length if "ED" in offer and offer["ED"].cavity.calibrated else 0.0
