"""A batch's exams: grouping its inputs, and making each group's result from the journal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from calipers.batch.exam_facts import age_from_dates, agreed_facts
from calipers.batch.exam_groups import Group, Member, groups_by_folder, groups_by_study
from calipers.batch.jobs import Job, Outcome
from calipers.batch.journal import Journal
from calipers.core.exam import Exam, ExamFile, ExamResult
from calipers.core.task import Options, Task
from calipers.errors import CalipersError


class Exams:
    """Groups a batch's inputs by a table, or else by folder if asked, or else by their DICOM study.

    Only names are held in memory. Results are read from the journal, an exam at a time.

    Attributes:
        options: The task's options that the files are measured with.
    """

    def __init__(
        self, task: Task, inputs: Sequence[Path], options: Options, table: Path | None, per_folder: bool
    ) -> None:
        self._task, self._rule = task, task.exam_rule
        self._given = {name: options[name] for name in self._rule.facts if name in options}
        self._appliers = {each.name: each.apply for each in task.options if each.name in self._rule.facts}
        self._studies: dict[str, list[str]] = defaultdict(list)
        self._jobs: dict[str, Job] = {}
        self._exams_of: dict[str, list[tuple[str, Mapping[str, Any]]]] = {}
        self._groups: list[Group] | None = None
        self.options = options
        if table:
            from calipers.batch.exam_table import read_exam_table

            self._groups = read_exam_table(table, self._rule, inputs)
            # A saved file must not hold a figure that the table overrules, so these are applied afterwards.
            self.options = {name: value for name, value in options.items() if not self._appliers.get(name)}
        elif per_folder:
            self._groups = groups_by_folder(map(str, inputs), task.reads_series)

    def __bool__(self) -> bool:
        return bool(self._groups or self._studies)

    def noting(self, files: Iterable[tuple[Job, Outcome]]) -> Iterator[tuple[Job, Outcome]]:
        """Pass finished inputs on, and take note of those that may be in an exam."""
        for job, outcome in files:
            if self._groups is not None:
                self._jobs[job.file] = job
            elif study := outcome.header.get("study"):
                self._jobs[job.file] = job
                self._studies[study].append(job.file)
            yield job, outcome

    def results(self, journal: Journal) -> Iterator[ExamResult]:
        """Each exam's result, once every input has been noted."""
        if self._groups is None:
            self._groups = groups_by_study(self._studies.values(), self._task.reads_series)
            self._studies.clear()
        is_first_pass = not self._exams_of
        for group in self._groups:
            outcomes = {each.file: journal[self._jobs[each.file]] for each in group.members if not each.fault}
            facts, doubts = self._facts(group, outcomes)
            for file in outcomes if is_first_pass else ():
                self._exams_of.setdefault(file, []).append((group.name, facts))
            files = [self._file(member, outcomes.get(member.file)) for member in group.members]
            yield self._rule.measure(Exam(group.name, files, **facts)).doubted(*doubts)

    def completed(self, job: Job, outcome: Outcome) -> Outcome:
        """An input's outcome with its exam's name, and the figures that need the exam's facts, after `results`."""
        exams = self._exams_of.get(job.file, [])
        row = {**outcome.row, "exam": "; ".join(name for name, _ in exams)}
        facts, _ = agreed_facts(self._appliers, [facts for _, facts in exams] or [self._given])
        unapplied = {name: value for name, value in facts.items() if name not in self.options}
        if not unapplied or not outcome.measured:
            return replace(outcome, row=row)
        result = outcome.result(self._task)
        for name, value in unapplied.items():
            if apply := self._appliers[name]:
                result = apply(result, value)
        return replace(outcome, row=row | result.values(self._task.columns), headline=result.headline())

    def _file(self, member: Member, outcome: Outcome | None) -> ExamFile:
        if outcome is None:
            result = self._task.result(status="error", reason=member.fault, file=member.file)
            return ExamFile(result, view=member.view, phase=member.phase)
        view = member.view or outcome.header.get("view", "")
        if self._rule.name_view:
            with suppress(CalipersError):  # a header may name a view that the task does not measure
                view = self._rule.name_view(view)
        return ExamFile(outcome.result(self._task), outcome.exam_record, view, member.phase)

    def _facts(self, group: Group, outcomes: Mapping[str, Outcome]) -> tuple[dict[str, Any], list[str]]:
        known = {name: group.stated[name] for name in self._rule.facts if name in group.stated}
        doubts: list[str] = []
        wanted = [name for name in self._rule.facts if name not in known]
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


def _dated_age(stated: Mapping[str, Any], dicom_files: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The age from a table's dates, and any doubt. The journal keeps no dates, so headers are read for the rest."""
    if (age_days := age_from_dates(stated)) is not None:
        return {"age_days": age_days}, []
    from calipers.images.exam_header import read_study

    try:
        ages = [{"age_days": age_from_dates(stated, read_study(Path(file)))} for file in dicom_files]
    except CalipersError as error:
        return {}, [f"the table's and the header's dates do not fit: {error}"]
    facts, doubts = agreed_facts(["age_days"], ages)
    if not facts and not doubts and "date" not in stated:
        doubts.append("neither the table nor a header gives the exam's date, so there is no age")
    return facts, doubts
