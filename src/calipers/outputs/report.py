"""One self-contained HTML page for a batch."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from calipers import __version__
from calipers.core.result import MEASURED
from calipers.core.task import ReportFigure
from calipers.drawing.captions import VERDICTS
from calipers.files import replacing
from calipers.outputs import saving
from calipers.outputs.summary import Summary

MAX_PICTURED = 200  # of the files in exams' cards, and again of the other measured files
MAX_DECLINED_PICTURED = 100
MAX_IN_A_CARD = 24
MAX_LISTED = 2000  # of each status
_COLUMNS = {"name": "File", "related": "Exam", "headline": "Measurement", "reason": "Reason"}
_TITLES = {"review": "To review", "ok": "Passed their checks", "declined": "Declined", "error": "Errors"}


class ReportFile(NamedTuple):
    """An input on the page. `related` names its exams, and `figures` is a JSON file."""

    name: str
    status: str
    headline: str
    reason: str
    related: str
    figures: Path | None = None


class ReportExam(NamedTuple):
    """An exam on the page. Its figures came from those of its `files` that it `used`."""

    name: str
    status: str
    headline: str
    reason: str
    figures: Sequence[ReportFigure]
    files: Sequence[str]
    used: Sequence[str]


class _Card(NamedTuple):
    exam: ReportExam
    files: list[ReportFile]


class _Section(NamedTuple):
    """The files of one status that are in no exam's card."""

    status: str
    total: int
    pictured: list[ReportFile]
    listed: list[ReportFile]


def write_report(
    facts: Mapping[str, str],
    terms: Mapping[str, str],
    summary: Summary,
    overview: Sequence[ReportFigure],
    exams: Iterable[ReportExam],
    files: Iterable[ReportFile],
) -> None:
    """Write report.html. The page holds no date, so the same results always give the same page."""
    import jinja2

    listed_exams = _doubtful_first(exams)
    cards, sections = _laid_out(listed_exams, files)
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("page"))
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["figures_of"] = lambda file: json.loads(file.figures.read_bytes()) if file.figures else []
    page = environment.get_template("report.html").generate(
        facts={**facts, "Calipers": __version__},
        terms=terms,
        summary=summary,
        overview=overview,
        exams=listed_exams,
        cards=cards,
        sections=sections,
        titles=_TITLES,
        verdicts=VERDICTS,
        columns_of=lambda items: {key: _COLUMNS[key] for key in _COLUMNS if any(getattr(each, key) for each in items)},
    )
    path = summary.out / saving.REPORT_NAME
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(page)
    summary.outputs["Report"] = path


def _doubtful_first(exams: Iterable[ReportExam]) -> list[ReportExam]:
    """As many as the page lists."""
    kept: dict[str, list[ReportExam]] = {status: [] for status in _TITLES}
    for exam in exams:
        if len(kept[exam.status]) < MAX_LISTED:
            kept[exam.status].append(exam)
    return list(chain.from_iterable(kept.values()))


def _laid_out(exams: Iterable[ReportExam], files: Iterable[ReportFile]) -> tuple[list[_Card], list[_Section]]:
    """The first exams with their files, and the other files by status."""
    carded = list(_carded(exams))
    wanted = {name for _, names in carded for name in names}
    in_cards: dict[str, ReportFile] = {}
    others: dict[str, list[ReportFile]] = {status: [] for status in _TITLES}
    totals: Counter[str] = Counter()
    for file in files:
        if file.name in wanted:
            in_cards[file.name] = file
            continue
        totals[file.status] += 1
        if len(others[file.status]) < MAX_LISTED:
            others[file.status].append(file)
    cards = []
    for exam, names in carded:
        members = (in_cards[name] for name in names if name in in_cards)  # a table may name a file that is missing
        cards.append(_Card(exam, sorted(members, key=lambda file: list(_TITLES).index(file.status))))
    room = {"review": MAX_PICTURED, "ok": MAX_PICTURED - totals["review"], "declined": MAX_DECLINED_PICTURED}
    sections = []
    for status, kept in others.items():
        count = max(room.get(status, 0), 0)
        sections.append(_Section(status, totals[status], kept[:count], kept[count:]))
    return cards, [section for section in sections if section.total]


def _carded(exams: Iterable[ReportExam]) -> Iterator[tuple[ReportExam, list[str]]]:
    """The measured exams for whose pictures there is room, each with the names of the files to show."""
    room = MAX_PICTURED
    for exam in exams:
        names = list(dict.fromkeys([*exam.used, *exam.files]))[:MAX_IN_A_CARD]
        if (room := room - len(names)) < 0 or exam.status not in MEASURED:
            return
        yield exam, names
