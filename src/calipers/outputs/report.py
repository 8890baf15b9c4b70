"""One self-contained HTML page for a batch."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calipers import __version__
from calipers.core.task import ReportFigure
from calipers.files import replacing
from calipers.outputs import saving
from calipers.outputs.summary import Summary

MAX_PICTURED = 200
MAX_LISTED = 2000  # of each status
_SECTIONS = {"review": "To review", "error": "Errors", "declined": "Declined", "ok": "Passed their checks"}


@dataclass(frozen=True)
class Case:
    """One row of the table. `figures` is the file that holds its pictures and charts."""

    file: str
    status: str
    headline: str
    reason: str
    figures: Path | None


def write_report(
    facts: Mapping[str, str], summary: Summary, overview: Sequence[ReportFigure], cases: Iterable[Case]
) -> Path:
    """The page holds no date, so the same results always give the same page."""
    import jinja2

    kept: dict[str, list[Case]] = {status: [] for status in _SECTIONS}
    for case in cases:
        if len(kept[case.status]) < MAX_LISTED:
            kept[case.status].append(case)
    sections, room = [], MAX_PICTURED
    for status, title in _SECTIONS.items():
        pictured = [case for case in kept[status] if case.figures][:room]
        room -= len(pictured)
        listed = [case for case in kept[status] if case not in pictured]
        left_out = summary.statuses[status] - len(kept[status])
        if kept[status]:
            sections.append(_Section(status, title, summary.statuses[status], pictured, listed, left_out))

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
    page = template.generate(
        facts={**facts, "Calipers": __version__},
        counts=summary.counts(),
        overview=overview,
        sections=sections,
        figures_of=_figures_of,
        max_pictured=MAX_PICTURED,
    )
    path = summary.out / saving.REPORT_NAME
    with replacing(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(page)
    return path


@dataclass(frozen=True)
class _Section:
    status: str
    title: str
    count: int
    pictured: list[Case]
    listed: list[Case]
    left_out: int

    def columns(self) -> dict[str, str]:
        """The list's titles and fields, without those that are empty throughout."""
        columns = {"File": "file", "Measurement": "headline", "Reason": "reason"}
        return {title: name for title, name in columns.items() if any(getattr(case, name) for case in self.listed)}


def _figures_of(case: Case) -> Any:
    return json.loads(case.figures.read_bytes()) if case.figures else []
