"""Measuring one file of a batch. The same code runs on a thread, in a process or on a cluster's worker."""

from __future__ import annotations

import hashlib
import json
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from calipers.batch import upgrade
from calipers.batch.corrections import (
    History,
    agreed_mask,
    misfit,
    read_corrections,
    stands_as_it_is,
)
from calipers.batch.decisions import Decision
from calipers.batch.exam_facts import Known, facts_of_file, header_facts, read_study
from calipers.batch.fingerprints import (
    LabelsFingerprint,
    file_fingerprint,
    files_fingerprint,
    input_fingerprint,
    labels_fingerprint,
)
from calipers.bundles.bundle import Bundle
from calipers.core.result import ACCEPTED, CORRECTED, MEASURED, REJECTED, Result
from calipers.core.task import Options, Task
from calipers.datasets.submitted import StoredLabel
from calipers.errors import CalipersError
from calipers.files import version_of
from calipers.images import Image, read_image, read_mask, source_files
from calipers.images.masks import mask_suffix, write_mask_frames
from calipers.images.spacing_table import TABLE_SOURCE
from calipers.outputs import saving
from calipers.outputs.faults import describe
from calipers.parallel import using_cores
from calipers.runtime.model import Model
from calipers.tasks import get_task
from calipers.turns import map_in_turns, take_turn
from calipers.upstream import quiet_pydicom

if TYPE_CHECKING:
    from calipers.runtime.gpu_sharing import SharedGpu

_worker_models: dict[str, Model] = {}
_loading = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What all the jobs of a batch share. `out` is absolute, and inputs are relative to `working_folder`."""

    version: str
    bundle: Bundle
    shipped: bool
    weights_sha256: str
    device: str | None
    options: Options
    has_spacing_table: bool
    save: frozenset[str]
    out: Path
    working_folder: Path
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    @property
    def task(self) -> Task:
        return get_task(self.bundle.task)

    @cached_property
    def key(self) -> str:
        """What every job's key starts from."""
        return digest(self.model_digest(), self.options)

    def staged(self, name: str) -> str:
        """Where a mask of that name waits, hidden, until the journal knows it. Any other mask is then a person's."""
        folder, slash, last = name.rpartition("/")
        return f"{folder}{slash}.{self.run_id}.{last}"

    def model_digest(self) -> str:
        return digest(self.version, self.bundle.name, self.weights_sha256, self.bundle.design_sha256, self.device)


class Job(NamedTuple):
    """One input.

    Attributes:
        stem: The start of its outputs' paths, inside each kind's folder.
        key: Changes with anything that could change its result, but for corrections.
        spacing_mm: A pixel size in place of the file's own.
        fault: Why it cannot be measured, where that is known beforehand.
        known: Of its exam. It is used only where saved files would show the figures that follow from it.
        killed_worker: Whether it did in an earlier run.
        corrections: The fingerprints of the masks under its name that Calipers did not write, by their paths.
        label: What an annotator submitted for it in its studies folder. It stands in for the model's outline.
    """

    file: str
    stem: str
    key: str
    size_bytes: int
    spacing_mm: float | Sequence[float] | None
    fault: str = ""
    known: Known | None = None
    killed_worker: bool = False
    corrections: Mapping[str, str] = {}
    history: History = History()
    decision: Decision | None = None
    label: StoredLabel | None = None

    @property
    def drawn_on(self) -> str:
        """The fingerprint of the input that its corrections were drawn on; empty if that is not known."""
        return self.decision.input if self.decision else self.history.input


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What is kept of a job, as plain values.

    Attributes:
        row: The result's cells in results.csv.
        asked: The kinds of output that were asked for.
        files: By kind, the size of each file that was written, by its path inside the output folder.
            A mask has its fingerprint there instead.
        corrections: The fingerprints of the person's masks that were measured, by their paths.
        failures: A sentence for each kind that could not be written.
        spacing_mm: The pixel size that was used.
        known: The digest of its job's, if the result was completed with that.
        header: With `exam_record`, what its exam needs of its DICOM header and of its result.
    """

    row: dict[str, Any]
    headline: str = ""
    device: str = ""
    asked: list[str] = field(default_factory=list)
    files: dict[str, dict[str, int | str]] = field(default_factory=dict)
    corrections: dict[str, str] = field(default_factory=dict)
    history: History = field(default_factory=History)
    failures: list[str] = field(default_factory=list)
    spacing_mm: Sequence[float] | None = None
    killed_worker: bool = False
    known: str = ""
    header: Mapping[str, Any] = field(default_factory=dict)
    exam_record: Mapping[str, Any] = field(default_factory=dict)

    @property
    def measured(self) -> bool:
        return self.status in MEASURED

    @property
    def status(self) -> str:
        return self.row["status"]

    @property
    def reason(self) -> str:
        return "; ".join(filter(None, [self.row["reason"], *self.failures]))

    @property
    def caption(self) -> str:
        """The headline, which says if it is of a person's mask, and who decided."""
        credit = "from a corrected mask" if self.corrections else ""
        if self.row.get("decision"):
            credit = f"{self.row['decision']} by {self.row['decided_by']}"
        return "; ".join(filter(None, [self.headline, credit]))

    def main_file(self, kind: str) -> str | None:
        if kind == "mask" and self.corrections:
            return next(iter(self.corrections))
        return next(iter(self.files.get(kind, ())), None)


Answer = tuple[list[Outcome], float]  # and the seconds that they took


def measure_chunk(plan: Plan, model: Model, jobs: Sequence[Job]) -> Answer:
    started = time.perf_counter()
    return map_in_turns(partial(measure_job, plan, model), jobs), time.perf_counter() - started


def measure_on_worker(plan: Plan, jobs: Sequence[Job], cores: int = 1, device: str | SharedGpu | None = None) -> Answer:
    """`measure_chunk` in another process, which loads the model once, from its own copy if that is a shipped one.

    `device` takes the place of the plan's.
    """
    quiet_pydicom()
    key = plan.model_digest()
    with _loading:
        if key not in _worker_models:
            bundle = replace(plan.bundle)  # without the checksum that it has cached
            if plan.shipped:
                own = plan.task.bundle(bundle.name)
                bundle = replace(bundle, folder=own.folder, weights_path=own.weights_path)
            if bundle.weights_sha256 != plan.weights_sha256:
                raise CalipersError(f"{bundle.weights_path} holds other weights than this run began with")
            _worker_models[key] = Model(plan.task, bundle, cores=cores, device=device or plan.device)
    return measure_chunk(plan, _worker_models[key], jobs)


def read_input(plan: Plan, job: Job) -> Image:
    """A job's image, with the pixel size that the run gives it."""
    if job.fault:
        raise CalipersError(job.fault)
    image = read_image(plan.working_folder / job.file)
    if job.spacing_mm is None:
        return image
    return image.with_spacing(job.spacing_mm, TABLE_SOURCE if plan.has_spacing_table else "given")


def measure_job(plan: Plan, model: Model, job: Job) -> Outcome:
    """Read, measure and save one input. Only a fault of the output's disk is raised, since it fails every job."""
    with using_cores(model.cores):
        return _outcome(plan, model, job)


def _outcome(plan: Plan, model: Model, job: Job) -> Outcome:
    task, path = plan.task, plan.working_folder / job.file
    shows_facts = bool(task.exam_appliers and plan.save - {"mask"})
    try:
        image = read_input(plan, job)
        take_turn("measuring", image.pixels.nbytes)
        if shows_facts and job.known and (facts := facts_of_file(task.exam_appliers, job.known, image.study)):
            plan = replace(plan, options={**plan.options, **facts})
        history = History(input_fingerprint(path, image), job.history.model_mask)
        result, used = _result(plan, model, job, image, history.input)
    except Exception as error:  # one file must never end a cohort's run
        return replace(failed(plan, job, describe(error)), header=header_facts(read_study(path)))
    drawn = LabelsFingerprint()
    write_mask = None if used else partial(_write_staged_mask, plan, job, drawn)
    paths, failures = saving.save_outputs(task, image, result, plan.out, job.stem, plan.save, write_mask)
    take_turn("recording")
    files = {kind: _sizes(written, plan.out) for kind, written in paths.items() if kind != "mask"}
    for mask in paths.get("mask", ()):
        files["mask"] = {saving.mask_name(job.stem, mask_suffix(image)): file_fingerprint(mask)}
        history = history._replace(model_mask=str(drawn))
    return Outcome(
        row=saving.table_row(task, result),
        headline=result.headline() if result.measured else "",
        device=result.device,
        asked=sorted(plan.save),
        files=files,
        corrections={name: job.corrections[name] for name in used},
        history=history,
        failures=failures,
        spacing_mm=result.spacing_mm,
        header=header_facts(image.study),
        known=digest(job.known) if shows_facts else "",
        exam_record=task.exam_rule.file(result).record,
    )


def _write_staged_mask(plan: Plan, job: Job, drawn: LabelsFingerprint, image: Image, result: Result) -> list[Path]:
    if (frames := result.mask_frames()) is None:
        return []
    stem = saving.output_folder(plan.out, "mask") / plan.staged(job.stem)
    return [write_mask_frames(map(drawn.add, frames), image, stem)]


def _result(plan: Plan, model: Model, job: Job, image: Image, content: str) -> tuple[Result, list[str]]:
    """The result of a person's masks, with their names, or else the model's."""
    names, history, modelled = list(job.corrections), job.history, None
    if not names or history.older_row:
        modelled = replace(_uncorrected(plan, model, image, job.label), file=job.file)
    if modelled and (older_row := history.older_row):
        if history.older_mask in names and upgrade.is_as_written(plan.out / history.older_mask):
            upgrade.retire_mask(plan.out, history.older_mask, modelled)
            names.remove(history.older_mask)
        history = history._replace(model_mask=labels_fingerprint(modelled.mask))
        if not upgrade.is_of_another_picture(older_row, image, modelled):
            history = history._replace(input=content)
    if names and (drawn_on := job._replace(history=history).drawn_on) != content:
        is_known = drawn_on or history.older_row
        raise misfit(
            names, "the input has changed since" if is_known else "nothing says that it was drawn on this input"
        )
    is_decided = job.decision and job.decision.mask == history.model_mask
    if masks := read_corrections(plan.task, image, plan.out, job.stem, names, "" if is_decided else history.model_mask):
        return replace(_corrected(plan, model, image, agreed_mask(masks), job.decision), file=job.file), list(masks)
    return (modelled, []) if modelled else _result(plan, model, job._replace(corrections={}), image, content)


def _uncorrected(plan: Plan, model: Model, image: Image, label: StoredLabel | None) -> Result:
    if label is None:
        return replace(model.measure(image, **plan.options), outline_source="model")
    mask, record = read_mask(label.path, image, plan.task.labels), label.record
    result = label.measure(model.measure_mask, image, mask, plan.options)
    credit: dict[str, Any] = {
        "decided_by": record.annotator or "an annotator",
        "model": record.model,
        "weights": record.weights,
    }
    return replace(result, outline_source=CORRECTED, decision=CORRECTED if mask.any() else REJECTED, **credit)


def _corrected(plan: Plan, model: Model, image: Image, mask: np.ndarray, decision: Decision | None) -> Result:
    """A mask that was changed after its decision keeps the options, but is no longer credited to that person."""
    options = {**plan.options, **(decision.options if decision else {})}
    result = replace(model.measure_mask(image, mask, **options), outline_source=CORRECTED)
    if decision is None or decision.mask != labels_fingerprint(mask):
        return result
    if decision.verdict == ACCEPTED and decision.weights == model.weights_id:
        modelled = model.measure(image, **plan.options)
        result = modelled if stands_as_it_is(modelled, mask) else result
    return decision.credit(result)


def failed(plan: Plan, job: Job, reason: str) -> Outcome:
    """An error's outcome. While the case has corrections, it stays on record what they were drawn on."""
    result = Result(status="error", reason=reason, file=job.file, model=plan.bundle.name)
    history = job.history
    if not job.corrections and (content := files_fingerprint(plan.working_folder / job.file)):
        history = History(content, history.model_mask)
    return Outcome(row=saving.table_row(plan.task, result), history=history)


def input_stamps(path: Path) -> list[tuple[int, ...]]:
    """The size, and then the identity, of each file that an input is read from; none if one is missing."""
    try:
        return [version_of(file) for file in source_files(path)]
    except OSError:
        return []


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, default=str).encode()).hexdigest()[:32]


def _sizes(paths: Sequence[Path], out: Path) -> dict[str, int | str]:
    files = (file for path in paths for file in (path.rglob("*.*") if path.is_dir() else [path]))
    return {file.relative_to(out).as_posix(): file.stat().st_size for file in files}
