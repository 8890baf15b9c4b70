"""What the head's checker passes and declines, on pictures that it was not trained on.

python benchmarks/fetal_head_checker.py DATA [MODEL]

DATA holds hc18/val, barcelona/planes.csv, camus/val and echo_clips. The photographs are scikit-image's.
"""

import csv
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import skimage.data

import calipers
from calipers.images import read_image, to_uint8
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_head.cases import read_case

PHOTOGRAPHS = [
    *("coffee.png", "coins.png", "moon.png", "retina.jpg", "clock_motion.png", "hubble_deep_field.jpg", "horse.png"),
    *("motorcycle_left.png", "logo.png", "phantom.png", "color.png", "ihc.png", "page.png", "microaneurysms.png"),
]


def drawn_abdomens(data, dotted):
    """Each held-out abdomen under the sonographer's own ellipse, in two widths of line."""
    with (data / "barcelona/planes.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "val" and row["plane"] == "abdomen"]
    for row in (row for row in rows if row["b1_x"]):
        a1, a2, b1, b2 = (np.array([float(row[f"{end}_{c}"]) for c in "xy"]) for end in ("a1", "a2", "b1", "b2"))
        angles = np.linspace(0, 2 * np.pi, 90)[:, None]
        points = np.rint((a1 + a2 + b1 + b2) / 4 + np.cos(angles) * (a2 - a1) / 2 + np.sin(angles) * (b2 - b1) / 2)
        for width_px in (2, 4):
            picture = cv2.imread(str(data / "barcelona" / row["image"]), cv2.IMREAD_GRAYSCALE)
            strokes = np.repeat(points[:, None], 2, axis=1) if dotted else points[None]
            yield cv2.polylines(picture, list(strokes.astype(np.int32)), False, 255, width_px + dotted, cv2.LINE_AA)


def hearts(data):
    with (data / "camus/manifest.csv").open(newline="") as file:
        yield from (data / "camus" / row["image"] for row in csv.DictReader(file) if row["split"] == "val")
    for path in sorted(data.glob("echo_clips/*.mp4")):
        frames = read_image(path).pixels
        yield from frames[:: len(frames) // 6][:6]


def photographs():
    """Whole, and in eleven random crops, some of them inverted."""
    random = np.random.default_rng(0)
    for name in PHOTOGRAPHS:
        picture = cv2.imread(str(Path(skimage.data.data_dir, name)), cv2.IMREAD_GRAYSCALE)
        yield picture
        for _ in range(11):
            size = (random.uniform(0.4, 1, 2) * picture.shape).astype(int)
            top, left = random.integers(0, picture.shape - size + 1)
            crop = picture[top : top + size[0], left : left + size[1]]
            yield 255 - crop if random.random() < 0.3 else crop


def under_menus(heads):
    """A panel of text over 30% of the head's width or height."""
    for index, (picture, ellipse) in enumerate(heads):
        (left, top), (right, bottom) = (pick(ellipse.points(), axis=0) for pick in (np.min, np.max))
        across, down = 0.3 * (right - left), 0.3 * (bottom - top)
        sides = np.s_[:, : int(left + across)], np.s_[:, int(right - across) :], np.s_[: int(top + down)]
        covered = picture.copy()
        panel = covered[(*sides, np.s_[int(bottom - down) :])[index % 4]]
        menu = np.full_like(panel, (0, 40, 90, 140, 220)[index % 5])
        for y in range(24, len(menu), 34):
            cv2.putText(menu, "Patient  Probe  Review  End exam  " * 2, (8, y), 2, 0.7, 255 * (index % 5 < 3), 1)
        panel[:] = menu
        yield covered


def split_screens(heads):
    """Two heads side by side, each in the middle 70% of its picture, or one above the other."""
    for index in range(0, len(heads) - 1, 2):
        pair = [cv2.resize(picture, (800, 540)) for picture, _ in heads[index : index + 2]]
        yield (
            np.vstack(pair)
            if index % 8 == 6
            else np.hstack([each[:, 120 * (index % 4 > 0) :][:, :680] for each in pair])
        )


def main(data, model=None):
    heads = [
        (to_uint8(image.pixels[0]), ellipse)
        for image, ellipse in map(read_case, cases_for("fetal-head", data / "hc18/val"))
    ]
    groups = {
        "HC18's heads": (picture for picture, _ in heads),
        "abdomens under a solid ellipse": drawn_abdomens(data, dotted=False),
        "abdomens under a dotted ellipse": drawn_abdomens(data, dotted=True),
        "adult hearts": hearts(data),
        "photographs": photographs(),
        "heads under a menu": under_menus(heads),
        "two heads": split_screens(heads),
    }
    for name, pictures in groups.items():
        statuses = Counter(calipers.measure("fetal-head", picture, model=model).status for picture in pictures)
        print(f"{name}: {statuses['ok']} ok, {statuses['review']} review, {statuses['declined']} declined")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
