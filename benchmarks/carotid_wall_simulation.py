"""Accuracy with no clicks on simulated necks that no training run has seen. It says nothing about patients.

python benchmarks/carotid_wall_simulation.py [--necks 300] [--varied] [--model FOLDER]

Every third neck is a stack of slices 4 to 8 mm apart. With --varied, tissues have any contrast and blood may be grey.
"""

from __future__ import annotations

import argparse

import numpy as np

import calipers
from calipers.core.scores import dice
from calipers.phantoms.carotid_wall import NeckPhantom, neck_phantom
from calipers.phantoms.neck_arteries import Artery
from calipers.phantoms.neck_scanner import true_mask
from calipers.tasks.carotid_wall.morphometry import Carotid

CLEAR_MM = 6.0  # Branches can be named where their lumens have been apart for this far.


def phantom_of(seed: int, *, varied: bool, **options: object) -> NeckPhantom:
    stack_mm = np.random.default_rng(seed).uniform(4, 8) if seed % 3 == 0 else None
    return neck_phantom(seed, varied=varied, stack_mm=stack_mm, **options)


def is_named_rightly(carotid: Carotid | None, artery: Artery, phantom: NeckPhantom) -> bool | None:
    """Whether most of what is called internal is nearer the true internal than the external. None with no fork."""
    grid = phantom.grid
    courses = [[lumen.at(z) for z in grid.z] for lumen in artery.lumens]
    apart = [
        abs(one[0] - other[0]) > one[1] + other[1] + 0.5 for one, other in zip(courses[0], courses[-1], strict=True)
    ]
    if sum(apart) < 2 or sum(apart) * phantom.scanner.spacing_mm[0] < CLEAR_MM:
        return None
    named = [each.branch for each in carotid.branches if each.branch.name == "internal"] if carotid else []
    votes = [
        np.argmin(
            [abs(section.centre + complex(grid.x[0], grid.y[0]) - course[section.slice][0]) for course in courses]
        )
        == 0
        for branch in named
        for section in branch.sections
        if apart[section.slice]
    ]
    return bool(votes and np.mean(votes) > 0.5)


def score_neck(phantom: NeckPhantom, model: str | None) -> dict[str, list[float]]:
    result = calipers.measure("carotid-wall", phantom.image, model=model)
    mask = np.zeros_like(phantom.mask) if result.mask is None else result.mask
    truth = phantom.answers()
    found, errors, named, seen, stenosis = [], [], [], [], []
    for side, artery in phantom.neck.carotids.items():
        carotid, true_carotid = result.carotids.get(side), truth.carotids.get(side)
        lumen = result.frame.axial(result.frame.paint(carotid.sections if carotid else [])) == 1
        found.append(dice(lumen, true_mask([artery], phantom.grid) == 1) > 0.5)
        named += [right] if (right := is_named_rightly(carotid, artery, phantom)) is not None else []
        if found[-1] and len(truth.carotids) == 2:  # Carotids that nearly touch are read as one side's branches.
            seen.append(carotid.wall_seen_percent / 100)
            if carotid.mean_thickness_mm is not None:
                errors.append(carotid.mean_thickness_mm - true_carotid.mean_thickness_mm)
            if None not in (carotid.nascet_percent, true_carotid.nascet_percent):
                stenosis.append(abs(carotid.nascet_percent - true_carotid.nascet_percent))
    return {
        "both found": [all(found)],
        "internal named rightly": named,
        "lumen Dice": [dice(mask == 1, phantom.mask == 1)],
        "outer Dice": [dice(mask > 0, phantom.mask > 0)],
        "thickness error, mm": list(np.abs(errors)),
        "thickness bias, mm": errors,
        "wall seen": seen,
        "NASCET within 5 points": [error <= 5 for error in stenosis],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--necks", type=int, default=300)
    parser.add_argument("--first-seed", type=int, default=21000)
    parser.add_argument("--varied", action="store_true")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.necks)
    rows = {seed: score_neck(phantom_of(seed, varied=arguments.varied), arguments.model) for seed in seeds}
    groups = {
        "all": list(rows.values()),
        "slices up to 3 mm": [row for seed, row in rows.items() if seed % 3],
        "slices of 4 to 8 mm": [row for seed, row in rows.items() if seed % 3 == 0],
    }
    for name, group in groups.items():
        print(name)
        for key in group[0]:
            if values := [value for row in group for value in row[key]]:
                print(f"  {key}: {np.mean(values):.3f} (n={len(values)})")
    print(
        "missed or misnamed:",
        [seed for seed, row in rows.items() if not all(row["both found"] + row["internal named rightly"])],
    )
    empty = (phantom_of(seed, varied=arguments.varied, sides=()).image for seed in seeds[: len(seeds) // 3])
    statuses = [calipers.measure("carotid-wall", image, model=arguments.model).status for image in empty]
    print(f"with the carotids removed: {statuses.count('declined')} of {len(statuses)} declined")


if __name__ == "__main__":
    main()
