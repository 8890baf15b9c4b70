"""An exam is the files of one visit. A task's rule turns their results into one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass, replace
from functools import partial
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

from calipers.core.result import Result

Record = Mapping[str, Any]

_REASONS_SHOWN = 4


@dataclass(frozen=True, kw_only=True, eq=False)
class ExamResult(Result):
    """One row of exams.csv. A task's subclass adds a `measurement` for each of its columns.

    Attributes:
        files: The inputs that its figures came from.
    """

    files: tuple[str, ...] = ()


class ExamFile(NamedTuple):
    """One input of an exam.

    Attributes:
        result: Its verdict and its columns. It may have no outline, since it may be an earlier run's.
        record: What `ExamRule.record` kept of its whole result; empty unless it was measured.
        view: With `phase`, as the rule names it; empty where nothing says.
    """

    result: Any
    record: Record = MappingProxyType({})
    view: str = ""
    phase: str = ""

    @property
    def name(self) -> str:
        """What a reason calls it."""
        return self.result.file


@dataclass(frozen=True)
class Exam:
    """The files of one visit, and what is known of the patient at it.

    Attributes:
        age_days: The gestational age, from dates or as given, and never from a picture.
    """

    name: str
    files: Sequence[ExamFile]
    age_days: float | None = None
    height_cm: float | None = None
    weight_kg: float | None = None

    def results_behind(self, combined: ExamResult) -> list[Any]:
        """The results of the files that its figures came from or, where it has none, of all that were measured."""
        measured = {file.name: file.result for file in self.files if file.result.measured}
        return [measured[name] for name in combined.files or measured]


@dataclass(frozen=True, kw_only=True)
class ExamRule:
    """How a task makes an exam's result from its files'.

    Attributes:
        result: Its subclass of `ExamResult`, which declares the exam's measurements.
        combine: Takes an exam in which at least one file was measured.
        record: What `combine` needs of a measured result beyond its columns, as values that JSON can hold.
        facts: The fields of `Exam` that it uses. Only their columns of a table are read. One that is also an option
            with `apply` completes each file's result too.
        name_view: With `name_phase`, gives the usual name for a table's or a header's text, or raises
            `CalipersError`. Without one, that column is not read.
        advise_alone: Takes the `record` of a file that is in no exam, and says what it lacks for that, if anything.
            The summary counts such files, with these words after their number.

    Example:
        >>> rule = get_task("left-ventricle").exam_rule
        >>> rule.measure(Exam("visit", [rule.file(first, view="4CH"), rule.file(second, view="2CH")])).ef_percent
    """

    result: type[ExamResult]
    combine: Callable[[Exam], ExamResult]
    record: Callable[[Any], Record] = lambda result: {}
    facts: tuple[str, ...] = ()
    name_view: Callable[[str], str] | None = None
    name_phase: Callable[[str], str] | None = None
    advise_alone: Callable[[Record], str] = lambda record: ""

    def file(self, result: Result, view: str = "", phase: str = "") -> ExamFile:
        """A whole result as one of an exam's files."""
        return ExamFile(result, self.record(result) if result.measured else {}, view, phase)

    def measure(self, exam: Exam) -> Any:
        """The exam's result, within its ranges. A file that could not be read sends it for review."""
        measured = [file for file in exam.files if file.result.measured]
        unread = [file for file in exam.files if file.result.status == "error"]
        if measured:
            result = self.combine(exam).within_ranges().doubted(reasons_of(unread))
        elif unread:
            result = self.result(status="error", reason=reasons_of(unread))
        else:
            reasons = dict.fromkeys(file.result.reason for file in exam.files)
            result = self.result(status="declined", reason="; ".join(islice(reasons, _REASONS_SHOWN)))
        first = max((file.result for file in measured or exam.files), key=lambda result: bool(result.model))
        decided = [file.result for file in exam.files if file.result.decision]
        verdicts = sorted(Counter(each.decision for each in decided).items())
        return replace(
            result,
            exam=exam.name,
            model=first.model,
            weights=first.weights,
            decision=", ".join(f"{count} {verdict}" for verdict, count in verdicts),
            decided_by="; ".join(sorted({each.decided_by for each in decided})),
        )


def reasons_of(files: Sequence[ExamFile]) -> str:
    """The first few reasons that the files have, each after its file's path."""
    reasons = [f"{file.name}: {file.result.reason}" for file in files if file.result.reason]
    if len(reasons) > _REASONS_SHOWN:
        reasons[_REASONS_SHOWN:] = [f"and {len(reasons) - _REASONS_SHOWN} more"]
    return "; ".join(reasons)


def default_rule(result: type[Result]) -> ExamRule:
    """The rule of a task that declares none: an exam has the columns, and the figures, of its one measured file."""
    columns: list[Any] = [
        (name, Any, field(default=None, metadata={"measurement": declared}))
        for name, declared in result.measurements().items()
    ]
    columns.append(("file_headline", str, field(default="", repr=False)))
    exam_result = make_dataclass(
        "SingleFileExam",
        columns,
        bases=(ExamResult,),
        namespace={"headline": lambda self: self.file_headline},
        frozen=True,
        kw_only=True,
        eq=False,
    )
    return ExamRule(
        result=exam_result,
        combine=partial(_best_file, exam_result),
        record=lambda result: {"headline": result.headline()},
    )


def _best_file(exam_result: Any, exam: Exam) -> ExamResult:
    measured = [file for file in exam.files if file.result.measured]
    best = next((file for file in measured if file.result.status == "ok"), measured[0])
    result = exam_result(
        calibration=best.result.calibration,
        files=(best.result.file,),
        file_headline=best.record["headline"],
        **{name: getattr(best.result, name) for name in exam_result.measurements()},
    ).doubted(reasons_of([best]))
    if len(measured) > 1:
        return result.doubted(f"{len(measured)} files were measured, and these are the figures of {best.name} alone")
    return result
