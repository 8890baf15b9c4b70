"""Checking that a GPU gives the CPU's results for a bundle, and timing both, on its task's samples."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from calipers.batch.jobs import Job, Outcome, Plan
from calipers.batch.local import on_this_machine
from calipers.batch.run import Settings, job_of, plan_of
from calipers.bundles.bundle import Bundle
from calipers.core.measurement import PERCENT
from calipers.core.task import Task
from calipers.images import find_inputs, read_image
from calipers.machine import core_count
from calipers.outputs.saving import DEFAULT_SAVE, parse_save
from calipers.runtime.gpu_record import Times
from calipers.runtime.model import Model, network_inputs
from calipers.runtime.networks import torch_runner
from calipers.samples import sample_folder

_OUTPUT_TOLERANCE = 1e-3  # of an output's largest value, against torch on the CPU
# Against the CPU's own graphs, which have rounded kernels or are in int8. The floors are for figures near zero.
_FIGURE_TOLERANCE, _FIGURE_FLOOR, _PERCENT_FLOOR = 0.01, 0.02, 0.5
_CALLS_COMPARED = 8  # of each network
_COHORT_FILES = 20_000  # enough to be run as a large batch is, though few of them are measured
_COHORT_S = 3.0


class Finding(NamedTuple):
    """One bundle's check. It has passed if there is no `fault`, and only then does it have times.

    Attributes:
        output_error: The largest difference in a network's output, as a share of that output's largest value.
        start_s: What loading the networks and their first calls take on the GPU, beyond importing torch.
    """

    fault: str = ""
    output_error: float | None = None
    start_s: float = 0.0
    alone: Times | None = None
    in_cohort: Times | None = None


class _Cohort(NamedTuple):
    outcomes: list[tuple[Job, Outcome]]
    warming_s: float
    file_s: float


def check_bundle(task: Task, bundle: Bundle, device: str) -> Finding:
    """Compare the networks' outputs, and then the rows of a batch that is run as any other would be."""
    folder, failed = sample_folder(task.name), "the device failed"
    paths = find_inputs(folder, task.reads_series)
    started = time.perf_counter()
    on_gpu = Model(task, bundle, device=device)
    if on_gpu.device != device:
        return Finding(failed)
    calls = network_inputs(on_gpu, folder)
    first_pass_s = time.perf_counter() - started
    output_error = _output_error(on_gpu, calls)
    if on_gpu.device != device:
        return Finding(failed)
    if not output_error <= _OUTPUT_TOLERANCE:
        return Finding(f"a network's output differs by {output_error:.2%}", output_error)
    alone = Times(_file_s(Model(task, bundle, device="cpu"), paths), _file_s(on_gpu, paths))
    cpu, gpu = (_time_cohort(task, bundle, paths, each) for each in ("cpu", device))
    if on_gpu.device != device or any(outcome.device == "cpu" for _, outcome in gpu.outcomes):
        return Finding(failed, output_error)
    expected = {job.file: outcome.row for job, outcome in cpu.outcomes}
    for job, outcome in gpu.outcomes:
        if difference := next(_differences(task, expected[job.file], outcome.row), None):
            return Finding(f"{Path(job.file).name}: {difference}", output_error)
    return Finding("", output_error, first_pass_s + gpu.warming_s, alone, Times(cpu.file_s, gpu.file_s))


def _output_error(on_gpu: Model, calls: Mapping[str, Sequence[np.ndarray]]) -> float:
    """The GPU gets a network's calls all at once, so that they are joined, and the CPU gets them one by one."""
    on_cpu, errors = torch_runner(on_gpu.networks.module), [0.0]
    with ThreadPoolExecutor(_CALLS_COMPARED) as threads:
        for network, batches in calls.items():
            chosen = batches[:: -(-len(batches) // _CALLS_COMPARED)]
            for batch, outputs in zip(chosen, threads.map(partial(on_gpu.predict, network), chosen), strict=True):
                for given, expected in zip(outputs, on_cpu(network, batch), strict=True):
                    errors.append(np.abs(given - expected).max() / max(np.abs(expected).max(), 1))
    return float(np.max(errors))


def _differences(task: Task, expected: Mapping[str, Any], given: Mapping[str, Any]) -> Iterator[str]:
    if "error" in (expected["status"], given["status"]):
        yield given["reason"] if given["status"] == "error" else expected["reason"]
    floors = {name: _PERCENT_FLOOR for name, each in task.result.measurements().items() if each.unit == PERCENT}
    for name in ("status", *task.columns):
        ours, theirs = expected[name], given[name]
        if isinstance(ours, float) and isinstance(theirs, float):
            agrees = abs(theirs - ours) <= max(_FIGURE_TOLERANCE * abs(ours), floors.get(name, _FIGURE_FLOOR))
        else:
            agrees = ours == theirs
        if not agrees:
            yield f"{name} is {theirs}, and {ours} on the CPU"


def _file_s(model: Model, paths: Sequence[Path]) -> float:
    """The better of two passes, since the first may still be warming up."""
    images, passes_s = [read_image(path) for path in paths], []
    for _ in range(2):
        started = time.perf_counter()
        for image in images:
            model.measure(image)
        passes_s.append(time.perf_counter() - started)
    return min(passes_s) / len(paths)


def _time_cohort(task: Task, bundle: Bundle, paths: Sequence[Path], device: str) -> _Cohort:
    """The samples over and over, with the default outputs. The clock starts when every worker has had a turn."""
    least_files = max(4 * core_count(), 2 * len(paths))
    outcomes: list[tuple[Job, Outcome]] = []
    with TemporaryDirectory(prefix="calipers-", ignore_cleanup_errors=True) as out:
        plan = plan_of(task, bundle, Settings(out=Path(out), save=parse_save(DEFAULT_SAVE, task), device=device))
        with on_this_machine(plan, _repeated_jobs(plan, paths)) as finishing:
            started = time.perf_counter()
            while len(outcomes) < least_files or len({job.file for job, _ in outcomes}) < len(paths):
                outcomes += next(finishing)
            warm, warm_files = time.perf_counter(), len(outcomes)
            for done in finishing:
                outcomes += done
                if time.perf_counter() - warm >= _COHORT_S and len(outcomes) - warm_files >= least_files:
                    break
            file_s = (time.perf_counter() - warm) / (len(outcomes) - warm_files)
    return _Cohort(outcomes, max(0.0, warm - started - warm_files * file_s), file_s)


def _repeated_jobs(plan: Plan, paths: Sequence[Path]) -> list[Job]:
    jobs = cycle([job_of(plan, path, "", None, "", None, None) for path in paths])
    return [job._replace(stem=str(number)) for number, job in enumerate(islice(jobs, _COHORT_FILES))]
