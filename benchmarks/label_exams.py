"""What `uncertainty` offers first in whole exams, which are mostly other planes.

python benchmarks/label_exams.py DATA [TASK]

The pictures are the Barcelona validation planes. Each is a target or not by its published plane.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from calipers.apps.label.scoring import worth_labelling
from calipers.images import read_image
from calipers.runtime.model import Model
from calipers.tasks import get_task

OFFERED = 18
TARGETS = {"fetal-head": ("head",), "fetal-abdomen": ("abdomen",), "fetal-femur": ("femur",)}
TARGETS["fetal-biometry"] = sum(TARGETS.values(), ())

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", nargs="?", default="fetal-head", choices=TARGETS)
    arguments = parser.parse_args()
    folder, model = arguments.data / "barcelona", Model(get_task(arguments.task))
    with (folder / "planes.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "val"]
    scores = np.array([worth_labelling(read_image(folder / row["image"]), model) for row in rows])
    is_target = np.array([row["plane"].startswith(TARGETS[arguments.task]) for row in rows])
    is_last = scores < 0
    print(f"{arguments.task}, weights {model.weights_id}: {is_target.sum()} targets among {len(rows)} pictures")
    print(f"  targets among the first {OFFERED} offered: {is_target[np.argsort(-scores)[:OFFERED]].sum()}")
    print(f"  put last: {(is_last & ~is_target).sum()} other planes and {(is_last & is_target).sum()} targets")
