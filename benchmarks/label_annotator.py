"""A simulated annotator on the validation sets: what three clicks mend, and what the uncertainty ranking finds.

python benchmarks/label_annotator.py DATA

Each click is at the deepest point of the remaining error. Dice is the head's, or the cavity's.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from calipers.core.annotation import Clicks, label_dice, mask_or_empty
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_head import cases as heads
from calipers.tasks.left_ventricle import cases as ventricles

CLICK_COUNT = 3


def head_cases(data):
    for image, ellipse in map(heads.read_case, cases_for("fetal-head", data / "hc18/val")):
        yield image, ellipse.mask(*image.pixels.shape[1:])


def ventricle_cases(data):
    for case in cases_for("left-ventricle", data / "camus"):
        if case["split"] == "val":
            image, masks = ventricles.read_case(case)
            yield image, (masks[0] == 1).astype(np.uint8)


def shortfall(mask, truth):
    return 1 - label_dice(mask[None], truth[None])


def shortfalls_by_click(refine, image, model, result, truth):
    mask, points = mask_or_empty(result, image)[0], ([], [])
    shortfalls = [shortfall(mask, truth)]
    for _ in range(CLICK_COUNT):
        errors = ((truth == 1) & (mask != 1), (truth != 1) & (mask == 1))
        depths = np.array([cv2.distanceTransform(error.astype(np.uint8), cv2.DIST_L2, 5) for error in errors])
        side, y, x = np.unravel_index(depths.argmax(), depths.shape)
        points[side].append((x, y, 0))
        mask = refine(image, model, result, Clicks(*(np.reshape(each, (-1, 3)).astype(int) for each in points), 1))
        shortfalls.append(shortfall(mask, truth))
    return shortfalls


def report(task_name, cases):
    task = get_task(task_name)
    model, annotation = Model(task), task.annotation
    runs = [(image, model, model.measure(image), truth) for image, truth in cases]
    lost = np.array([shortfall(mask_or_empty(result, image)[0], truth) for image, _, result, truth in runs])
    scores = np.array([annotation.uncertainty(*run[:3]) for run in runs])
    worst, flagged = np.argsort(-lost)[: round(len(runs) / 10)], np.argsort(-scores)[: round(len(runs) / 5)]
    mended = np.mean([shortfalls_by_click(annotation.refine, *runs[index]) for index in worst], axis=0)
    print(f"{task_name}: {len(runs)} cases, weights {model.weights_id}")
    print(f"  Dice of the worst tenth after 0 to {CLICK_COUNT} clicks: {np.round(100 - 100 * mended, 2)}")
    print(f"  share of the shortfall left: {mended[-1] / mended[0]:.0%}")
    print(f"  the most uncertain fifth holds {np.isin(worst, flagged).sum()} of the worst {len(worst)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    report("fetal-head", head_cases(data))
    report("left-ventricle", ventricle_cases(data))
