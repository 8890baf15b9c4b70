"""Score one or more models on labelled data, and compare them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from calipers.bundles.bundle import Bundle
from calipers.core.task import Task
from calipers.datasets.unreadable import naming_all_unreadable
from calipers.errors import CalipersError
from calipers.files import replacing, write_json
from calipers.images.names import unique_stems
from calipers.runtime.model import Model
from calipers.tables.writing import write_table

Row = Mapping[str, Any]


def evaluate_models(
    task: Task, data: Path, bundles: Sequence[Bundle], out: Path, device: str | None = None
) -> list[Row]:
    """Each model's summary. Its details go in a folder of its name; comparison.csv and .png hold them all."""
    if not data.exists():
        raise CalipersError(f"{data} does not exist")
    rows: list[Row] = []
    for bundle, name in zip(bundles, unique_stems([bundle.folder for bundle in bundles]), strict=True):
        model = Model(task, bundle, device=device)
        (out / name).mkdir(parents=True, exist_ok=True)
        with naming_all_unreadable(task, data):
            scores = task.evaluate(data, model, out / name)
        figures = {key: value if value == value else None for key, value in scores.items()}
        row = {
            "model": name,
            "weights": model.weights_id,
            "device": model.device,
            "size_mb": bundle.weights_path.stat().st_size / 1e6,
            **figures,
        }
        write_json(out / name / "summary.json", row)
        rows.append(row)
    write_table(out / "comparison.csv", rows)
    _plot_comparison(rows, [*task.headline_metrics, "size_mb", "ms_per_file"], out / "comparison.png")
    return rows


def format_comparison(rows: Sequence[Row]) -> str:
    """A text table with a line for each figure and a column for each model."""
    keys = list({key: None for row in rows for key in row})
    lines = [[key, *(_text(row.get(key)) for row in rows)] for key in keys]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _text(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


def _plot_comparison(rows: Sequence[Row], keys: Sequence[str], path: Path) -> None:
    from matplotlib.figure import Figure

    keys = [key for key in keys if any(row.get(key) is not None for row in rows)]
    figure = Figure(figsize=(2.5 + 2.4 * len(keys), 1.2 + 0.5 * len(rows)), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), sharey=True, squeeze=False)[0], keys, strict=True):
        bars = axes.barh(range(len(rows)), [row.get(key) or 0 for row in rows], color="#4c78a8")
        axes.bar_label(bars, [_text(row.get(key)) for row in rows], padding=3)
        axes.set_yticks(range(len(rows)), [row["model"] for row in rows], parse_math=False)
        axes.set(title=key, ylim=(len(rows) - 0.4, -0.6))
        axes.margins(x=0.35)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)
