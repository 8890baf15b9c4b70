"""Test the two head papers' own claims at equal budget: narrow networks, half resolution, two seeds.

python benchmarks/fetal_head_ablation.py train HC18_TRAIN WORK [--jobs N]
python benchmarks/fetal_head_ablation.py score HC18_VAL WORK
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from calipers.bundles.bundle import Bundle
from calipers.core.scores import mean_with_interval
from calipers.evaluation.scoring import score_case
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.tasks.cases import cases_for

SEEDS = (0, 1)
EPOCHS = 36
FUSION, DUAL = "fetal_head_fusion_unetpp", "fetal_head_dual_branch"
SIZES = {FUSION: [112, 144], DUAL: [136, 200]}
ARMS = {
    "fusion": (FUSION, {"width": 12, "dropout": 0.3}),
    "plain": (FUSION, {"width": 12, "dropout": 0.3, "fusion": False}),
    "ordinary_dropout": (FUSION, {"width": 12, "dropout": 0.3, "spatial_dropout": False}),
    "two_branches": (DUAL, {"width": 8}),
    "one_branch": (DUAL, {"width": 8, "embedding_channels": 0}),
}
CLAIMS = [
    ("fusion", "plain"),
    ("fusion", "ordinary_dropout"),
    ("two_branches", "one_branch"),
    ("two_branches", "two_branches_without_dbscan"),
]


def train_arm(data, work, arm, seed, extra):
    bundle, options = ARMS[arm]
    settings = {
        "seed": seed,
        "batch_size": 32,
        "learning_rate": 0.005,
        "network_options": options,
        "train#dataset#size": SIZES[bundle],
        "train#dataset#phantoms": 0,
        "train#dataset#augmentation": "paper",
        "saver#weight_bits": 8,
        "saver#inference_changes": {
            "pipeline#networks#outline#input_shape": [1, *SIZES[bundle]],
            "inferer#spatial_size": SIZES[bundle][::-1],
        },
    }
    command = [sys.executable, "-m", "calipers", "train", "fetal-head", data, "--out", work / f"{arm}_{seed}"]
    command += ["--model", bundle, "--recipe", "scratch", "--epochs", str(EPOCHS)]
    subprocess.run(
        [*command, *(f"--set={key}={json.dumps(value)}" for key, value in settings.items()), *extra], check=True
    )


def scores(folder, cases, dbscan=True):
    """Dice and absolute HC error of each case. Nothing is declined, so that only the outline is compared."""
    bundle = Bundle.read(folder)
    steps = bundle.inference["postprocessing"]["transforms"]
    kept = [step for step in steps if dbscan or not step["_target_"].endswith("CleanBoundaryd")]
    changes = {"pipeline#steps#judge#decline_below": 0, "postprocessing#transforms": kept}
    model = Model(get_task("fetal-head"), bundle.changed(changes))
    rows = [score_case(model, case).scores for case in cases]
    # Finding no ellipse counts as an error of the whole circumference.
    return [(row["dice_percent"], row.get("hc_abs_error_mm", row["reference_hc_mm"])) for row in rows]


def score_arms(data, work):
    cases = cases_for("fetal-head", data)
    patients = [case["patient"] for case in cases]
    results = {arm: np.array([scores(work / f"{arm}_{seed}", cases) for seed in SEEDS]) for arm in ARMS}
    without = [scores(work / f"two_branches_{seed}", cases, dbscan=False) for seed in SEEDS]
    results["two_branches_without_dbscan"] = np.array(without)
    for arm, values in results.items():
        dice, error = values.mean(axis=1).T.round(2)
        print(f"{arm:28} Dice by seed {dice}  HC error by seed {error} mm")
    for first, second in CLAIMS:
        gains = (results[first] - results[second]).mean(axis=0).T
        dice, error = ("{:+.2f} ({:+.2f} to {:+.2f})".format(*mean_with_interval(gain, patients)) for gain in gains)
        print(f"{first} - {second}: Dice {dice}, HC error {error} mm")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["train", "score"])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    arguments, for_train = parser.parse_known_args()
    if arguments.action == "score":
        score_arms(arguments.data, arguments.work)
    else:
        with ThreadPoolExecutor(arguments.jobs) as pool:
            jobs = [(arguments.data, arguments.work, arm, seed, for_train) for arm in ARMS for seed in SEEDS]
            list(pool.map(lambda job: train_arm(*job), jobs))
