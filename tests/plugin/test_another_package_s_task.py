"""A task from another package measures, trains and serves, with no edit to ours."""

import csv
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import SimpleITK

from calipers.images.dicom_writing import write_ultrasound

RADII_PX = range(8, 18)


def disc(radius_px):
    return cv2.circle(np.zeros((48, 64), np.uint8), (30, 22), radius_px, 1, cv2.FILLED)


def rows_of(path):
    with path.open(encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the installed package, and synthetic discs of ten patients."""
    folder = tmp_path_factory.mktemp("discs")
    source = shutil.copytree(Path(__file__).with_name("calipers-discs"), folder / "source")
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    random = np.random.default_rng(0)
    for name in ("data/images", "data/masks"):
        (folder / name).mkdir(parents=True)
    for radius_px in RADII_PX:
        picture = 40 + 160 * disc(radius_px) + random.integers(0, 30, (48, 64), np.uint8)
        cv2.imwrite(str(folder / f"data/images/patient{radius_px}.png"), picture)
        cv2.imwrite(str(folder / f"data/masks/patient{radius_px}.png"), disc(radius_px))
    write_ultrasound(folder / "disc.dcm", picture, 0.5)
    return folder


@pytest.fixture(scope="module")
def environment(folder):
    return os.environ | {"PYTHONPATH": str(folder / "site")}


@pytest.fixture(scope="module")
def calipers(folder, environment):
    def run(*arguments):
        command = [sys.executable, "-m", "calipers", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="module")
def trained(folder, calipers):
    """The package comes without weights. It is given those that it trains, as its author would."""
    calipers("train", "discs", "data", "--out", "trained", "--recipe", "scratch")
    shutil.copytree(folder / "trained/models", folder / "site/calipers_discs/bundles/discs/models")
    return json.loads((folder / "trained/docs/training.json").read_text())


def test_its_options_are_in_the_help(calipers):
    assert "--thickness MM" in calipers("measure", "--help")


def test_it_trains(trained):
    assert trained["score_after"] > 0.99


def test_it_measures_with_its_own_option_and_every_output(folder, calipers, trained):
    outputs = "mask,overlay,json,seg,sr,markups,report"
    calipers("measure", "discs", "disc.dcm", "--out", "results", "--thickness", "2", "--save", outputs)
    (row,), (exam,) = rows_of(folder / "results/results.csv"), rows_of(folder / "results/exams.csv")
    area_mm2 = disc(RADII_PX[-1]).sum() / 4
    assert (row["status"], float(row["area_mm2"]), float(row["volume_mm3"])) == ("ok", area_mm2, 2 * area_mm2)
    assert (exam["status"], float(exam["area_mm2"])) == ("ok", area_mm2)
    blue, _, red = cv2.split(cv2.imread(str(folder / "results" / row["overlay"]))[:48].astype(np.int16))
    y, x = np.nonzero(red > blue + 100)  # the label's colour
    assert np.hypot(x - 30, y - 22).mean() == pytest.approx(RADII_PX[-1], abs=1)


def test_it_is_evaluated(folder, calipers, trained):
    calipers("evaluate", "discs", "data", "--out", "scores")
    (summary,) = rows_of(folder / "scores/comparison.csv")
    assert (float(summary["disc_dice"]), int(summary["cases"])) == (1, len(RADII_PX))


def test_it_is_served_and_a_person_s_mask_is_checked(folder, environment, trained, root):
    pytest.importorskip("monailabel")
    server_type = runpy.run_path(str(root / "tests/apps/label_server.py"))["Server"]
    studies = shutil.copytree(folder / "data/images", folder / "studies")
    server = server_type("discs", studies, "--spacing", "1.5", env=environment).start()
    try:
        mask, reply = server.infer("discs", "patient8")
        np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(mask)[0], disc(8))
        assert (reply["status"], reply["area_px"]) == ("ok", disc(8).sum())
        saved = server.client().save_label("patient8", str(server.label_file(disc(20)[None], mask)))
        assert (saved["status"], "outside 1 to 1000" in saved["reason"]) == ("review", True)
    finally:
        server.close()
