"""Scores, intervals and plots that every task's evaluation uses."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from calipers.files import replacing

_RESAMPLES = 2000


def dice_percent(first: np.ndarray | None, second: np.ndarray | None) -> float:
    if first is None or second is None:
        return 0.0
    return 200 * np.count_nonzero(first & second) / max(1, np.count_nonzero(first) + np.count_nonzero(second))


def hausdorff(first: np.ndarray, second: np.ndarray) -> float:
    """The symmetric Hausdorff distance between two sets of (n, 2) points, in their unit."""
    from scipy.spatial import KDTree

    return max(float(KDTree(one).query(other)[0].max()) for one, other in ((first, second), (second, first)))


def mean_with_interval(values: Sequence[float], patients: Sequence[str]) -> tuple[float, float, float]:
    """The mean and its 95% bootstrap interval. Whole patients are drawn, since their images are alike."""
    _, patient = np.unique(patients, return_inverse=True)
    sums, counts = np.bincount(patient, values), np.bincount(patient)
    if len(sums) < 2:
        return float(np.mean(values)), np.nan, np.nan
    random = np.random.default_rng(0)
    draws = (random.integers(len(sums), size=len(sums)) for _ in range(_RESAMPLES))
    low, high = np.percentile([sums[draw].sum() / counts[draw].sum() for draw in draws], [2.5, 97.5])
    return float(np.mean(values)), float(low), float(high)


def plot_bland_altman(
    reference: Sequence[float],
    measured: Sequence[float],
    statuses: Sequence[str],
    quantity: str,
    title: str,
    path: Path,
) -> None:
    """`quantity` names what was measured, with its unit."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    errors, means = np.subtract(measured, reference), np.add(measured, reference) / 2
    for status, colour in (("ok", "#4c78a8"), ("review", "#f58518")):
        chosen = np.array(statuses) == status
        axes.scatter(means[chosen], errors[chosen], s=16, color=colour, label=f"{status} ({chosen.sum()})")
    bias, reach = errors.mean(), 1.96 * errors.std(ddof=min(1, len(errors) - 1))
    for level, name in ((bias + reach, "+1.96 SD"), (bias, "bias"), (bias - reach, "−1.96 SD")):
        axes.axhline(level, color="grey", linestyle="-" if name == "bias" else "--", linewidth=1)
        axes.text(1.01, level, f"{name}: {level:.2f}", transform=axes.get_yaxis_transform(), va="center")
    axes.set(xlabel=f"Mean of model and reference {quantity}", ylabel=f"Model − reference {quantity}")
    axes.set_title(title, parse_math=False)
    axes.legend()
    with replacing(path) as partial:
        figure.savefig(partial, dpi=120)
