"""Running `calipers measure`, and looking at what it left."""

import csv
import subprocess
import sys
import time

from calipers.cli import main
from calipers.samples import sample_folder

HEADS, HEARTS = sample_folder("fetal-head"), sample_folder("left-ventricle")
HEAD, TRUNK = HEADS / "synthetic_head_16_weeks.png", HEADS / "synthetic_trunk.png"
HEAD_DICOM = HEADS / "synthetic_head_20_weeks.dcm"

# Starts processes, which a real batch does only when it is large.
IN_PROCESSES = """
import sys
from calipers.cli import main
from calipers.batch import local
local._TWO_PROCESSES_PAY_S = 0
local.core_count = lambda: 2
sys.exit(main(sys.argv[1:]))
"""


def arguments(out, *words, task="fetal-head"):
    return ["measure", task, *map(str, words), "--out", str(out)]


def measure(out, *words, task="fetal-head"):
    return main(arguments(out, *words, task=task))


def start(out, *words, script=IN_PROCESSES, **options):
    command = [sys.executable, "-c", script, *arguments(out, *words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def rows(out, name="results.csv"):
    if not (out / name).exists():
        return []
    with (out / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def exam_rows(out, name="exams.csv"):
    return rows(out, name)


def files(out):
    """Every output's content by name."""
    paths = (path for path in out.rglob("*") if path.is_file() and not path.name.startswith(".calipers-journal"))
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in paths}


def written_at(out, names):
    return {name: (out / name).stat().st_mtime_ns for name in names if name}


def cohort(folder, count):
    """Heads with and without a calibration, a trunk and a damaged file, in turn."""
    folder.mkdir(parents=True)
    for number in range(count):
        source = [HEAD, HEAD_DICOM, HEAD, TRUNK, None][number % 5]
        (folder / f"{number}{(source or HEAD).suffix}").write_bytes(source.read_bytes() if source else b"text")
    return folder


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
