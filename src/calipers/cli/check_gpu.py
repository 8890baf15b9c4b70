"""Check that a GPU gives the CPU's results, and time both. Once that passes, measuring may choose the GPU."""

from __future__ import annotations

import importlib
import time
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from calipers.errors import CalipersError
from calipers.tasks import get_task, is_own_task, task_names

if TYPE_CHECKING:
    from calipers.batch.gpu_check import Finding
    from calipers.bundles.bundle import Bundle

_ROW = "{:<30} {:>10} {:>9} {:>9} {:>10} {:>10}  {}"


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="cuda", help="a torch device such as cuda:1 (default: cuda)")
    add("--model", action="append", metavar="NAME|FOLDER", help="check only this; may be repeated (default: all)")


def run(arguments: Namespace) -> int:
    from calipers import machine
    from calipers.batch.gpu_check import check_bundle
    from calipers.bundles.bundle import find_bundle, shipped_names
    from calipers.runtime.gpu_record import Checked, forget, remember

    device, is_cuda = arguments.device, arguments.device.startswith("cuda")
    if device == "cpu":
        raise CalipersError("the CPU is what a GPU is checked against; give --device cuda")
    if is_cuda and not machine.cuda_identity():
        raise CalipersError("there is no GPU to check: that needs an NVIDIA card, its driver and a torch with CUDA")
    bundles = [find_bundle(name, shipped_names()) for name in arguments.model] if arguments.model else _shipped()
    started = time.perf_counter()
    importlib.import_module("monai")
    import_s = time.perf_counter() - started

    print(_ROW.format("", "Largest", "One file", "", "In a batch", "", "").rstrip())
    print(_ROW.format("Bundle", "difference", "CPU ms", "GPU ms", "CPU ms", "GPU ms", "Verdict"), flush=True)
    findings = {}
    for bundle in bundles:
        findings[bundle] = check_bundle(get_task(bundle.task), bundle, device)
        print(_row(bundle, findings[bundle]), flush=True)
    if any(finding.fault for finding in findings.values()):
        if is_cuda:
            forget()
        print(f"\n{device} failed the check, so measuring will not choose it. Do not ask for it either.")
        return 1
    start_s = import_s + max(finding.start_s for finding in findings.values())
    print(f"\n{device} passed the check, and takes up to {start_s:.0f} s to start.")
    if is_cuda:
        remember({bundle: Checked(device, start_s, *finding[-2:]) for bundle, finding in findings.items()})  # type: ignore[arg-type]
        print("Measuring will now choose it wherever it will finish first.")
    return 0


def _shipped() -> list[Bundle]:
    """Another package's task has no samples to check with."""
    tasks = [get_task(name) for name in task_names() if is_own_task(name)]
    return [task.bundle(name) for task in tasks for name in task.bundles]


def _row(bundle: Bundle, finding: Finding) -> str:
    difference = "" if finding.output_error is None else f"{finding.output_error:.1e}"
    times = [f"{1000 * seconds:.1f}" for seconds in (*(finding.alone or ()), *(finding.in_cohort or ()))] or [""] * 4
    return _ROW.format(bundle.name, difference, *times, f"failed: {finding.fault}" if finding.fault else "passed")
