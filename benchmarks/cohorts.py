"""What a cohort costs, and how it scales: `calipers measure` on links to some files. Use a quiet Linux machine.

python benchmarks/cohorts.py TASK FILE... [--count N] [--cores N...] [--save KINDS] [--device cpu]
"""

from __future__ import annotations

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from calipers.machine import core_count


def run(command: list[str], cores: int) -> tuple[float, float, float]:
    """Seconds, processor seconds, and the peak megabytes of all the command's processes together."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    before, started, peak_bytes = os.times(), time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=lambda: os.sched_setaffinity(0, allowed))
    while process.poll() is None:
        with suppress(psutil.Error):
            peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in (process, *process.children())))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.2)
    if process.returncode:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4]), peak_bytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--cores", type=int, nargs="+", default=[core_count()])
    parser.add_argument("--save", default="mask,overlay")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        (inputs := Path(work, "in")).mkdir()
        for number, path in zip(range(options.count), itertools.cycle(options.files), strict=False):
            (inputs / f"{number}_{path.name}").symlink_to(path.resolve())
        for cores in options.cores:
            out = Path(work, f"out-{cores}")
            command = [sys.executable, "-m", "calipers", "measure", options.task, str(inputs), "--out", str(out)]
            command += ["--save", options.save, "--device", options.device]
            seconds, busy_s, peak_mb = run(command, cores)
            disk_kb = sum(path.stat().st_blocks for path in out.rglob("*")) * 0.512 / options.count
            print(
                f"{options.task}, {options.count} files, {options.save}, {options.device}, {cores} cores: "
                f"{1000 * seconds / options.count:.2f} ms, {1000 * busy_s / options.count:.2f} core-ms and "
                f"{disk_kb:.1f} kB a file; {peak_mb:.0f} MB; {run(command, cores)[0]:.1f} s to find it all done",
                flush=True,
            )


if __name__ == "__main__":
    main()
