"""Time each kind of edit in `calipers review`, from letting go of the mouse to the new figure on the screen.

python benchmarks/viewer_edits.py DATA
"""

import statistics
import sys
import tempfile
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "apps"))
import viewer_page
from label_server import Server

from calipers.cli import main
from calipers.images import read_image
from calipers.samples import sample_folder

REPEATS = 5
_OUTLINE = "import('/viewer/page/state.js').then(({ state }) => state.handles[state.slice][0].points)"


def inputs(data, work):
    """The neck is the sample's anatomy in a scan of a usual size, since no real one has outlined arteries."""
    neck = nibabel.load(sample_folder("carotid-wall") / "neck.nii.gz")
    margins = [
        (before := (side - own) // 2, side - own - before) for side, own in zip((432, 432, 72), neck.shape, strict=True)
    ]
    nibabel.Nifti1Image(np.pad(neck.dataobj, margins), neck.affine).to_filename(work / "neck.nii.gz")
    return {
        "fetal-head": min((data / "hc18/val").rglob("*_HC.png")),
        "left-ventricle": data / "echo_clips/rv-dilation_a4c-mcconnell.mp4",
        "carotid-wall": work / "neck.nii.gz",
    }


def edits(viewer, is_volume):
    """By name, the key that chooses its tool and what the hand does. Each is undone before the next."""
    outline = np.array(viewer.page.evaluate(_OUTLINE))
    centre, edge = outline.mean(axis=0), outline[outline[:, 0].argmax()]
    beyond = centre + (edge - centre) * (1.6 if is_volume else 1.15)
    stroke = partial(viewer.stroke, waits=False)
    return {
        "drag": ("d", lambda: stroke(edge, beyond)),
        "brush": ("b", lambda: stroke(edge, beyond)),
        "click": ("c", lambda: stroke(centre if is_volume else beyond)),
    }


def time_task(browser, task, path, out):
    main(["measure", task, str(path), "--out", str(out)])
    server = Server.reviewing(out).start()
    try:
        viewer, process = viewer_page.Viewer(browser, server.url).open(), psutil.Process(server.process.pid)

        def timed(act):
            before = sum(process.cpu_times()[:2])
            taken_ms = viewer.timed_ms(act)
            assert viewer.page.get_attribute("#message", "data-status") != "error", viewer.text("message")
            return taken_ms, 1000 * (sum(process.cpu_times()[:2]) - before)

        times = {"undo": []}
        for name, (key, act) in edits(viewer, task == "carotid-wall").items():
            viewer.key(key)
            for _ in range(REPEATS):
                times.setdefault(name, []).append(timed(act))
                times["undo"].append(timed(lambda: viewer.page.keyboard.press("Control+z")))
        size = " × ".join(map(str, read_image(path).pixels.shape[::-1]))
        viewer.page.close()
    finally:
        server.close()
    for name, pairs in times.items():
        wall_ms, cpu_ms = zip(*pairs, strict=True)
        cells = statistics.median(wall_ms), max(wall_ms), statistics.median(cpu_ms)
        yield f"| {task}, {size} | {name} | {' | '.join(f'{cell:.0f}' for cell in cells)} |"


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds hc18/val and echo_clips")
    data, lines = parser.parse_args().data, []
    with tempfile.TemporaryDirectory() as work, viewer_page.chromium() as browser:
        for task, path in inputs(data, Path(work)).items():
            lines += time_task(browser, task, path, Path(work, task))
    print("| Case | Edit | Median, ms | Slowest, ms | The server's CPU, ms |\n|---|---|---|---|---|", *lines, sep="\n")
