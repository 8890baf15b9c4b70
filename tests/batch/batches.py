"""Running `calipers measure`, and looking at what it left."""

import csv
import subprocess
import sys
import time

import cv2
import numpy as np
import PIL.Image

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
local._PROCESSES_PAY_S = 0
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


def patient(path, number):
    """A synthetic head whose size and bytes are its own, on the sample's grid."""
    path.parent.mkdir(parents=True, exist_ok=True)
    zoom = cv2.getRotationMatrix2D((280, 200), 0, 1 - 0.02 * (number % 12))
    picture = cv2.warpAffine(cv2.imread(str(HEAD), 0), zoom, (560, 400))
    picture[0, :2] = divmod(number, 256)
    PIL.Image.fromarray(picture).save(path)
    return path


def oval(width_px):
    """A mask on that grid, 1.25 times as wide as it is high."""
    rows, columns = np.mgrid[:400, :560]
    return (np.hypot(columns - 280, 1.25 * (rows - 200)) <= width_px / 2).astype(np.uint8)


def oval_px(width_px):
    """Its circumference, by Ramanujan's formula."""
    a, b = width_px / 2, width_px / 2.5
    return np.pi * (3 * (a + b) - np.sqrt((3 * a + b) * (a + 3 * b)))


def draw(path, width_px=200):
    """Save an oval as a person's tool would, and return the file's bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        PIL.Image.fromarray(oval(width_px)).save(path)
    else:
        import SimpleITK

        mask = SimpleITK.GetImageFromArray(oval(width_px)[None])
        if path.name.endswith(".seg.nrrd"):
            for field, value in {"Name": "Segment_1", "Layer": "0", "LabelValue": "1"}.items():
                mask.SetMetaData(f"Segment0_{field}", value)
        SimpleITK.WriteImage(mask, str(path), True)
    return path.read_bytes()


def draw_at_same_size(path, width_px=200):
    size = path.stat().st_size
    PIL.Image.fromarray(oval(width_px)).save(path, optimize=True)
    path.write_bytes(path.read_bytes().ljust(size, b"\0"))
    assert path.stat().st_size == size
    return path.read_bytes()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
