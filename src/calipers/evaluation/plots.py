"""An evaluation's charts."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calipers.core.scores import Scores
from calipers.files import replacing

_BLUE, _ORANGE = "#4c78a8", "#f58518"


def plot_bland_altman(rows: Sequence[Scores], column: str, quantity: str, title: str, path: Path) -> None:
    """`column` against reference_`column`, if any row has both. `quantity` names it, with its unit."""
    if not _with_both(rows, column):
        return
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    _draw_bland_altman(axes, rows, column, quantity, "Model")
    axes.set_title(title, parse_math=False)
    _save(figure, path)


def plot_agreement(rows_by_column: Mapping[str, Sequence[Scores]], title: str, path: Path) -> None:
    """A panel as `plot_bland_altman` draws it for each column."""
    across = min(2, len(rows_by_column))
    down = math.ceil(len(rows_by_column) / across)
    figure = Figure(figsize=(7.5 * across, 4.5 * down), layout="constrained")
    for place, (column, rows) in enumerate(rows_by_column.items(), start=1):
        _draw_bland_altman(figure.add_subplot(down, across, place), rows, column, column, "Calipers")
    figure.suptitle(title, parse_math=False)
    _save(figure, path)


def _with_both(rows: Sequence[Scores], column: str) -> list[Scores]:
    return [row for row in rows if None not in (row.get(column), row.get(f"reference_{column}"))]


def _draw_bland_altman(axes: Axes, rows: Sequence[Scores], column: str, quantity: str, method: str) -> None:
    measured, reference, statuses = (
        np.array([row[key] for row in _with_both(rows, column)]) for key in (column, f"reference_{column}", "status")
    )
    errors, means = measured - reference, (measured + reference) / 2
    for status, colour in (("ok", _BLUE), ("review", _ORANGE)):
        chosen = statuses == status
        axes.scatter(means[chosen], errors[chosen], s=16, color=colour, label=f"{status} ({chosen.sum()})")
    bias, reach = errors.mean(), 1.96 * errors.std(ddof=min(1, len(errors) - 1))
    for level, name in ((bias + reach, "+1.96 SD"), (bias, "bias"), (bias - reach, "−1.96 SD")):
        axes.axhline(level, color="grey", linestyle="-" if name == "bias" else "--", linewidth=1)
        axes.text(1.01, level, f"{name}: {level:.2f}", transform=axes.get_yaxis_transform(), va="center")
    axes.set(xlabel=f"Mean of the two, {quantity}", ylabel=f"{method} − reference, {quantity}")
    axes.legend()


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)


def plot_comparison(summaries: Sequence[Scores], keys: Sequence[str], path: Path) -> None:
    """A panel for each figure, with a bar for each model."""
    keys = [key for key in keys if any(row.get(key) is not None for row in summaries)]
    figure = Figure(figsize=(2.5 + 2.4 * len(keys), 1.2 + 0.5 * len(summaries)), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), sharey=True, squeeze=False)[0], keys, strict=True):
        values = [row.get(key) for row in summaries]
        bars = axes.barh(range(len(values)), [value or 0 for value in values], color=_BLUE)
        axes.bar_label(bars, ["" if value is None else f"{value:.4g}" for value in values], padding=3)
        axes.set_yticks(range(len(values)), [row["model"] for row in summaries], parse_math=False)
        axes.set(title=key, ylim=(len(values) - 0.4, -0.6))
        axes.margins(x=0.35)
    _save(figure, path)
