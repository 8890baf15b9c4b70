"""Planes, weights and time of fetal-biometry, on public pictures that it was not trained on.

python benchmarks/fetal_biometry_accuracy.py DATA [MODEL]

DATA holds barcelona/planes.csv and hc18/val.
"""

import csv
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np

from calipers.core.exam import Exam
from calipers.core.scores import mean_with_interval
from calipers.fetal.estimates import hadlock_weight_g
from calipers.images import Image, read_image
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_biometry.structures import TASKS, kind_of
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.fetal_planes import HEAD_PLANES

TASK = get_task("fetal-biometry")


def on_a_screen(picture):
    screen = cv2.copyMakeBorder(cv2.resize(picture, (640, 450)), 110, 90, 150, 170, cv2.BORDER_CONSTANT, value=16)
    for line, text in enumerate(["DISTRICT HOSPITAL   OB   3.5 MHz   MI 0.9", "G 62", "D 16", "FR 28", "DR 65"]):
        cv2.putText(screen, text, (12, 50 + 90 * line), cv2.FONT_HERSHEY_DUPLEX, 0.9, 230, 1)
    return screen


def coarse(picture):
    """320 pixels wide, smeared across the beam, overexposed and heavily compressed."""
    small = cv2.resize(picture, (320, 240), interpolation=cv2.INTER_AREA)
    bright = cv2.convertScaleAbs(cv2.GaussianBlur(small, (0, 0), 2.2, sigmaY=0.8), alpha=1.7, beta=10)
    return cv2.imdecode(cv2.imencode(".jpg", bright, [cv2.IMWRITE_JPEG_QUALITY, 25])[1], cv2.IMREAD_GRAYSCALE)


def percent(values, patients):
    return "{:.1f}% ({:.1f} to {:.1f})".format(*mean_with_interval(100 * np.array(values, float), patients))


def report_planes(data, rows, model):
    patients = np.array([row["patient"] for row in rows])
    kinds = [kind if (kind := kind_of(row["plane"])) in TASKS else "other" for row in rows]
    for name, change in {"as they are": lambda picture: picture, "on a screen": on_a_screen, "coarse": coarse}.items():
        results = [model.measure(Image(change(read_image(data / row["image"]).pixels[0])[None])) for row in rows]
        pairs = list(zip(kinds, results, strict=True))
        print(f"{name}: the kind is right in {percent([kind == result.kind for kind, result in pairs], patients)}")
        print("  wrong:", dict(Counter((kind, each.kind, each.status) for kind, each in pairs if kind != each.kind)))
        print("  right:", dict(Counter((kind, each.status) for kind, each in pairs if kind == each.kind)))
        recalls = []
        for plane in HEAD_PLANES[:3]:
            chosen = [index for index, row in enumerate(rows) if row["plane"] == plane]
            recalls.append([results[index].plane == plane for index in chosen])
            print(f"  {plane}, {len(chosen)}: {percent(recalls[-1], patients[chosen])}")
        print(f"  mean recall of the head's planes {100 * np.mean([*map(np.mean, recalls)]):.1f}%")


def landmarked_mm(row):
    a, b = (abs(complex(*(float(row[f"{d}1_{c}"] or 0) - float(row[f"{d}2_{c}"] or 0) for c in "xy"))) for d in "ab")
    return float(row["pixel_size_mm"]) * (Ellipse(0, 0, max(a, b) / 2, min(a, b) / 2, 0).perimeter if b else a)


def report_weights(data, rows, model):
    """Each patient's first landmarked picture of each kind makes an exam."""
    patients, errors = defaultdict(dict), []
    for row in rows:
        if row["a1_x"] and row["pixel_size_mm"]:
            patients[row["patient"]].setdefault(kind_of(row["plane"]), row)
    complete = [[kinds[kind] for kind in TASKS] for kinds in patients.values() if len(kinds) == 3]
    for three in complete:
        images = (read_image(data / row["image"]).with_spacing(float(row["pixel_size_mm"]), "given") for row in three)
        exam = TASK.exam_rule.measure(Exam("", [TASK.exam_rule.file(model.measure(image)) for image in images]))
        if exam.efw_g:
            errors.append(100 * (exam.efw_g / hadlock_weight_g(*map(landmarked_mm, three)) - 1))
    print(f"Weights for {len(errors)} of {len(complete)} patients differ from the landmarks' by {np.round(errors, 1)}%")


def report_time(paths, model):
    started = time.process_time()
    results = [model.measure(read_image(path)) for path in paths]
    milliseconds = 1000 * (time.process_time() - started) / len(paths)
    planes = dict(Counter(getattr(result, "plane", "head") for result in results))
    print(f"{model.task.name}: {milliseconds:.1f} ms of one core from a file to its result, {planes}")


def main(data, name=None):
    model = Model(TASK, TASK.bundle(name), cores=1)
    with (data / "barcelona/planes.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "val"]
    report_planes(data / "barcelona", rows, model)
    report_weights(data / "barcelona", rows, model)
    heads = [case["image"] for case in cases_for("fetal-head", data / "hc18/val")]
    for paths, timed in (
        ([data / "barcelona" / row["image"] for row in rows], model),
        (heads, model),
        (heads, model.routes["head"]),
    ):
        report_time(paths, timed)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
