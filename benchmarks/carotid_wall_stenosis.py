"""NASCET ratios of drawn stenoses from 0 to 95%: from their masks, and by the model from their synthetic pictures.

python benchmarks/carotid_wall_stenosis.py [--cases 200] [--model FOLDER]
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path

import calipers
from calipers.tasks.carotid_wall import measure_mask

sys.path.append(str(Path(__file__).parents[1] / "tests" / "carotid_wall"))
from drawn_stenoses import random_stenosis, verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=5000)
    parser.add_argument("--model")
    parser.add_argument("--masks-only", action="store_true")
    arguments = parser.parse_args()
    counts = {"masks": Counter(), "model": Counter()}
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.cases):
        carotid, voxel_mm = random_stenosis(seed)
        image, mask = carotid.scan(voxel_mm, seed=seed)
        results = {"masks": measure_mask(image, mask)}
        if not arguments.masks_only:
            results["model"] = calipers.measure("carotid-wall", image, model=arguments.model)
        for source, result in results.items():
            counts[source][outcome := verdict(carotid, result)] += 1
            if outcome != "right":
                drawn = f"{carotid.degree:.0%}{', collapsed' if carotid.collapsed else ''} at {voxel_mm[1]:.2f} mm"
                why = result.reason.rpartition("artery")[2]
                print(f"{seed}, {source}, {outcome}: {drawn} reads {result.left_nascet_percent} {why}")
    for source, count in counts.items():
        print(f"{source}: {dict(count)}")


if __name__ == "__main__":
    main()
