"""Frames a second from a clip's file to its EF, beside one forward pass of MONAI's DynUNet; and peak memory.

    python benchmarks/left_ventricle_speed.py

The clips are synthetic. Memory is that of the whole `calipers measure` process, on Linux.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import calipers
from calipers.images.dicom_writing import write_ultrasound
from calipers.machine import core_count
from calipers.phantoms.left_ventricle import Scanner, beating_clip, on_screen

FRAMES_A_BEAT = 40
PEAK_MEMORY = """
import sys
from calipers.cli import main
main(sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def one_beat(rows, columns):
    phases = np.arange(FRAMES_A_BEAT) / FRAMES_A_BEAT
    scanner = Scanner(shape=(rows - 80, columns - 200), spacing_mm=170 / (rows - 80))
    return on_screen(beating_clip(phases, 60, scanner=scanner)[0], phases, (100, 40)), scanner.spacing_mm


def write_clip(path, beat, spacing_mm, count, jpeg_quality=None):
    frames = beat[np.arange(count) % len(beat)]
    if path.suffix == ".dcm":
        return write_ultrasound(path, frames, spacing_mm, frame_time_ms=20, jpeg_quality=jpeg_quality)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 50, frames.shape[:0:-1], isColor=False)
    for frame in frames:
        video.write(frame)
    video.release()
    return path


def median_seconds(function, repeats=5):
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:]))


def dynunet_seconds():
    import torch
    from monai.networks.nets import DynUNet

    torch.set_num_threads(core_count())
    filters = [32, 64, 128, 256, 512, 512, 512]
    network = DynUNet(2, 1, 4, [3] * 7, [1] + [2] * 6, [2] * 6, filters=filters).eval()
    with torch.inference_mode():
        return median_seconds(lambda: network(torch.rand(1, 1, 256, 256)), 11)


def main(folder):
    baseline = dynunet_seconds()
    print(f"DynUNet on {core_count()} cores: {1000 * baseline:.0f} ms")
    beat, spacing_mm = one_beat(600, 800)
    for name, count, quality in [
        ("raw.dcm", 200, None),
        ("jpeg.dcm", 200, 80),
        ("video.mp4", 200, None),
        ("short.dcm", 30, None),
    ]:
        path = write_clip(folder / name, beat, spacing_mm, count, quality)
        rate = count / median_seconds(lambda path=path: calipers.measure("left-ventricle", path))
        ef_percent = calipers.measure("left-ventricle", path).ef_percent
        print(
            f"{name:10} {count} frames of 800 x 600: {rate:.0f} frames/s, {rate * baseline:.0f}x; EF {ef_percent:.1f}%"
        )

    for name in ("long.dcm", "long.mp4"):
        path = write_clip(folder / name, beat, spacing_mm, 1000)
        for save in ("none", "mask,overlay"):
            command = ["measure", "left-ventricle", path, "--out", tempfile.mkdtemp(dir=folder), "--save", save]
            started = time.perf_counter()
            run = subprocess.run([sys.executable, "-c", PEAK_MEMORY, *command], capture_output=True, check=True)
            peak_gb, seconds = int(run.stdout.split()[-1]) * 1024 / 1e9, time.perf_counter() - started
            print(f"{name:10} 1000 frames, --save {save}: {peak_gb:.2f} GB at most, {seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
