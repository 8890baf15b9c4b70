"""DCAW-Net and the paper's ablation on real MRI with the same nested shapes: the left ventricle in ACDC crops.

This is heart data. It shows that the network and its losses train, and says nothing about carotids.

python benchmarks/carotid_wall_rings.py DATA --out FOLDER [--arm NAME]... [--device cuda] [--at-once 8]
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def ablation(*, dense: bool = True, deep: bool = True, vae: bool = False, **loss: Any) -> dict[str, Any]:
    network = {"in_channels": 1, "width": 8, "dense_skips": dense, "deep_supervision": deep, "vae": vae}
    return {"epochs": 50, "network_options": network, "loss_options": {"compactness_weight": 0, **loss}}


ARMS = {
    "no-dense-skips": ablation(dense=False, deep=False, adaptive=False),
    "unet3plus": ablation(deep=False, adaptive=False),
    "deep-supervision": ablation(adaptive=False),
    "adaptive-weights": ablation(),
    "vae": ablation(vae=True),
    "compactness": ablation(vae=True, compactness_weight=1),
    "shipped-loss": {"epochs": 50, "network_options": {"in_channels": 1, "width": 8}},
    "shipped-loss-and-width": {"epochs": 60, "network_options": {"in_channels": 1}},
}
COMMON = {"batch_size": 24, "learning_rate": 0.005, "train#dataset#locator_share": 0}


def run_arm(name: str, arguments: argparse.Namespace) -> None:
    bundle, scores = arguments.out / name, arguments.out / "scores" / name
    calipers, data = [sys.executable, "-m", "calipers"], ["carotid-wall", arguments.data, "--device", arguments.device]
    settings = {**COMMON, **ARMS[name], "minutes": arguments.minutes, "seed": arguments.seed}
    settings["saver#with_graphs"] = arguments.device == "cpu"
    overrides = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    for command in (
        ["train", *data, "--recipe", "scratch", "--out", bundle, *overrides],
        ["evaluate", *data, "--model", bundle, "--out", scores],
    ):
        if (finished := subprocess.run([*calipers, *command], capture_output=True, text=True)).returncode:
            print(f"{name} failed: {finished.stderr[-1000:]}")
            return
    report = json.loads((bundle / "docs" / "training.json").read_bytes())
    summary = json.loads((scores / name / "summary.json").read_bytes())
    print(
        f"{name}: cavity Dice {summary['lumen_dice']:.4f}, outer Dice {summary['outer_dice']:.4f} "
        f"({summary['cases']} crops; {report['epochs']} epochs in {report['seconds']:.0f} s)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a folder of crops, whose manifest.csv holds the validation patients out")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--arm", action="append", choices=ARMS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--at-once", type=int, default=1)
    parser.add_argument("--minutes", type=float, help="a limit for each arm")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.at_once) as pool:
        list(pool.map(lambda name: run_arm(name, arguments), arguments.arm or ARMS))


if __name__ == "__main__":
    main()
