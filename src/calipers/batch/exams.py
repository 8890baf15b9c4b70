"""A batch's exams: grouping its inputs, and making each group's result from the journal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from calipers.batch.exam_facts import Known, age_from_dates, agreed_facts, read_study
from calipers.batch.exam_groups import Group, Member, groups_by_folder, groups_by_study
from calipers.batch.jobs import Job, Outcome
from calipers.batch.journal import Journal
from calipers.core.exam import Exam, ExamFile, ExamResult
from calipers.core.result import Result
from calipers.core.task import Options, Task
from calipers.errors import CalipersError
from calipers.images import Calibration


class Grouping(NamedTuple):
    """What is settled about a batch's exams before anything is measured.

    Attributes:
        groups: None where the DICOM headers will decide.
        given: All of the task's options that the run was given.
        options: Those that all the files are measured with.
    """

    groups: list[Group] | None
    given: Options
    options: Options

    @classmethod
    def of(cls, task: Task, inputs: Sequence[Path], given: Options, table: Path | None, per_folder: bool) -> Grouping:
        """Group by the table if there is one, or else by folder if that is asked for."""
        per_folder = str(per_folder).lower() in ("true", "yes", "1")  # MONAI's command line leaves "false" as text
        given = task.checked_options(given)
        if table is None:
            return cls(groups_by_folder(map(str, inputs), task.reads_series) if per_folder else None, given, given)
        from calipers.batch.exam_table import read_exam_table

        # A saved file must not hold a figure that the table overrules, so these options are applied file by file.
        options = {name: value for name, value in given.items() if name not in task.exam_appliers}
        return cls(read_exam_table(table, task.exam_rule, inputs), given, options)

    def known_of_files(self, task: Task) -> Callable[[str], Known | None]:
        """Gives what is known of a file's exam, if any of that could complete its result."""
        if not task.exam_appliers:
            return lambda file: None
        known: dict[str, Known | None] = {}
        for group in self.groups or ():
            stated = Known({name: value for name, value in group.stated.items() if name != "patient"}, self.given)
            for member in group.members:
                known[member.file] = stated if known.get(member.file, stated) == stated else None
        return lambda file: known.get(file, Known({}, self.given))


class Exams:
    """A batch's exams, and its files as members of them. It is false if there are no exams.

    Only names are held in memory. Results are read from the journal, an exam at a time.
    """

    def __init__(self, task: Task, grouping: Grouping, jobs: Sequence[Job], journal: Journal) -> None:
        self.journal = journal
        self.rule = task.exam_rule
        self._task, self._appliers, self._all_jobs = task, task.exam_appliers, jobs
        self._groups, self._given, self._applied = grouping
        self._studies: dict[str, list[str]] = defaultdict(list)
        self._jobs: dict[str, Job] = {}
        self._exams_of: dict[str, list[tuple[str, Mapping[str, Any]]]] = {}

    def __bool__(self) -> bool:
        return bool(self._groups or self._studies)

    @property
    def ungrouped_count(self) -> int:
        """How many inputs are in no exam, after `results`."""
        return len(self._all_jobs) - len(self._exams_of)

    def noting(self, outcomes: Iterable[Outcome]) -> Iterator[tuple[Job, Outcome]]:
        """Pair the jobs with their outcomes as they come, and take note of those that may be in an exam."""
        for job, outcome in zip(self._all_jobs, outcomes, strict=True):
            if self._groups is not None:
                self._jobs[job.file] = job
            elif study := outcome.header.get("study"):
                self._jobs[job.file] = job
                self._studies[study].append(job.file)
            yield job, outcome

    def results(self) -> Iterator[ExamResult]:
        """Each exam's result, once every input has been noted."""
        return (result for _, result in self.measured())

    def measured(self) -> Iterator[tuple[Exam, ExamResult]]:
        """Each exam with that result."""
        return ((exam, result) for _, exam, result in self.with_groups())

    def with_groups(self) -> Iterator[tuple[Group, Exam, ExamResult]]:
        """The same, after the group that the exam was made from."""
        if self._groups is None:
            self._groups = groups_by_study(self._studies.values(), self._task.reads_series)
            self._studies.clear()
        is_first_pass = not self._exams_of
        for group in self._groups:
            outcomes = {each.file: self.journal[self._jobs[each.file]] for each in group.members if not each.fault}
            facts, doubts = self._facts(group, outcomes)
            for file in outcomes if is_first_pass else ():
                self._exams_of.setdefault(file, []).append((group.name, facts))
            files = [self._file(member, outcomes.get(member.file), facts) for member in group.members]
            exam = Exam(group.name, files, **facts)
            yield group, exam, self.rule.measure(exam).doubted(*doubts)

    def files(self) -> Iterator[tuple[Job, Outcome]]:
        """Each input's outcome with its exam's name, and the figures that need the exam's facts, after `results`."""
        return ((job, self._completed(job, self.journal[job])) for job in self._all_jobs)

    def unapplied(self, job: Job) -> dict[str, Any]:
        """The facts of an input's exam that it was not measured with, as options of the task, after `results`."""
        facts, _ = agreed_facts(
            self._appliers, [facts for _, facts in self._exams_of.get(job.file, [])] or [self._given]
        )
        return {name: value for name, value in facts.items() if name not in self._applied}

    def _completed(self, job: Job, outcome: Outcome) -> Outcome:
        row = {**outcome.row, "exam": "; ".join(name for name, _ in self._exams_of.get(job.file, []))}
        unapplied = self.unapplied(job)
        if not unapplied or not outcome.measured:
            return replace(outcome, row=row)
        result = self._with_facts(outcome, unapplied)
        cells = result.values(["status", "reason", *self._task.columns])
        return replace(outcome, row=row | cells, headline=result.headline())

    def _with_facts(self, outcome: Outcome, facts: Mapping[str, Any]) -> Result:
        """The result as it would be had it been measured with them. A person's verdict stands."""
        result = before = restored(self._task, outcome)
        for name, apply in self._appliers.items():
            if name in facts and before.measured:
                result = apply(result, facts[name])
        return replace(result, status=before.status, reason=before.reason) if before.decision else result

    def _file(self, member: Member, outcome: Outcome | None, facts: Mapping[str, Any]) -> ExamFile:
        if outcome is None:
            result = self._task.result(status="error", reason=member.fault, file=member.file)
            return ExamFile(result, view=member.view, phase=member.phase)
        view = member.view or outcome.header.get("view", "")
        if self.rule.name_view:
            with suppress(CalipersError):  # a header may name a view that the task does not measure
                view = self.rule.name_view(view)
        return ExamFile(self._with_facts(outcome, facts), outcome.exam_record, view, member.phase)

    def _facts(self, group: Group, outcomes: Mapping[str, Outcome]) -> tuple[dict[str, Any], list[str]]:
        known = {name: group.stated[name] for name in self.rule.facts if name in group.stated}
        doubts: list[str] = []
        wanted = [name for name in self.rule.facts if name not in known]
        if "age_days" in wanted and group.stated.keys() & {"lmp", "edd", "date"}:
            known_age, doubts = _dated_age(group.stated, [file for file, each in outcomes.items() if each.header])
            known |= known_age
            if known_age or doubts:
                wanted.remove("age_days")
        known |= {name: self._given[name] for name in wanted if name in self._given}
        in_headers, disagreements = agreed_facts(
            [name for name in wanted if name not in known], [outcome.header for outcome in outcomes.values()]
        )
        return known | in_headers, doubts + disagreements


def restored(task: Task, outcome: Outcome) -> Result:
    """An input's result again, as far as its row tells it."""
    cells = dict(outcome.row)
    spacing_mm = (outcome.spacing_mm[0], outcome.spacing_mm[1]) if outcome.spacing_mm else None
    return task.result(calibration=Calibration(spacing_mm, cells.pop("spacing_source")), device=outcome.device, **cells)


def _dated_age(stated: Mapping[str, Any], dicom_files: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The age from a table's dates, and any doubt. The journal keeps no dates, so headers are read for the rest."""
    if (age_days := age_from_dates(stated)) is not None:
        return {"age_days": age_days}, []
    try:
        ages = [{"age_days": age_from_dates(stated, read_study(Path(file)))} for file in dicom_files]
    except CalipersError as error:
        return {}, [f"the table's and the header's dates do not fit: {error}"]
    facts, doubts = agreed_facts(["age_days"], ages)
    if not facts and not doubts and "date" not in stated:
        doubts.append("neither the table nor a header gives the exam's date, so there is no age")
    return facts, doubts
