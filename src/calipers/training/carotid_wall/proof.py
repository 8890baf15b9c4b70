"""Whether a newly trained model has earned the status `ok`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calipers.bundles.bundle import Bundle
from calipers.core.dataset import Case
from calipers.core.scores import Prediction, Scores
from calipers.datasets.split import Split
from calipers.files import write_json
from calipers.runtime.model import Model
from calipers.tasks.carotid_wall import TASK
from calipers.tasks.carotid_wall.cases import read_case
from calipers.tasks.carotid_wall.evaluation import SCORING
from calipers.tasks.carotid_wall.labels import LabelledScan
from calipers.training.publishing import REPORT_PATH

LEAST_PATIENTS, LEAST_SECTIONS = 5, 10  # the sections are each patient's
# What the mean over the patients must lie within.
BOUNDS = {
    "slices_found": (0.95, 1),
    "lumen_dice": (0.85, 1),
    "outer_dice": (0.85, 1),
    "thickness_error_mm": (0, 0.25),
    "thickness_bias_mm": (-0.1, 0.1),
}


@dataclass
class PatientProof:
    """For `BundleSaver.finish`: measure the held-out scans with no clicks, and record whether the model passed."""

    split: Split

    def __call__(self, folder: Path) -> None:
        bundle = Bundle.read(folder)
        patients = _scores_by_patient(bundle, self.split.validate)
        means = {name: _mean(patients, name) for name in BOUNDS}
        failures = failures_of(len(patients), means)
        bundle.inference["pipeline"]["steps"]["passed_on_patients"] = not failures
        write_json(folder / "configs" / "inference.json", bundle.inference)
        report = json.loads((folder / REPORT_PATH).read_bytes())
        write_json(
            folder / REPORT_PATH, report | {"held_out": {"patients": len(patients), **means, "failures": failures}}
        )
        print(f"Its best status is review: {'; '.join(failures)}" if failures else "It passed, and can give ok")


def failures_of(patient_count: int, means: dict[str, float | None]) -> list[str]:
    if patient_count < LEAST_PATIENTS:
        needed = f"{LEAST_PATIENTS} held-out patients with {LEAST_SECTIONS} labelled sections each"
        return [f"ok needs {needed}, and there are {patient_count}"]
    return [
        f"{name} is {'unknown' if value is None else round(value, 3)}, and must be from {least} to {most}"
        for name, (least, most) in BOUNDS.items()
        if (value := means[name]) is None or not least <= value <= most
    ]


def _scores_by_patient(bundle: Bundle, cases: Sequence[Case]) -> list[Scores]:
    """Nothing is measured if there are too few to pass."""
    scans: dict[str, list[tuple[Case, LabelledScan]]] = {}
    for case in cases:
        labelled = read_case(case)
        if isinstance(labelled, LabelledScan) and sum(each.complete for each in labelled.contours) >= LEAST_SECTIONS:
            scans.setdefault(case["patient"], []).append((case, labelled))
    if len(scans) < LEAST_PATIENTS:
        return [{} for _ in scans]
    model = Model(TASK, bundle, device="cpu:0")
    scores = [
        [SCORING.score(Prediction(case, scan, model.measure(scan.frame.image), model)).scores for case, scan in own]
        for own in scans.values()
    ]
    return [{name: _mean(own, name) for name in BOUNDS} for own in scores]


def _mean(rows: list[Scores], name: str) -> float | None:
    values = [row[name] for row in rows if row.get(name) is not None]
    return float(np.mean(values)) if values else None
