"""What a cohort of your own files costs: `calipers measure` on many links to a few. Use a quiet Linux machine.

python benchmarks/speed/own_files.py TASK FILE... [--count N] [--save KINDS]
"""

import argparse
import tempfile
from pathlib import Path

from inputs import repeated_folder
from interfaces import command_line

from calipers.tasks import get_task


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=get_task)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--save", default="mask,overlay")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        folder, out = repeated_folder(Path(work, "in"), options.files, options.count), Path(work, "out")
        cost, resuming = (command_line(options.task.bundle(), folder, (), options.save, out) for _ in range(2))
        disk_kb = sum(path.stat().st_blocks for path in out.rglob("*")) * 0.512
    print(
        f"A file takes {1000 * cost.seconds / options.count:.1f} ms, "
        f"{1000 * cost.cpu_seconds / options.count:.1f} core-ms and {disk_kb / options.count:.1f} kB. "
        f"The run took {cost.peak_mb:.0f} MB, and {resuming.seconds:.1f} s to find it all done"
    )


if __name__ == "__main__":
    main()
