"""A table of landmarks to train on: a table's own femurs, and a model's ends for its training femurs that have none.

python benchmarks/fetal_femur_self_labels.py PLANES_CSV OUT_CSV [MODEL]
"""

import csv
import sys
from pathlib import Path

from calipers.images import read_image
from calipers.runtime.model import Model
from calipers.tables.writing import write_table
from calipers.tasks import get_task

MAX_UNCERTAINTY = 0.035


def labelled_rows(table, model):
    with table.open(newline="") as file:
        femurs = [row for row in csv.DictReader(file) if row["plane"] == "femur"]
    for row in femurs:
        row["image"] = str(table.parent / row["image"])
        if row["a1_x"]:
            yield row
        elif row["split"] == "train":
            result = model.measure(read_image(row["image"]))
            if result.status == "ok" and result.uncertainty < MAX_UNCERTAINTY:
                yield row | dict(zip(("a1_x", "a1_y", "a2_x", "a2_y"), result.ends_px.ravel().tolist(), strict=True))


if __name__ == "__main__":
    task = get_task("fetal-femur")
    rows = list(labelled_rows(Path(sys.argv[1]).resolve(), Model(task, task.bundle(*sys.argv[3:4]))))
    write_table(Path(sys.argv[2]), rows)
    print(f"{len(rows)} femurs")
