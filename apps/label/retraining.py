"""Fine-tune a served model on the submitted labels, and adopt the result only if it is clearly better."""

import shutil
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from monailabel.interfaces.tasks.train import TrainTask
from pydantic import BaseModel, Field

from calipers import systems
from calipers.apps.label.adoption import compare, count_refusals
from calipers.apps.label.holdout import check_enough, held_out_patients
from calipers.apps.store.labels import LabelStore
from calipers.apps.store.model_versions import ModelVersions
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import read_cache, read_json
from calipers.bundles.bundle import Bundle
from calipers.core.annotation import mask_or_empty
from calipers.datasets.cases import read_case
from calipers.datasets.patients import patients_of
from calipers.datasets.submitted import StoredLabel
from calipers.errors import CalipersError
from calipers.files import move, write_json
from calipers.images import read_image, read_mask
from calipers.images.volumes import write_nifti
from calipers.runtime.model import Model
from calipers.training.recipes import read_recipe, train_bundle

_RECIPE = "fine-tune"
_DEFAULT_MINUTES = 10.0
ROLL_BACK = "roll back"


class TrainOptions(BaseModel):
    """The only parameters of a training request that are read. Numbers alone reach the bundle's config."""

    action: str = Field(default="train", max_length=300, pattern=f"^(train|{ROLL_BACK}( from .+)?)$")
    max_epochs: int | None = Field(default=None, ge=1, le=100_000)
    max_minutes: float | None = Field(default=None, gt=0, le=10_000)


def _judged(
    cases: Sequence[Mapping[str, Any]], before: Sequence[float], after: Sequence[float]
) -> tuple[bool, str, dict[str, float]]:
    """Whether to adopt, why, and the figures. Outlines and refusals are judged apart, since one is all or nothing."""
    outlined = [
        (old, new, case["patient"]) for case, old, new in zip(cases, before, after, strict=True) if not case["rejected"]
    ]
    scores = compare(*zip(*outlined, strict=True))
    refusals = count_refusals(before, after, [case["rejected"] for case in cases])
    is_better = scores.is_gain or (refusals.is_gain and not scores.is_loss)
    evidence = f"{scores}. {refusals}" if refusals.outlined or refusals.spoilt else str(scores)
    return is_better, evidence, {"dice_before": scores.before, "dice_after": scores.after, "gain_needed": scores.needed}


class Retraining(TrainTask):
    """`__call__` runs in a job's own process, and tells the server through files."""

    def __init__(self, served: ModelVersions, studies: Studies, labels: LabelStore) -> None:
        super().__init__(f"Fine-tune {served.name} on the submitted labels")
        self._task, self._served, self._studies, self._labels = served.task, served, studies, labels
        self._stats_path = served.folder / "training.json"

    def config(self) -> dict[str, Any]:
        recipe = read_recipe(self._served.original, _RECIPE)
        minutes = recipe.get("minutes") or _DEFAULT_MINUTES
        # Slicer keeps the choice for the next Train, and fails if a choice that it once had leaves the list.
        actions = ["train", *(f"{ROLL_BACK} from {name}" for name in reversed(self._served.names()))]
        return {"action": actions, "max_epochs": recipe["epochs"], "max_minutes": float(minutes)}

    def is_roll_back(self, action: str) -> bool:
        """A choice that names weights which are no longer served has been carried out, so Train trains again."""
        return action in (ROLL_BACK, f"{ROLL_BACK} from {self._served.current_folder.name}")

    def stats(self) -> dict[str, Any]:
        """The latest run, and the bundle folder that is being served."""
        return read_cache(self._stats_path) | {"bundle": str(self._served.current_folder)}

    def begin(self) -> None:
        """Refuse at once if there is plainly too little to train on."""
        self._studies.rescan(now=True)
        check_enough(len(self._labels.labelled(self._studies.cases())))
        write_json(self._stats_path, {"started": time.time(), "epoch": 0, "total_epochs": 1, "best_metric": 0})

    def conclude(self, message: str = "training was stopped or killed. The model is unchanged", **figures: Any) -> str:
        """Record how the run ended, unless that is already known. Returns what stands."""
        stats = read_cache(self._stats_path)
        if "message" not in stats:
            seconds = round(time.time() - stats.get("started", time.time()))
            stats |= {"message": message, "adopted": False, "total_time": f"{seconds} s", **figures}
            write_json(self._stats_path, stats)
            write_json(self._served.folder / "runs.json", [*read_json(self._served.folder / "runs.json", []), stats])
        return stats["message"]

    def roll_back(self) -> str:
        folder = self._served.roll_back()
        write_json(self._stats_path, {"started": time.time()})
        return self.conclude(f"rolled back to {folder.name}, in {folder}")

    def __call__(self, request: Mapping[str, Any], datastore: object = None) -> dict[str, Any]:
        systems.lower_priority()  # annotators' requests come first
        systems.let_output_take_any_name()
        scratch = self._served.folder / ".training"
        self._served.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._served.folder / ".lock"):  # a killed server's job may still be ending
            shutil.rmtree(scratch, ignore_errors=True)
            try:
                self._retrain(TrainOptions.model_validate(request), scratch)
            except Exception as error:
                message = self.conclude(f"{error}. The model is unchanged")
                if isinstance(error, CalipersError):
                    raise SystemExit(message) from error
                raise
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
        return self.stats()

    def _retrain(self, options: TrainOptions, scratch: Path) -> None:
        cases = self._snapshot(scratch / "labels")
        record = self._served.folder.parent / "holdout.json"
        # Outlined patients are placed first, so that each side has some.
        held_out_patients([case for case in cases if not case["rejected"]], self._studies.folder, record)
        held_out = held_out_patients(cases, self._studies.folder, record)
        cases = [case | {"split": "val" if case["patient"] in held_out else "train"} for case in cases]
        judges = [case for case in cases if case["split"] == "val" and not case["rejected"]]
        scored = judges + [case for case in cases if case["rejected"]]
        incumbent, defaults = self._served.model(), self.config()
        before = self._dice(incumbent, scored)
        self._record(
            best_metric=float(np.mean(before[: len(judges)])),
            train_cases=sum(case["split"] == "train" for case in cases),
            held_out_cases=len(judges),
            rejections=sum(case["rejected"] for case in cases),
        )
        cases = [case for case in cases if case["split"] == "train" or not case["rejected"]]

        version = self._served.next_folder()
        candidate = scratch / version.name
        epochs, minutes = options.max_epochs or defaults["max_epochs"], options.max_minutes or defaults["max_minutes"]
        progress = partial(self._show_progress, epochs)
        train_bundle(incumbent.bundle, cases, candidate, _RECIPE, epochs=epochs, minutes=minutes, on_progress=progress)
        after = self._dice(Model(self._task, Bundle.read(candidate)), scored)
        is_better, evidence, figures = _judged(scored, before, after)
        if is_better:
            move(candidate, version)
            self._served.adopt(version)
            message = f"adopted {version.name}. {evidence}. It is in {version}"
            self.conclude(message, adopted=True, best_metric=figures["dice_after"], **figures)
        else:
            self.conclude(f"the new weights are not clearly better, so the model is unchanged. {evidence}", **figures)

    def _snapshot(self, folder: Path) -> list[dict[str, Any]]:
        """The labelled cases, with copies of their labels that later submissions cannot change."""
        folder.mkdir(parents=True)
        cases, left_out = [], {}
        for index, (case, label) in enumerate(self._labels.placed().items()):
            try:
                cases.append(self._training_case(case, label, folder / f"{index}.nii.gz"))
            except CalipersError as error:
                left_out[case.id] = str(error)
                print(f"Left out {case.id}: {error}", flush=True)
        self._record(left_out=left_out)
        patients = patients_of([Path(case["image"]) for case in cases], self._studies.folder)
        return [case | {"patient": patient} for case, patient in zip(cases, patients, strict=True)]

    def _training_case(self, case: ServedCase, label: StoredLabel, copy: Path) -> dict[str, Any]:
        """An empty label is a rejection: a person says that the structure is not there."""
        if label.record.doubt:
            raise CalipersError(label.record.doubt)
        image = self._studies.read(case)
        mask = read_mask(label.path, image, self._task.labels)
        if self._task.reads_series and not mask.any():  # a slice with no labels is one that was not drawn
            raise CalipersError("its label is empty")
        write_nifti(mask, replace(image, nifti_header=None), copy)
        entry: dict[str, Any] = {"image": str(case.path), "label": str(copy), "rejected": not mask.any()}
        entry["content"] = self._studies.contents.of(case.path, lambda: image).pixels
        outlined = np.argwhere(mask.any(axis=0))[:, ::-1]
        if spacing_mm := (image.calibration_at(outlined) if len(outlined) else image.calibration).spacing_mm:
            depth_mm = [image.slice_spacing_mm] if self._task.reads_series and image.slice_spacing_mm else []
            entry["spacing_mm"] = (*spacing_mm, *depth_mm)
        read_case(self._task, entry)  # raises for a case that training cannot use
        return entry

    def _dice(self, model: Model, cases: Sequence[Mapping[str, Any]]) -> list[float]:
        scores = []
        for case in cases:
            image = self._studies.calibrate(read_image(case["image"]))
            predicted = mask_or_empty(model.measure(image), image)
            if case["rejected"]:
                scores.append(float(not predicted.any()))
            else:
                scores.append(self._task.annotation.dice(image, predicted, read_mask(case["label"], image)))
        return scores

    def _show_progress(self, epochs: int, progress: float) -> None:
        # Under a time limit the clock may be ahead of the epochs.
        with suppress(PermissionError):  # on Windows, a reader that keeps the file open must not end the job
            self._record(epoch=int(progress * epochs), total_epochs=epochs)

    def _record(self, **figures: Any) -> None:
        write_json(self._stats_path, read_cache(self._stats_path) | figures)
