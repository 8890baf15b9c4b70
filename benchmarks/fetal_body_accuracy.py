"""Accuracy and checks of the abdomen's and the femur's models, on patients that they were not trained on.

python benchmarks/fetal_body_accuracy.py DATA [TASK [MODEL]]

DATA holds barcelona/planes.csv. The pictures of its `val` patients are measured as they are, and then spoilt.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

from calipers.core.scores import summarise
from calipers.evaluation.scoring import held_out_cases, score_case
from calipers.images import Image, read_image
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for
from calipers.training.fetal.marks import cheapen, draw_calipers, draw_ellipse, draw_menu
from calipers.transforms.ellipse import Ellipse

SIZES = {"fetal-abdomen": "ac", "fetal-femur": "fl"}
WRONG_PERCENT = 5
CUT_SHARE = 0.18


def on_a_screen(picture, label, random):
    rows, columns = picture.shape
    screen = cv2.copyMakeBorder(picture, *(rows // 3,) * 2, *(columns // 3,) * 2, cv2.BORDER_CONSTANT, value=0)
    for line, text in enumerate(["GENERAL HOSPITAL   OB 2/3 TRIM   C5-1   MI 1.1", "Gn 62", "Map 3", "FR 28Hz"]):
        cv2.putText(screen, text, (12, 50 + 90 * line), cv2.FONT_HERSHEY_DUPLEX, 1.2, 255, 2)
    return screen


def with_calipers(picture, label, random):
    (draw_ellipse if isinstance(label, Ellipse) else draw_calipers)(picture, label, random)
    return picture


def from_a_simpler_scanner(picture, label, random):
    cheapen(picture, random)
    return picture


def x_of(label):
    return (label.points() if isinstance(label, Ellipse) else label)[:, 0]


def cut_at(label):
    x = x_of(label)
    return round(x.max() - CUT_SHARE * np.ptp(x))


def cut_by_the_frame(picture, label, random):
    return picture[:, : cut_at(label)]


def cut_by_a_black_margin(picture, label, random):
    picture[:, cut_at(label) :] = 0
    return picture


def cut_by_a_menu(picture, label, random):
    draw_menu(picture, np.array([[cut_at(label), 0], picture.shape[::-1]]), random)
    return picture


def cut_by_a_shadow(picture, label, random):
    columns = picture.shape[1]
    shade = np.clip((np.arange(columns) - cut_at(label)) / (random.uniform(0.01, 0.04) * columns) + 0.5, 0, 1)
    return (picture * (1 - random.uniform(0.75, 0.95) * shade)).astype(np.uint8)


def twice_on_a_split_screen(picture, label, random):
    x = x_of(label)
    margin = 0.25 * np.ptp(x)
    return np.hstack([picture[:, max(round(x.min() - margin), 0) : round(x.max() + margin)]] * 2)


def upside_down(picture, label, random):
    return np.flipud(picture)


SPOILERS = (
    on_a_screen,
    with_calipers,
    from_a_simpler_scanner,
    twice_on_a_split_screen,
    upside_down,
    cut_by_the_frame,
    cut_by_a_black_margin,
    cut_by_a_menu,
    cut_by_a_shadow,
)


def report_accuracy(model, cases):
    rows = [score_case(model, case).scores for case in cases]
    summary = summarise(rows, model.task.scoring.averaged)
    print(dict(Counter(row["status"] for row in rows)), Counter(row["reason"] for row in rows if row["reason"]))
    for key in model.task.scoring.averaged:
        print(f"  {key} {summary[key]:.2f} ({summary[f'{key}_low']:.2f} to {summary[f'{key}_high']:.2f})")
    errors = np.sort([row[f"{SIZES[model.task.name]}_abs_error_percent"] for row in rows])
    with_mm = sum(f"{SIZES[model.task.name]}_error_mm" in row for row in rows)
    print(f"  median {np.median(errors):.2f}%, largest {errors[-5:].round(1)}; {with_mm} have millimetres")


def report_spoilt(model, cases):
    """Sizes are compared with the model's own on the whole picture, so that the landmarks' errors do not count."""
    column, labelled = f"{SIZES[model.task.name]}_px", [model.task.data.read(case) for case in cases]
    plain = [getattr(model.measure(image), column) or np.nan for image, _ in labelled]
    for spoil in SPOILERS:
        random = np.random.default_rng(1)
        pictures = (spoil(image.pixels[0].copy(), label, random) for image, label in labelled)
        results = [model.measure(Image.from_array(picture)) for picture in pictures]
        changes = 100 * np.abs(np.array([getattr(result, column) or np.nan for result in results]) / plain - 1)
        is_ok = np.array([result.status == "ok" for result in results])
        wrong = f"{np.sum(is_ok & (changes > WRONG_PERCENT))} ok and over {WRONG_PERCENT}% off"
        statuses = dict(Counter(result.status for result in results))
        print(f"  {spoil.__name__}: {statuses}, {wrong}, mean change {np.nanmean(changes):.1f}%")


def report_other_planes(model, table):
    with table.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "val"]
    others = [row for row in rows if row["plane"] not in model.task.labels]
    verdicts = [(row["plane"], model.measure(read_image(table.parent / row["image"])).status) for row in others]
    print(f"  {len(others)} other planes, not declined:", Counter(each for each in verdicts if each[1] != "declined"))


if __name__ == "__main__":
    table = Path(sys.argv[1], "barcelona/planes.csv")
    for task in map(get_task, sys.argv[2:3] or SIZES):
        print(f"\n{task.name}")
        model, (cases, _) = Model(task, task.bundle(*sys.argv[3:4])), held_out_cases(cases_for(task.name, table))
        report_accuracy(model, cases)
        report_spoilt(model, cases)
        report_other_planes(model, table)
