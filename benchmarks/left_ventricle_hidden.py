"""What is said of CAMUS's validation hearts when part of the ventricle is hidden, and how well views are recognised.

python benchmarks/left_ventricle_hidden.py DATA [--every N] [--model NAME]

A pair is one view's ED and ES stills, measured as an exam. Both lose the same part, which is measured on the ED label.
"""

import argparse
from collections import Counter
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from calipers.core.exam import Exam
from calipers.evaluation.scoring import held_out_cases
from calipers.images import Image, read_image
from calipers.runtime.model import Model
from calipers.tables.reading import read_table
from calipers.tasks.cases import cases_for
from calipers.tasks.left_ventricle import TASK
from calipers.tasks.left_ventricle.cases import read_case

WRONG_POINTS = 10
SMALL_SHAPE = (224, 224)  # that of the two-chamber stills
TURNS = {"base": 0, "left side": 1, "apex": 2, "right side": 3}  # quarter turns that bring it to the bottom


def cut(frame, cavity, turns, share, is_cropped):
    rows = np.flatnonzero(np.rot90(cavity, turns).any(axis=1))
    end, turned = round(rows[-1] + 1 - share * len(rows)), np.rot90(frame, turns).copy()
    turned[end:] = 0
    return np.rot90(turned[:end] if is_cropped else turned, -turns)


def shadowed(frame, cavity, side):
    """A wedge from the probe, 14 degrees wide, that takes 90% of the light from the middle of one wall."""
    y, x = np.indices(frame.shape)
    bearing = np.degrees(np.arctan2((x / frame.shape[1] - 0.5) * 1.3, y / frame.shape[0]))
    row = round(np.nonzero(cavity)[0].mean())
    wall = bearing[row, np.flatnonzero(cavity[row])[side]]
    return np.uint8(frame * (1 - 0.9 / (1 + np.exp(np.abs(bearing - wall).clip(max=30) - 7))))


CHANGES = {
    f"{name} {share:.0%} off the {edge}": partial(cut, turns=turns, share=share, is_cropped=edge == "picture")
    for name, turns in TURNS.items()
    for share, edge in ((0.1, "picture"), (0.1, "sector"), (0.25, "picture"))
} | {f"shadow on the {name}": partial(shadowed, side=side) for name, side in (("left", 0), ("right", -1))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--every", type=int, default=1, help="hide parts of every Nth pair")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    model = Model(TASK, TASK.bundle(arguments.model))
    cases, _ = held_out_cases(cases_for("left-ventricle", arguments.data / "camus"))
    stills = {(case["patient"], case["view"], case["phase"]): read_case(case) for case in cases}
    print_hidden(model, stills, arguments.every)
    print_views(model, stills, arguments.data)


def print_hidden(model, stills, every):
    def exam(patient, view, change):
        cavity, files = stills[patient, view, "ED"][1][0] == 1, []
        for phase in ("ED", "ES"):
            image, _ = stills[patient, view, phase]
            changed = Image.from_array(change(image.pixels[0], cavity), image.calibration.spacing_mm)
            files.append(TASK.exam_rule.file(model.measure(changed), view, phase))
        return TASK.exam_rule.measure(Exam(patient, files))

    wholes = {key[:2]: exam(*key[:2], lambda frame, _: frame) for key in stills if key[2] == "ED"}
    reasons = Counter(whole.reason for whole in wholes.values() if whole.reason)
    print(f"{'whole':32} {len(wholes):3} pairs, {len(wholes) - reasons.total():3} ok", dict(reasons), flush=True)
    for name, change in CHANGES.items():
        count = Counter()
        for pair, whole in list(wholes.items())[::every]:
            result = exam(*pair, change)
            is_off = None not in (result.ef_percent, whole.ef_percent)
            is_off = is_off and abs(result.ef_percent - whole.ef_percent) > WRONG_POINTS
            count.update(all=1, ok=result.status == "ok", wrong=is_off and result.status == "ok", off=is_off)
        print(
            f"{name:32} {count['all']:3} pairs, {count['ok']:3} ok, {count['wrong']:2} of those wrong; "
            f"{count['off']:2} of any status are over {WRONG_POINTS} points off",
            flush=True,
        )


def print_views(model, stills, data):
    for name, step in (("as they are", 1), ("mirrored", -1)):
        count = Counter()
        for (_, view, _), (image, _) in stills.items():
            small = cv2.resize(image.pixels[0], SMALL_SHAPE, interpolation=cv2.INTER_AREA)[:, ::step]
            spacing_mm = np.multiply(image.calibration.spacing_mm, image.pixels.shape[:0:-1]) / SMALL_SHAPE
            found = model.measure(Image.from_array(small, spacing_mm)).view
            count["right" if found == view else "wrong" if found else "undecided"] += 1
        print(f"views at equal resolution, {name}:", dict(count))
    for table in (data / "camus" / "clips.csv", data / "echo_clips" / "views.csv"):
        for row in read_table(table, {"image": (), "view": ()}):
            result = model.measure(read_image(table.parent / row["image"]))
            print(f"{row['image']:36} {row['view']:16} {result.status:9} {result.view}, EF {result.ef_percent}")


if __name__ == "__main__":
    main()
