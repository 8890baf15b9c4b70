"""The default command against the stock forward pass, and DICOM results against saving nothing."""

import multiprocessing
import statistics
from concurrent.futures import ProcessPoolExecutor

import baselines
import inputs
from interfaces import measure

COLUMNS = "Start to exit", "Target", "Measured", "Seconds", "Compared with, seconds", "Peak MB"
_NOTHING = "--save", "none"
_STOCK_PASSES = 5


def _middle(costs):
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def _row(what, target, ratio, cost, compared_seconds):
    return what, target, ratio, f"{cost.seconds:.2f}", f"{compared_seconds:.1f}", f"{cost.peak_mb:.0f}"


def headline_rows(work, seed, real_heads):
    """A machine's pace drifts, so stock is timed just before and after each row, in a process that otherwise sleeps."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:

        def against_stock(what, target, task_name, given, options, runs):
            def stock_seconds():
                return given.units * apart.submit(baselines.forward_seconds, task_name, _STOCK_PASSES).result()

            before = stock_seconds()
            cost = _middle([measure(task_name, given.folder, *options) for _ in range(runs)])
            stock = statistics.mean([before, stock_seconds()])
            return _row(what, f"at least {target}x", f"{stock / cost.seconds:.0f}x", cost, stock)

        thousand, cohort = (inputs.stills(work, seed, count, "PNG", real_heads) for count in (1000, 10_000))
        dicoms, clip = inputs.stills(work, seed, 500, "DICOM"), inputs.clip(work, seed, 400)
        neck, spacing = apart.submit(inputs.neck, work, seed).result(), inputs.HEAD_SPACING
        yield against_stock("1,000 heads, default outputs", 90, "fetal-head", thousand, spacing, runs=3)
        yield against_stock("10,000 heads, `--save none`", 120, "fetal-head", cohort, spacing + _NOTHING, runs=1)
        yield against_stock("A 400-frame clip, default outputs", 35, "left-ventricle", clip, (), runs=5)
        yield against_stock("The same, `--save none`", 55, "left-ventricle", clip, _NOTHING, runs=5)
        yield against_stock("A full-size neck, default outputs", 30, "carotid-wall", neck, (), runs=3)

    rounds = [
        [measure("fetal-head", dicoms.folder, "--save", kind) for kind in ("none", "seg", "sr")] for _ in range(3)
    ]
    plain, *exports = map(_middle, zip(*rounds, strict=True))
    for name, cost in zip(("SEG", "SR"), exports, strict=True):
        what = f"{name} for 500 heads, against `--save none`"
        yield _row(what, "at most 2.5x", f"{cost.seconds / plain.seconds:.1f}x", cost, plain.seconds)
