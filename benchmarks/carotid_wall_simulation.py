"""Accuracy with no clicks on simulated necks that no training run has seen. It says nothing about patients.

python benchmarks/carotid_wall_simulation.py [--necks 200] [--model FOLDER]
"""

from __future__ import annotations

import argparse

import numpy as np

import calipers
from calipers.core.scores import dice
from calipers.phantoms.carotid_wall import neck_phantom
from calipers.phantoms.neck_scanner import true_mask


def score_neck(seed: int, model: str | None) -> dict[str, float]:
    phantom = neck_phantom(seed)
    result = calipers.measure("carotid-wall", phantom.image, model=model)
    mask = np.zeros_like(phantom.mask) if result.mask is None else result.mask
    truth = phantom.answers()
    found, errors = [], []
    for side, artery in phantom.neck.carotids.items():
        carotid = result.carotids.get(side)
        lumen = result.frame.axial(result.frame.paint(carotid.sections if carotid else [])) == 1
        found.append(dice(lumen, true_mask([artery], phantom.grid) == 1) > 0.5)
        if found[-1]:
            errors.append(carotid.mean_thickness_mm - getattr(truth, f"{side}_mean_thickness_mm"))
    return {
        "both found": float(all(found)),
        "lumen Dice": dice(mask == 1, phantom.mask == 1),
        "outer Dice": dice(mask > 0, phantom.mask > 0),
        "thickness error, mm": np.abs(errors).mean() if errors else np.nan,
        "thickness bias, mm": np.mean(errors) if errors else np.nan,
        "within 0.15 mm": np.mean(np.abs(errors) <= 0.15) if errors else np.nan,
        "noise": phantom.scanner.noise,
        "voxel": max(phantom.scanner.voxel_mm),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--necks", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=9000)
    parser.add_argument("--model")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.necks)
    rows = [score_neck(seed, arguments.model) for seed in seeds]
    groups = {
        "all": rows,
        "noise above 0.15 of the wall's signal": [row for row in rows if row["noise"] > 0.15],
        "slices thicker than 1 mm": [row for row in rows if row["voxel"] > 1],
    }
    for name, group in groups.items():
        figures = ", ".join(f"{key} {np.nanmean([row[key] for row in group]):.3f}" for key in list(rows[0])[:-2])
        print(f"{name} (n={len(group)}): {figures}")
    empty = [neck_phantom(seed, sides=()).image for seed in seeds[: len(seeds) // 2]]
    declined = sum(
        calipers.measure("carotid-wall", image, model=arguments.model).status == "declined" for image in empty
    )
    print(f"with the carotids removed: {declined} of {len(empty)} declined")


if __name__ == "__main__":
    main()
