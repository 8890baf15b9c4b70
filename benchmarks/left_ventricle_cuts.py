"""How often a real clip that is cut, frozen or stalled is `ok` with an EF that is over 10 points from the whole clip's.

python benchmarks/left_ventricle_cuts.py DATA [--every N] [--verbose]
"""

import argparse
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from calipers.images import read_image, read_mask
from calipers.runtime.model import Model
from calipers.tasks.left_ventricle import TASK

WRONG_POINTS = 10
HELD_FRAMES = 6


def changes(count, every):
    """Each kind of change, where it is made, and the frames that are then shown."""
    frames = np.arange(count)
    for at in range(1, count - 1, every):
        held = np.full(HELD_FRAMES, at)
        yield "start cut", at, frames[at:]
        yield "end cut", at, frames[: at + 1]
        yield "last frame held", at, np.r_[frames[:at], held]
        yield "frozen", at, np.minimum(frames, at)
        yield "stalled", at, np.r_[frames[:at], held, frames[at + HELD_FRAMES :]]


def showing(image, frames):
    times_ms = image.frame_times_ms
    times_ms = None if times_ms is None else np.arange(len(frames)) * np.median(np.diff(times_ms))
    return replace(image, pixels=image.pixels[frames], frame_times_ms=times_ms)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="make each change at every Nth frame")
    parser.add_argument("--verbose", action="store_true", help="name each wrong result")
    arguments = parser.parse_args()
    data, model = arguments.data, Model(TASK)
    labelled = sorted((data / "camus" / "clips").glob("*CH.nii.gz"))
    others = [*sorted((data / "echo_clips").glob("*_a4c*")), data / "dicom" / "pydicom" / "examples_ybr_color.dcm"]

    counts, errors = defaultdict(Counter), []
    for path in labelled + others:
        image = read_image(path)
        whole = model.measure(image)
        ef_percent = whole.ef_percent
        if path in labelled:
            drawn = TASK.measure_mask(image, read_mask(str(path).replace(".nii", "_gt.nii"), image))
            counts["the labels"].update(all=1, ok=drawn.status == "ok")
            errors += [abs(ef_percent - drawn.ef_percent)] if ef_percent and drawn.ef_percent else []
            ef_percent = ef_percent or drawn.ef_percent
        counts["whole"].update(all=1, ok=whole.status == "ok")
        print(f"{path.name:32} {whole.status:7} {whole.headline()}  {whole.reason}", flush=True)
        for kind, at, frames in changes(len(image.pixels), arguments.every) if ef_percent else ():
            result = model.measure(showing(image, frames))
            is_wrong = result.status == "ok" and abs(result.ef_percent - ef_percent) > WRONG_POINTS
            for name in (kind, "all changes"):
                counts[name].update(all=1, ok=result.status == "ok", wrong=is_wrong)
            if is_wrong and arguments.verbose:
                print(f"    {kind} at {at}: {result.headline()}", flush=True)

    print(
        f"{len(errors)} of {len(labelled)} labelled clips have an EF, {np.mean(errors):.2f} points from their labels'"
    )
    for name, count in counts.items():
        print(f"{name:16} {count['all']:5} clips, {count['ok']:5} ok, {count['wrong']:4} of those wrong")


if __name__ == "__main__":
    main()
