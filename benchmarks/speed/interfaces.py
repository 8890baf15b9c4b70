"""Run one input through one interface, in a process of its own, and say what that cost."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from inputs import HEAD_SPACING_MM

from calipers.images import find_inputs, image_stem

_PYTHON_LOOP = """
import sys, time, calipers
from calipers.images import find_inputs
task, model, folder = sys.argv[1:]
paths = find_inputs(folder, task == "carotid-wall")
calipers.measure(task, paths[0], model=model, device="cpu")
started, cpu_started = time.perf_counter(), time.process_time()
for path in paths:
    assert calipers.measure(task, path, model=model, device="cpu").status != "error"
print(time.perf_counter() - started, time.process_time() - cpu_started)
"""


@dataclass
class Cost:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    peak_mb: float = 0.0


@contextmanager
def watched(pid):
    """Yield a cost that gets the block's time, and the most memory that the process and its children held."""
    cost, ended, process = Cost(), threading.Event(), psutil.Process(pid)

    def watch():
        family, looked_at = [process], time.monotonic()
        while not ended.wait(0.02):
            with suppress(psutil.Error):
                if time.monotonic() - looked_at > 0.5:  # listing the children is the costly part
                    family, looked_at = [process, *process.children(recursive=True)], time.monotonic()
                cost.peak_mb = max(cost.peak_mb, sum(each.memory_info().rss for each in family) / 1e6)

    watcher, started = threading.Thread(target=watch), time.perf_counter()
    watcher.start()
    try:
        yield cost
    finally:
        cost.seconds = time.perf_counter() - started
        ended.set()
        watcher.join()


def run_python(*arguments):
    """A new process's cost from start to exit, and what it printed."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=output)
        with watched(process.pid) as cost:
            _, status, usage = os.wait4(process.pid, 0)
        cost.cpu_seconds = usage.ru_utime + usage.ru_stime
        output.seek(0)
        printed = output.read()
    if status:
        sys.exit(f"{arguments} failed:\n{printed}")
    return cost, printed


def measure(task_name, folder, *options, out=None):
    """The command as a user types it."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as fresh:  # in a used folder it would only resume
        return run_python("-m", "calipers", "measure", task_name, folder, "--out", out or fresh, *options)[0]


def command_line(bundle, folder, options, save="mask,overlay", out=None):
    return measure(bundle.task, folder, "--model", bundle.name, "--save", save, "--device", "cpu", *options, out=out)


def monai_bundle(bundle, folder, options):
    with tempfile.TemporaryDirectory(dir=folder.parent) as out:
        config = "--config_file", bundle.folder / "configs/inference.json", "--bundle_root", bundle.folder
        paths = "--dataset_dir", folder, "--output_dir", out, "--device", "cpu"
        spacing = ("--spacing_mm", HEAD_SPACING_MM) if options else ()
        return run_python("-m", "monai.bundle", "run", *config, *paths, *spacing)[0]


def python(bundle, folder, options):
    """One call after another, with the model loaded."""
    cost, printed = run_python("-c", _PYTHON_LOOP, bundle.task, bundle.name, folder)
    cost.seconds, cost.cpu_seconds = map(float, printed.split()[-2:])
    return cost


@contextmanager
def monai_label(task, work):
    """Yield an interface that asks a running server for one mask after another, each of an image that is new to it."""
    from label_server import running

    with tempfile.TemporaryDirectory(dir=work) as studies:
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        with running(task.name, studies, env=environment) as server:

            def ask(bundle, folder, options):
                # Files that come after the start are not ranked, so nothing runs in the background.
                copy = Path(shutil.copytree(folder, tempfile.mkdtemp(dir=studies), symlinks=True, dirs_exist_ok=True))
                names = [f"{copy.name}/{image_stem(path)}" for path in find_inputs(copy, task.reads_series)]
                server.request("GET", "/datastore/?output=all")
                process, form = (
                    psutil.Process(server.process.pid),
                    {"params": json.dumps({"result_extension": ".nrrd"})},
                )
                cpu_before = sum(process.cpu_times()[:2])
                with watched(process.pid) as cost:
                    for name in names:
                        server.request(
                            "POST", f"/infer/{bundle.name}", params={"image": name}, data=form
                        ).raise_for_status()
                cost.cpu_seconds = sum(process.cpu_times()[:2]) - cpu_before
                shutil.rmtree(copy)
                return cost

            yield ask


def training(bundle, data, minutes):
    """The cost of `calipers train`, and its examples a second."""
    with tempfile.TemporaryDirectory(dir=data.parent) as out:
        command = "train", bundle.task, data, "--model", bundle.name, "--minutes", minutes, "--epochs", 100_000
        settings = "--set", "val_fraction=0", "--set", "saver#with_graphs=false"
        cost = run_python("-m", "calipers", *command, "--device", "cpu", "--out", f"{out}/new", *settings)[0]
        report = json.loads(Path(out, "new/docs/training.json").read_bytes())
    return cost, (report["steps"] - 1) * report["batch_size"] / report["seconds"]
