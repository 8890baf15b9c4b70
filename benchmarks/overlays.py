"""The processor time that each task's overlays take, on one core, beside the time to measure.

python benchmarks/overlays.py [--heads DATA/hc18/val/training_set]
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from calipers.drawing.plain import pictures_of
from calipers.images import Image, find_inputs, read_image
from calipers.phantoms.fetal_head import random_head
from calipers.phantoms.left_ventricle import Scanner, beating_clip, on_screen
from calipers.runtime.model import Model
from calipers.samples import sample_folder
from calipers.tasks import get_task


def heads(folder):
    pictures = map(read_image, find_inputs([folder])[:120]) if folder else None
    pictures = pictures or (Image.from_array(random_head(seed, 540, 800)[0]) for seed in range(20))
    return [picture.with_spacing(0.15, "given") for picture in pictures]


def clip(frame_count):
    phases, scanner = np.arange(40) / 40, Scanner(shape=(520, 600), spacing_mm=170 / 520)
    beat = on_screen(beating_clip(phases, 60, scanner=scanner, seed=1)[0], phases, (100, 40))
    image = Image(beat[np.arange(frame_count) % len(beat)], frame_times_ms=np.arange(frame_count) * 20.0)
    return image.with_spacing(scanner.spacing_mm, "given")


def timed(function, *arguments):
    started = time.process_time()
    return function(*arguments), 1000 * (time.process_time() - started)


def report(name, task_name, images):
    task = get_task(task_name)
    model, rows = Model(task, task.bundle(), cores=1, device="cpu"), []
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate(images):
            result, measuring_ms = timed(model.measure, image)
            if result.measured:
                paths, overlay_ms = timed(pictures_of(task).overlay.write, image, result, Path(folder, str(number)))
                rows.append((measuring_ms, overlay_ms, sum(path.stat().st_size for path in paths) / 1000))
    print("{}: measuring {:.1f} ms, overlays {:.2f} ms and {:.0f} kB".format(name, *np.median(rows, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--heads", type=Path, help="a folder of real heads, in place of synthetic ones")
    cv2.setNumThreads(1)
    report("a head of 800 x 540", "fetal-head", heads(parser.parse_args().heads))
    beating = clip(400)
    report("a still of a heart", "left-ventricle", [Image(frame[None]) for frame in beating.pixels[:10]])
    report("a clip of 400 frames", "left-ventricle", [beating])
    report("the sample neck", "carotid-wall", [read_image(sample_folder("carotid-wall") / "neck.nii.gz")])
