"""Time Calipers beside stock MONAI in the same run. Use a quiet Linux machine.

    python benchmarks/speed [--heads FOLDER] [--only PART] [--task NAME]

By default it times the default command of each task, in a few minutes. The other parts time every bundle through every
interface, each kind of output, fine-tuning and the viewer, in about 20 minutes together; --task narrows them.
It prints Markdown tables. All inputs are synthetic, unless --heads names a folder of real PNG images.
"""

import argparse
import multiprocessing
import shutil
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import baselines
import headline
import interfaces
from inputs import write_inputs
from viewer import time_viewer

from calipers.machine import core_count
from calipers.outputs.saving import known_kinds
from calipers.tasks import get_task

sys.path.append(str(Path(__file__).parents[2] / "tests" / "apps"))

PARTS = ("headline", "interfaces", "outputs", "training", "viewer")
TRAINING_MINUTES = 0.15

TASKS = ("carotid-wall", "fetal-head", "left-ventricle")  # those that have inputs and a stock network


def apart(function, *arguments):
    """Call it in a new process, so that its threads and memory are gone before the next timing."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def time_interfaces(task, inputs, stock_seconds, work):
    network_seconds = cache(lambda name, folder: apart(baselines.network_cpu_seconds, task.name, name, folder))

    def report(bundle, interface, given, cost):
        outside = max(0, 1 - network_seconds(bundle.name, given.folder) / cost.cpu_seconds)
        ratio = stock_seconds * given.units / cost.seconds
        figures = f"{cost.seconds:.2f}", f"{cost.peak_mb:.0f}", f"{ratio:.{int(ratio < 10)}f}x", f"{outside:.0%}"
        row(bundle.name, interface, given.name, *figures)

    columns = "Bundle", "Interface", "Input", "Seconds", "Peak MB", "Against stock", "Outside the network"
    heading(f"{task.name}: stock takes {1000 * stock_seconds:.0f} ms a unit", *columns)
    with interfaces.monai_label(task, work) as server:
        ways = {"command line": interfaces.command_line, "Python": interfaces.python}
        ways |= {"monai.bundle": interfaces.monai_bundle, "MONAI Label": server}
        for bundle in map(task.bundle, task.bundles):
            sizes = inputs.sizes if bundle.name == task.bundles[0] else inputs.slow_sizes
            for warm_up in (interfaces.command_line, server):  # a bundle without graphs exports them once
                warm_up(bundle, sizes[0].folder, inputs.options)
            for interface, run in ways.items():
                for given in sizes:
                    report(bundle, interface, given, run(bundle, given.folder, inputs.options))
    for given in (inputs.sizes[1], *inputs.others):
        cost = interfaces.command_line(task.bundle(), given.folder, inputs.options, "none")
        report(task.bundle(), "command line, `--save none`", given, cost)
    for name in task.bundles[1:]:
        eager_seconds = apart(baselines.eager_seconds, task.name, name, inputs.slow_sizes[0].folder)
        print(f"\n{name}'s own networks alone, in eager PyTorch: {1000 * eager_seconds:.0f} ms for one small file")


def time_outputs(task, inputs):
    heading(f"{task.name}: outputs of {inputs.dicom.name}", "`--save`", "Seconds", "Peak MB", "Against `none`")
    plain = None
    for save in ("none", "mask,overlay", *known_kinds(task)):
        cost = interfaces.command_line(task.bundle(), inputs.dicom.folder, (), save)
        plain = plain or cost
        row(save, f"{cost.seconds:.2f}", f"{cost.peak_mb:.0f}", f"{cost.seconds / plain.seconds:.1f}x")


def time_training(task, inputs, stock_seconds, work):
    """The labels are the default model's own masks of the small input."""
    data, small = work / "training", inputs.sizes[0].folder
    interfaces.command_line(task.bundle(), small, inputs.options, "mask", work / "labelled")
    shutil.copytree(small, data / "images")
    shutil.copytree(work / "labelled/masks", data / "masks")
    columns = "Bundle", "Examples a second", "Peak MB", "Against stock"
    heading(f"{task.name}: fine-tuning; stock trains on {1 / stock_seconds:.1f} examples a second", *columns)
    for bundle in map(task.bundle, task.bundles):
        cost, rate = interfaces.training(bundle, data, TRAINING_MINUTES)
        row(bundle.name, f"{rate:.1f}", f"{cost.peak_mb:.0f}", f"{rate * stock_seconds:.0f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--task", action="append", choices=TASKS)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--heads", type=Path, metavar="FOLDER")
    parser.add_argument("--seed", type=int, default=91_000)
    arguments = parser.parse_args()
    parts = set(arguments.only or ["headline"])
    print(f"{core_count()} cores")
    if "headline" in parts:
        with tempfile.TemporaryDirectory() as temporary:
            heading("The default command", *headline.COLUMNS)
            for cells in headline.headline_rows(Path(temporary), arguments.seed, arguments.heads):
                row(*cells)
    if "interfaces" in parts:
        import_seconds = statistics.median(interfaces.run_python("-c", "import monai")[0].seconds for _ in range(3))
        print(f"`import monai` takes {import_seconds:.1f} s")
    for task in map(get_task, arguments.task or TASKS) if parts - {"headline", "viewer"} else ():
        with tempfile.TemporaryDirectory() as temporary:
            work = Path(temporary)
            inputs = apart(write_inputs, task.name, work / "inputs", arguments.seed, arguments.heads)
            infer_seconds, train_seconds = apart(baselines.stock_seconds, task.name)
            if "interfaces" in parts:
                time_interfaces(task, inputs, infer_seconds, work)
            if "outputs" in parts:
                time_outputs(task, inputs)
            if "training" in parts:
                time_training(task, inputs, train_seconds, work)
    if "viewer" in parts:
        with tempfile.TemporaryDirectory() as temporary:
            heading("The archive and the viewer", "", "Seconds")
            for what, seconds in time_viewer(Path(temporary), arguments.seed):
                row(what, f"{seconds:.2f}")


if __name__ == "__main__":
    main()
