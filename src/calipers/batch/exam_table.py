"""The table that `--exams` names: which files make each exam, and what is known of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from calipers.batch.exam_dates import parse_date
from calipers.batch.exam_facts import BODY_RANGES, age_from_dates
from calipers.batch.exam_groups import Group, Member
from calipers.core.exam import ExamRule
from calipers.core.gestation import checked_age_days, parse_age_days
from calipers.datasets.manifest import PATIENT_HEADINGS
from calipers.errors import CalipersError
from calipers.images.matching import EXAM_HEADINGS, FILE_HEADINGS, FileMatcher
from calipers.tables.reading import Row, name_key, read_table

_REQUIRED = {
    "exam": EXAM_HEADINGS,
    "file": (*FILE_HEADINGS, "folder"),
}
# By the fact that they give. "age" comes last, since beside a gestational age it is the mother's.
_FACT_COLUMNS: dict[str, dict[str, Sequence[str]]] = {
    "age_days": {
        "gestational age": ("ga", "age"),
        "lmp": ("last menstrual period", "last menstrual date", "lmp date"),
        "edd": ("due date", "estimated due date", "estimated date of delivery"),
        "date": ("exam date", "scan date", "study date", "visit date"),
        "patient": PATIENT_HEADINGS,
    },
    "height_cm": {"height_cm": ("height in cm",)},
    "weight_kg": {"weight_kg": ("weight in kg",)},
}
_DATES = ("lmp", "edd", "date")


class _Claim(NamedTuple):
    """A row's hold on an input. Of several, those of the narrowest rows count."""

    breadth: int
    exam: str
    row: Row
    member: Member


def read_exam_table(path: Path, rule: ExamRule, inputs: Sequence[Path]) -> list[Group]:
    """The table's exams, in its order. Only the columns that the task's rule uses are read.

    A row for a file goes before a row for its folder. Rows of two exams may name the same file.

    Raises:
        CalipersError: A cell cannot be read, or two rows contradict each other. The message gives the line.
    """
    optional = {name: aliases for fact in rule.facts for name, aliases in _FACT_COLUMNS[fact].items()}
    if rule.name_view:
        optional["view"] = ("plane",)
    if rule.name_phase:
        optional["phase"] = ("instant",)
    matcher = FileMatcher(inputs)
    names: dict[str, str] = {}
    stated: dict[str, dict[str, Any]] = defaultdict(dict)
    members: dict[str, dict[str, Member]] = defaultdict(dict)
    claims: dict[str, list[_Claim]] = defaultdict(list)
    for row in read_table(path, {**_REQUIRED, **optional}, optional):
        row.require("exam", "file")
        exam = name_key(row["exam"]).rstrip(".")
        names.setdefault(exam, row["exam"])
        _add_facts(row, stated[exam])
        view = row.parsed("view", rule.name_view) if rule.name_view and row.has("view") else ""
        phase = row.parsed("phase", rule.name_phase) if rule.name_phase else ""
        files, fault = _inputs_of(row, matcher)
        if fault:
            members[exam][row["file"]] = Member(row["file"], view, phase, fault)
        breadth = 0 if matcher.fits(row) else len(files)
        for file in files:
            claims[file].append(_Claim(breadth, exam, row, Member(file, view, phase)))
    if not names:
        raise CalipersError(f"{path.name} lists no exams")

    for claim in _narrowest(claims):
        if members[claim.exam].setdefault(claim.member.file, claim.member) != claim.member:
            raise claim.row.error(
                f"exam {names[claim.exam]} already uses {Path(claim.member.file).name}; list a clip once, with no phase"
            )
    emptied = "has no input that another exam's row does not name"
    return [
        Group(name, [*members[exam].values()] or [Member(name, fault=emptied)], stated[exam])
        for exam, name in names.items()
    ]


def _inputs_of(row: Row, matcher: FileMatcher) -> tuple[list[str], str]:
    """The inputs that a row names, or else why there are none."""
    try:
        files = matcher.files(row)
    except CalipersError as error:
        return [], str(error)
    return [str(file) for file in files], "" if files else f"line {row.line}'s file is not among the inputs"


def _narrowest(claims: dict[str, list[_Claim]]) -> Iterator[_Claim]:
    for rivals in claims.values():
        least = min(claim.breadth for claim in rivals)
        yield from (claim for claim in rivals if claim.breadth == least)


def _add_facts(row: Row, stated: dict[str, Any]) -> None:
    """Add what a row says of its exam to what the exam's earlier rows said."""
    given = {name: row.parsed(name, parse_date) for name in _DATES if row.has(name)}
    if row.has("gestational age"):
        given["age_days"] = row.parsed("gestational age", lambda text: checked_age_days(parse_age_days(text)))
    if row.has("patient"):
        given["patient"] = name_key(row["patient"])
    for name, (lowest, highest) in BODY_RANGES.items():
        if row.has(name):
            given[name] = row.number(name, unit=name.rpartition("_")[2])
            if not lowest <= given[name] <= highest:
                raise row.error(f"{name} must be from {lowest:g} to {highest:g}, not {row[name]}")
    for name, value in given.items():
        if stated.setdefault(name, value) != value:
            raise row.error(f"exam {row['exam']} already has {stated[name]} for {name}, and this row says {value}")
    if "age_days" not in stated:
        try:
            age_from_dates(stated)
        except CalipersError as error:
            raise row.error(f"check the dates: {error}") from error
