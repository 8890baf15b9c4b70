"""One self-contained HTML page for a batch."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from calipers import __version__
from calipers.core.task import ReportFigure
from calipers.files import replacing
from calipers.outputs import saving
from calipers.outputs.summary import Summary

MAX_PICTURED = 200
MAX_LISTED = 2000  # of each status
_COLUMNS = {"name": "File", "related": "Exam", "headline": "Measurement", "reason": "Reason"}
_TITLES = {"review": "To review", "error": "Errors", "declined": "Declined", "ok": "Passed their checks"}


class ReportItem(NamedTuple):
    """A file or an exam on the page. `related` names a file's exam, or an exam's files; `figures` is a JSON file."""

    name: str
    status: str
    headline: str
    reason: str
    related: str
    figures: Path | None = None


def write_report(
    facts: Mapping[str, str],
    summary: Summary,
    overview: Sequence[ReportFigure],
    exams: Iterable[ReportItem],
    files: Iterable[ReportItem],
) -> None:
    """Write report.html. The page holds no date, so the same results always give the same page."""
    import jinja2

    sections = _by_status(files)
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.get_template("report.html").generate(
        facts={**facts, "Calipers": __version__},
        summary=summary,
        overview=overview,
        exams=[exam for items in _by_status(exams).values() for exam in items],
        sections=sections,
        titles=_TITLES,
        pictured=[item for items in sections.values() for item in items if item.figures][:MAX_PICTURED],
        columns_of=lambda items: {key: _COLUMNS[key] for key in _COLUMNS if any(getattr(each, key) for each in items)},
        figures_of=lambda item: json.loads(item.figures.read_bytes()),
    )
    path = summary.out / saving.REPORT_NAME
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(page)
    summary.outputs["Report"] = path


def _by_status(items: Iterable[ReportItem]) -> dict[str, list[ReportItem]]:
    """As many items as the page lists, those that need a look first."""
    kept: dict[str, list[ReportItem]] = {status: [] for status in _TITLES}
    for item in items:
        if len(kept[item.status]) < MAX_LISTED:
            kept[item.status].append(item)
    return {status: listed for status, listed in kept.items() if listed}
