"""The report's charts of fetal sizes: against age where ages are known and differ, and otherwise their spread."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from calipers.core.gestation import in_weeks
from calipers.core.task import Options, ReportFigure
from calipers.drawing.charts import Axis, Series, chart
from calipers.drawing.figures import note
from calipers.fetal.growth import CHARTS

_Z_OF_97TH = 1.8808
_DOTS = {"ok": ("passed", "#1a7f37"), "review": ("to review", "#d97706")}
_CURVE_COLOUR, _VISITS_COLOUR, _BAR_COLOUR = "#57606a", "#8250df", "#9db8d9"
_MAX_JOINED = 300  # more lines would hide the chart
_LEAST_FOR_A_SPREAD = 5  # fewer sizes are read more easily than their chart
_MOST_BARS_A_TICK, _SIZES_A_BAR = 4, 4
_NO_AGE = (
    "There is no growth chart, because no gestational age is known, and an age that is estimated from a size would put "
    "that size on the median. An age may be given to the command, in a table of exams, or by a DICOM header's dates."
)

Dot = tuple[float, float]


class _Plot:
    """One measurement's sizes, to the nearest day and to three digits, which bounds their number."""

    def __init__(self, column: str) -> None:
        self.column, self.standard = column, CHARTS[column]
        self.dots: dict[str, set[Dot]] = {status: set() for status in _DOTS}
        self.visits: dict[object, set[Dot]] = defaultdict(set)
        self.dated: Counter[float] = Counter()
        self.undated: Counter[float] = Counter()

    def add(self, row: Mapping[str, Any], age_days: float | None) -> None:
        if not row.get(self.column):
            return
        size = float(f"{row[self.column]:.3g}")
        (self.dated if age_days else self.undated)[size] += 1
        if age_days:
            dot = round(age_days) / 7, size
            self.dots[row["status"]].add(dot)
            if row.get("pregnancy") is not None:
                self.visits[row["pregnancy"]].add(dot)

    def figures(self) -> list[ReportFigure]:
        ages_weeks = {weeks for dots in self.dots.values() for weeks, _ in dots}
        name = self.standard.name
        if not ages_weeks:
            is_worth_it = self.undated.total() >= _LEAST_FOR_A_SPREAD
            return [self._spread(f"The spread of {name}.", self.undated, None)] if is_worth_it else []
        left_out = f" Not plotted: {self.undated.total()} with no known age." if self.undated else ""
        if len(ages_weeks) == 1 and self.dated.total() > 1:
            (weeks,) = ages_weeks
            return [self._spread(f"The spread of {name} at {in_weeks(7 * weeks)}.{left_out}", self.dated, weeks)]
        return [self._growth(left_out)]

    def _growth(self, left_out: str) -> ReportFigure:
        name, unit, at_weeks, span = self.standard
        weeks = np.linspace(*span, 53)
        curves = [
            np.column_stack([weeks, [at_weeks(week).size_at(z_score) for week in weeks]])
            for z_score in (0, -_Z_OF_97TH, _Z_OF_97TH)
        ]
        joined = [sorted(dots) for dots in self.visits.values() if len(dots) > 1]
        lines = [point for dots in joined[:_MAX_JOINED] for point in (*dots, (dots[-1][0], np.nan))]
        series = [*_centiles(*curves), Series("one pregnancy", np.reshape(lines, (-1, 2)), _VISITS_COLOUR)]
        for status, (label, colour) in _DOTS.items():
            series.append(Series(label, np.reshape(sorted(self.dots[status]), (-1, 2)), colour, "dots"))
        caption = f"{name} against the INTERGROWTH-21st standard."
        if joined:
            caption += " Lines join a patient's visits"
            caption += f", for the first {_MAX_JOINED} patients." if len(joined) > _MAX_JOINED else "."
        return chart(caption + left_out, "Gestational age (weeks)", f"{name} ({unit})", series)

    def _spread(self, caption: str, sizes: Counter[float], weeks: float | None) -> ReportFigure:
        """A histogram, with the standard's centiles if it covers the age."""
        name, unit, at_weeks, _ = self.standard
        is_covered = weeks is not None and self.standard.covers(7 * weeks)
        normal = [at_weeks(weeks or 0).size_at(z_score) for z_score in (0, -_Z_OF_97TH, _Z_OF_97TH) if is_covered]
        x_axis = Axis.spanning(f"{name} ({unit})", min([*sizes, *normal]), max([*sizes, *normal]), least_step=1)
        ticks = len(x_axis.ticks) - 1
        bars = ticks * min(max(sizes.total() // (ticks * _SIZES_A_BAR), 2), _MOST_BARS_A_TICK)
        counts, edges = np.histogram(list(sizes), bars, x_axis.ends, weights=list(sizes.values()))
        y_axis = Axis.spanning("Number of exams or lone pictures", 0, counts.max(), least_step=1)
        steps = np.column_stack([edges.repeat(2), np.pad(counts.repeat(2), 1)])
        series = [Series("", steps, _BAR_COLOUR, "area")]
        if normal:
            series += _centiles(*(np.array([[size, 0], [size, y_axis.ends[1]]]) for size in normal))
            caption += " The centiles are those of the INTERGROWTH-21st standard."
        return chart(caption, x_axis, y_axis, series)


def _centiles(median: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[Series]:
    return [
        Series("50th centile", median, _CURVE_COLOUR),
        Series("3rd and 97th", low, _CURVE_COLOUR, "dashes"),
        Series("", high, _CURVE_COLOUR, "dashes"),
    ]


def growth_charts(columns: Sequence[str], rows: Iterable[Mapping[str, Any]], options: Options) -> list[ReportFigure]:
    """A chart for each of the columns, such as "hc_mm", that the rows have enough of.

    Example:
        >>> Pictures(overlay, case_figures, partial(growth_charts, ["ac_mm"]))
    """
    plots = [_Plot(column) for column in columns]
    for row in rows:
        for plot in plots:
            plot.add(row, row.get("age_days", options.get("age_days")))
    is_undated = any(plot.undated for plot in plots) and not any(plot.dated for plot in plots)
    return [note(_NO_AGE)] * is_undated + [figure for plot in plots for figure in plot.figures()]
