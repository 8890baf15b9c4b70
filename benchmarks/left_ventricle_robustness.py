"""Cavity Dice on CAMUS validation as other scanners would show it, and what is said of images without a heart.

python benchmarks/left_ventricle_robustness.py DATA [--model NAME]
"""

import argparse
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import calipers
from calipers.core.scores import Prediction
from calipers.datasets.manifest import files_of_split
from calipers.evaluation.scoring import held_out_cases, score_prediction, tabulate
from calipers.images import Image, find_inputs
from calipers.phantoms.left_ventricle import on_screen
from calipers.runtime.model import Model
from calipers.tasks.cases import cases_for
from calipers.tasks.left_ventricle import TASK
from calipers.tasks.left_ventricle.cases import read_case


def inset(frame, mask, spacing_mm):
    margin = (round(0.45 * frame.shape[1]), round(0.2 * frame.shape[0]))
    screen = on_screen(np.stack([frame, frame]), np.array([0.0, 3.0]), margin)[1]
    return screen, np.pad(mask, [(margin[1],) * 2, (margin[0],) * 2]), spacing_mm


def small_and_dark(frame, mask, spacing_mm):
    """128 pixels across, with the blood black, as a portable scanner exports it."""
    black = np.median(frame[mask == 1])
    dark = (np.clip((frame - black) / (255 - black), 0, 1) ** 1.3 * 255).astype(np.uint8)
    small = cv2.resize(dark, (128, 128), interpolation=cv2.INTER_AREA)
    labels = cv2.resize(mask, (128, 128), interpolation=cv2.INTER_NEAREST_EXACT)
    return small, labels, np.multiply(spacing_mm, frame.shape[::-1]) / 128


CHANGES = {
    "as it is": lambda frame, mask, spacing_mm: (frame, mask, spacing_mm),
    "mirrored": lambda frame, mask, spacing_mm: (frame[:, ::-1], mask[:, ::-1], spacing_mm),
    "upside down": lambda frame, mask, spacing_mm: (frame[::-1], mask[::-1], spacing_mm),
    "on its side": lambda frame, mask, spacing_mm: (frame.T, mask.T, spacing_mm[::-1]),
    "inset in a screen": inset,
    "small and dark": small_and_dark,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    data, model = arguments.data, arguments.model

    runner = Model(TASK, TASK.bundle(model))
    held_out, _ = held_out_cases(cases_for("left-ventricle", data / "camus"))
    cases = [(case, *read_case(case)) for case in held_out]
    for name, change in CHANGES.items():
        scored = []
        for case, image, masks in cases:
            frame, mask, spacing_mm = change(image.pixels[0], masks[0], image.calibration.spacing_mm)
            changed = Image.from_array(frame, spacing_mm)
            scored.append(score_prediction(Prediction(case, (changed, mask[None]), runner.measure(changed), runner)))
        _, figures = tabulate(TASK, scored)
        print(
            f"{name:18} Dice ED {figures['dice_ed']:.4f}, ES {figures['dice_es']:.4f}; "
            f"EF error {figures['ef_abs_error']:.2f}; {figures['review']} review, {figures['declined']} declined"
        )

    for name, paths in {
        "HC18 validation": find_inputs(data / "hc18" / "val"),
        "Barcelona heads": find_inputs(data / "barcelona" / "heads"),
        "Barcelona others": files_of_split(data / "barcelona" / "not_heads.csv", "val"),
        "DICOM samples": [path for path in find_inputs(data / "dicom") if path.name != "examples_ybr_color.dcm"],
    }.items():
        print(
            f"{name:18}", dict(Counter(calipers.measure("left-ventricle", path, model=model).status for path in paths))
        )


if __name__ == "__main__":
    main()
