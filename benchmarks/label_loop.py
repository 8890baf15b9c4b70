"""Does labelling by uncertainty teach a head model faster than labelling at random?

python benchmarks/label_loop.py DATA WORK

Each seed starts from an ImageNet encoder and 20 labelled heads of hc18/train. Each round labels more,
trains for the same number of steps, and is scored on hc18/val. Run again, it resumes.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from calipers.bundles.bundle import Bundle
from calipers.core.annotation import label_dice, mask_or_empty
from calipers.runtime.model import Model
from calipers.tasks.cases import cases_for
from calipers.tasks.fetal_head import TASK
from calipers.tasks.fetal_head.cases import read_case
from calipers.training.recipes import train_bundle

SEEDS = (0, 1, 2)
LABEL_COUNTS = (20, 60, 100, 200)
STRATEGIES = ("uncertainty", "random")
STEPS, BATCH_SIZE = 240, 8


def trained(start, cases, seed, out):
    """`start` is the last round's model, or None."""
    if not (out / "models/model.pt").exists():
        overrides = {
            "split#cases": cases,
            "seed": seed,
            "fine_tune": start is not None,
            "epochs": round(STEPS / (len(cases) // BATCH_SIZE)),
            "batch_size": BATCH_SIZE,
            "learning_rate": 0.001 if start else 0.002,
            "train#dataset#phantoms": 0,
            "saver#weight_bits": 16,
            # The shipped checker has seen HC18, so it is not let decline anything.
            "saver#inference_changes": {"pipeline#steps#judge#decline_below": 0.0},
        }
        train_bundle(start.bundle if start else TASK.bundle(), out.parent, out, "scratch", overrides)
    return Model(TASK, Bundle.read(out), cores=1)


def dice_percent(model, cases):
    scores = [
        label_dice(mask_or_empty(model.measure(image), image), ellipse.mask(*image.pixels.shape[1:])[None])
        for image, ellipse in map(read_case, cases)
    ]
    return 100 * float(np.mean(scores))


def uncertainty(model, case):
    image, _ = read_case({**case, "label": None})
    return TASK.annotation.uncertainty(image, model, model.measure(image))


def curves_of(seed, pool, judges, work):
    order = [pool[index] for index in np.random.default_rng(seed).permutation(len(pool))]
    first = trained(None, order[: LABEL_COUNTS[0]], seed, work / f"seed{seed}_start")
    curves = {}
    for strategy in STRATEGIES:
        model, labelled, unlabelled = first, order[: LABEL_COUNTS[0]], order[LABEL_COUNTS[0] :]
        curves[strategy] = [dice_percent(model, judges)]
        for count in LABEL_COUNTS[1:]:
            if strategy == "uncertainty":
                unlabelled.sort(key=lambda case, model=model: -uncertainty(model, case))
            more = count - len(labelled)
            labelled, unlabelled = labelled + unlabelled[:more], unlabelled[more:]
            model = trained(model, labelled, seed, work / f"seed{seed}_{strategy}_{count}")
            curves[strategy].append(dice_percent(model, judges))
            print(f"seed {seed}, {strategy}: {np.round(curves[strategy], 2)}", flush=True)
    return curves


def plot(by_seed, path):
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for strategy, colour in zip(STRATEGIES, ("#d1495b", "#4c78a8"), strict=True):
        curves = np.array([each[strategy] for each in by_seed])
        axes.plot(LABEL_COUNTS, curves.T, color=colour, alpha=0.3, linewidth=1)
        axes.plot(LABEL_COUNTS, curves.mean(axis=0), "o-", color=colour, label=strategy)
        print(f"{strategy}: mean Dice {np.round(curves.mean(axis=0), 2)} at {LABEL_COUNTS} labels")
    axes.set(xlabel="Labelled heads", ylabel="Dice on HC18 validation (%)", xticks=LABEL_COUNTS)
    axes.legend(loc="lower right", title=f"Mean of {len(by_seed)} seeds")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    pool, judges = (cases_for("fetal-head", arguments.data / "hc18" / split) for split in ("train", "val"))
    results = [curves_of(seed, pool, judges, arguments.work) for seed in SEEDS]
    (arguments.work / "curves.json").write_text(json.dumps(results, indent=2))
    plot(results, arguments.work / "curves.png")
