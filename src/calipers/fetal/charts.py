"""The report's growth charts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from calipers.core.task import Options, ReportFigure
from calipers.drawing.charts import Series, chart
from calipers.fetal.growth import CHARTS

_Z_OF_97TH = 1.8808
_UNDATED = "age unknown"
_COLOURS = {"ok": "#1a7f37", "review": "#d97706", _UNDATED: "#6e8fc0"}
_CURVE_COLOUR, _VISITS_COLOUR = "#57606a", "#8250df"
_MAX_JOINED = 300  # more lines would hide the chart

Dot = tuple[float, int]


class _Plot:
    """One measurement's dots, to the nearest day and whole unit, which bounds their number."""

    def __init__(self, column: str) -> None:
        self.column, self.standard = column, CHARTS[column]
        self.dots: dict[str, set[Dot]] = {kind: set() for kind in _COLOURS}
        self.visits: dict[object, set[Dot]] = defaultdict(set)
        self.left_out = 0

    def add(self, row: Mapping[str, Any], known_days: float | None) -> None:
        size, days = row.get(self.column), known_days or row.get("ga_days")
        if not size or not days:
            self.left_out += 1
            return
        dot = (round(days) / 7, round(size))
        self.dots[row["status"] if known_days else _UNDATED].add(dot)
        if known_days and row.get("pregnancy") is not None:
            self.visits[row["pregnancy"]].add(dot)

    def figure(self) -> ReportFigure:
        name, unit, at_weeks, span = self.standard
        weeks = np.linspace(*span, 53)
        median, low, high = (
            np.column_stack([weeks, [at_weeks(week).size_at(z_score) for week in weeks]])
            for z_score in (0, -_Z_OF_97TH, _Z_OF_97TH)
        )
        joined = [sorted(dots) for dots in self.visits.values() if len(dots) > 1]
        lines = [point for dots in joined[:_MAX_JOINED] for point in (*dots, (dots[-1][0], np.nan))]
        series = [
            Series("50th centile", median, _CURVE_COLOUR),
            Series("3rd and 97th", low, _CURVE_COLOUR, "dashes"),
            Series("", high, _CURVE_COLOUR, "dashes"),
            Series("", np.reshape(lines, (-1, 2)), _VISITS_COLOUR),
            *(Series(kind, np.reshape(sorted(self.dots[kind]), (-1, 2)), _COLOURS[kind], "dots") for kind in _COLOURS),
        ]
        caption = f"Growth chart: {name} against the INTERGROWTH-21st standard, one dot an exam or lone picture."
        if joined:
            caption += " Lines join a patient's visits"
            caption += f", for the first {_MAX_JOINED} patients." if len(joined) > _MAX_JOINED else "."
        if self.dots[_UNDATED]:
            caption += " Where the age is unknown it is estimated from size, so that dot says nothing of size for age."
        if self.left_out:
            caption += f" Not plotted: {self.left_out} without this figure or an age."
        return chart(caption, "Gestational age (weeks)", f"{name} ({unit})", series, (760, 360))


def growth_charts(columns: Sequence[str], rows: Iterable[Mapping[str, Any]], options: Options) -> list[ReportFigure]:
    """A chart for each of the columns, such as "hc_mm". Of several, those that would have no dot are left out.

    Example:
        >>> Pictures(OVERLAY, case_figures, partial(growth_charts, ["ac_mm"]))
    """
    plots = [_Plot(column) for column in columns]
    for row in rows:
        for plot in plots:
            plot.add(row, row.get("age_days", options.get("age_days")))
    return [plot.figure() for plot in plots if len(plots) == 1 or any(plot.dots.values())]
