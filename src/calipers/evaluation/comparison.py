"""Score one or more models on labelled data, and compare them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from calipers.bundles.bundle import Bundle
from calipers.core.scores import Scores
from calipers.core.task import Task
from calipers.datasets.cases import find_cases
from calipers.evaluation.plots import plot_comparison
from calipers.evaluation.scoring import evaluate, held_out_cases, scoring_of
from calipers.files import write_json
from calipers.images.names import unique_stems
from calipers.runtime.gpu_record import quickest_device
from calipers.runtime.model import Model
from calipers.tables.writing import write_table


def evaluate_models(
    task: Task, data: Path, bundles: Sequence[Bundle], out: Path, device: str | None = None
) -> list[Scores]:
    """Each model's summary. Its details go in a folder of its name; comparison.csv and .png hold them all."""
    summaries = []
    for bundle, name in zip(bundles, unique_stems([bundle.folder for bundle in bundles]), strict=True):
        chosen = device or quickest_device(bundle, lambda: len(held_out_cases(find_cases(task, data))[0]))
        model = Model(task, bundle, device=chosen)
        size_mb = bundle.weights_path.stat().st_size / 1e6
        figures = {key: value if value == value else None for key, value in evaluate(model, data, out / name).items()}
        summary = {"model": name, "weights": model.weights_id, "device": model.device, "size_mb": size_mb, **figures}
        write_json(out / name / "summary.json", summary)
        summaries.append(summary)
    write_table(out / "comparison.csv", summaries)
    plot_comparison(summaries, [*scoring_of(task).headline, "size_mb", "ms_per_file"], out / "comparison.png")
    return summaries


def format_comparison(summaries: Sequence[Scores]) -> str:
    """Which cases were scored, then a line for each figure, with its interval, and a column for each model."""
    keys = dict.fromkeys(key for row in summaries for key in row if not key.endswith(("scored", "_low", "_high")))
    lines = [[key, *(_text(row, key) for row in summaries)] for key in keys]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    table = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return "\n".join([f"Scored {summaries[0]['scored']}.", *table])


def _text(summary: Scores, key: str) -> str:
    value, low, high = (summary.get(key + ending) for ending in ("", "_low", "_high"))
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:.4g}" if low is None else f"{value:.4g} ({low:.4g} to {high:.4g})"
