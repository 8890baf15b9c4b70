"""Accuracy and declining of head models on public data that they were not trained on.

python benchmarks/fetal_head_accuracy.py DATA [MODEL...]

DATA holds hc18/val, barcelona/heads.csv and barcelona/not_heads.csv.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import calipers
from calipers.core.scores import summarise
from calipers.datasets.manifest import files_of_split
from calipers.evaluation.scoring import score_case
from calipers.images import read_image
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.transforms.ellipse import Ellipse

TASK = get_task("fetal-head")


def report_hc18(data, name):
    model = Model(TASK, TASK.bundle(name))
    rows = [score_case(model, case).scores for case in cases_for("fetal-head", data / "hc18/val")]
    summary = summarise(rows, TASK.scoring.averaged)
    print("hc18/val:", dict(Counter(row["status"] for row in rows)))
    for key in ("dice_percent", "hc_abs_error_mm", "hc_error_mm", "hausdorff_mm"):
        print(f"  {key} {summary[key]:.2f} ({summary[f'{key}_low']:.2f} to {summary[f'{key}_high']:.2f})")
    for column, values in (("trimester", (1, 2, 3)), ("status", ("ok", "review"))):
        groups = {
            value: summarise([row for row in rows if row[column] == value], ["hc_abs_error_mm"]) for value in values
        }
        errors = [
            f"{value}: {group.get('hc_abs_error_mm', np.nan):.2f} (n={group['cases']})"
            for value, group in groups.items()
        ]
        print(f"  HC error by {column}", ", ".join(errors))


def report_screens(data, name):
    changes = []
    for case in cases_for("fetal-head", data / "hc18/val")[::2]:
        picture = read_image(case["image"]).pixels[0]
        screen = cv2.copyMakeBorder(picture, 200, 160, 290, 310, cv2.BORDER_CONSTANT, value=0)
        for line, text in enumerate(["GENERAL HOSPITAL   OB 2/3 TRIM   C5-1   MI 1.1", "Gn 62", "Map 3", "FR 28Hz"]):
            cv2.putText(screen, text, (12, 50 + 90 * line), cv2.FONT_HERSHEY_DUPLEX, 1.2, 255, 2)
        bare, inset = (calipers.measure("fetal-head", image, model=name).hc_px or np.nan for image in (picture, screen))
        changes.append(100 * abs(inset / bare - 1))
    print(
        f"On a 1400 x 900 screen, HC changes by {np.mean(changes):.2f}% on average and {np.max(changes):.2f}% at most"
    )


def report_barcelona(data, name):
    ratios, statuses = [], Counter()
    with (data / "barcelona/heads.csv").open(newline="") as file:
        for row in csv.DictReader(file):
            result = calipers.measure("fetal-head", data / "barcelona" / row["image"], model=name)
            ends = [[complex(float(row[f"{d}_{n}_x"]), float(row[f"{d}_{n}_y"])) for n in "12"] for d in ("ofd", "bpd")]
            ratios.append((result.hc_px or 0) / Ellipse(0, 0, *(abs(a - b) / 2 for a, b in ends), 0).perimeter)
            statuses[result.status] += 1
    offset = np.median(ratios)
    within = np.mean(np.abs(ratios / offset - 1) <= 0.05)
    print(f"Barcelona heads: {dict(statuses)}, {within:.1%} within 5% after an offset of {offset - 1:+.1%}")
    others = files_of_split(data / "barcelona/not_heads.csv", "val")
    print(
        "Barcelona non-heads:",
        dict(Counter(calipers.measure("fetal-head", path, model=name).status for path in others)),
    )


if __name__ == "__main__":
    for model_name in sys.argv[2:] or TASK.bundles:
        print(f"\n{model_name}")
        for report in (report_hc18, report_screens, report_barcelona):
            report(Path(sys.argv[1]), model_name)
