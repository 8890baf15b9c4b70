"""A simulated 720 × 720 × 100 coronal scan from file to results, against the same network on every whole slice.

python benchmarks/carotid_wall_speed.py [--model FOLDER]
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np

from calipers.bundles.model import Model
from calipers.images.dicom_writing import write_mr_series
from calipers.phantoms.carotid_wall import neck_phantom
from calipers.phantoms.neck_scanner import Scanner
from calipers.tasks import get_task

SHAPE_ZYX = (720, 100, 720)
SCANNER = Scanner((0.35, 0.35, 0.35), blur_mm=0.3, noise=0.08, fall_off=0.2, texture=0.1)


def write_scan(folder: Path) -> None:
    image = neck_phantom(56, scanner=SCANNER, shape_zyx=SHAPE_ZYX).image
    write_mr_series(folder / "series", image.pixels, image.affine)
    nibabel.Nifti1Image(image.pixels.T, image.affine).to_filename(folder / "neck.nii.gz")


def time_command(scan: Path, model: str) -> tuple[float, float]:
    """Seconds and peak megabytes of a fresh process, imports and all outputs included."""
    command = [sys.executable, "-m", "calipers", "measure", "carotid-wall", str(scan), "--model", model]
    shutil.rmtree(scan.parent / "out", ignore_errors=True)  # Or the command would only resume.
    started = time.perf_counter()
    with subprocess.Popen([*command, "--out", str(scan.parent / "out")], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"measuring {scan.name} failed")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def time_every_slice(model: Model) -> float:
    """Seconds in the network alone for all 720 axial slices, padded to 112 × 720, from a sample of 20."""
    image = np.random.default_rng(0).standard_normal((1, model.input_shape("segmenter")[0], 112, 720))
    times = []
    for _ in range(20):
        started = time.perf_counter()
        model.predict("segmenter", image)
        times.append(time.perf_counter() - started)
    return float(np.median(times)) * SHAPE_ZYX[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="carotid_wall_dcaw")
    name = parser.parse_args().model
    with tempfile.TemporaryDirectory() as temporary:
        # In a process of its own, since a child's peak memory starts at its parent's.
        writer = multiprocessing.Process(target=write_scan, args=(Path(temporary),))
        writer.start()
        writer.join()
        runs = {
            scan: [time_command(Path(temporary, scan), name) for _ in range(3)] for scan in ("series", "neck.nii.gz")
        }
        print(Path(temporary, "out", "results.csv").read_text(encoding="utf-8"))
    baseline = time_every_slice(Model(get_task("carotid-wall").bundle(name)))
    print(f"the network on every whole slice: {baseline:.0f} s")
    for scan, measurements in runs.items():
        seconds, megabytes = np.median(measurements, axis=0)
        print(f"{scan}: {seconds:.1f} s, {megabytes:.0f} MB, {baseline / seconds:.1f} times as fast")


if __name__ == "__main__":
    main()
