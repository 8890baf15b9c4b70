"""A finished run, opened again so that a person can decide its cases one at a time."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calipers.batch import folder, run
from calipers.batch.corrections import EARLIER_MASKS, agreed_mask, masks_by_stem
from calipers.batch.decisions import Decision
from calipers.batch.exam_output import remove_exam_tables
from calipers.batch.exam_report import shared_folders
from calipers.batch.exams import Exams, Grouping
from calipers.batch.fingerprints import input_fingerprint, labels_fingerprint
from calipers.batch.jobs import Outcome, measure_job, read_input
from calipers.batch.journal import JOURNAL_NAME, MEASURE_AGAIN, Journal, open_journal
from calipers.batch.run_record import RunRecord
from calipers.core.result import CORRECTED, Result
from calipers.datasets.submitted import StoredLabel, submitted_labels
from calipers.errors import CalipersError
from calipers.files import remove, replacing
from calipers.images import Image, read_mask, write_mask
from calipers.images.formats import image_suffix
from calipers.images.names import folded
from calipers.outputs import saving
from calipers.outputs.faults import disk_faults_explained
from calipers.outputs.summary import Summary
from calipers.runtime.model import Model
from calipers.tasks import get_task

_ORDER = ("review", "exam", "error", "declined", "ok")


class Kept(NamedTuple):
    """A person's mask of a case, with its options, the `model` and `weights` that it started from, and who made it."""

    mask: np.ndarray
    options: Mapping[str, Any]
    drawn_by: Mapping[str, str]
    credit: str


class Review:
    """The last run into a folder. Its inputs are named from `record.working_folder`, which must be the current one.

    The folder is locked only while it is read or written. One thread at a time may use this.

    Attributes:
        outcomes: By the stem of each input's outputs, those that need a look first.
    """

    def __init__(self, out: Path, record: RunRecord) -> None:
        self.out, self.record, self.task = out, record, get_task(record.task)
        bundle = record.bundle(self.task)
        if bundle.weights_sha256 != record.weights_sha256:
            raise CalipersError(f"the weights of {bundle.name} have changed since this run; {MEASURE_AGAIN}")
        self._jobs = {job.stem: job for job in record.jobs}
        paths = [Path(job.file) for job in record.jobs]
        self._grouping = Grouping.of(self.task, paths, record.options, record.exams, record.exam_per_folder)
        settings = run.Settings(out=out, save=record.save, options=self._grouping.options, device=record.device)
        self.plan = replace(run.plan_of(self.task, bundle, settings), has_spacing_table=record.has_spacing_table)
        self._shared = shared_folders(record.jobs)
        self.outcomes: dict[str, Outcome] = {}
        self._exam_doubts: dict[str, str] = {}
        with self._journal() as journal:
            self._catch_up(journal)
            exams = self._exams(journal)
            for _ in exams.noting(map(journal.__getitem__, self._jobs.values())):
                pass
            self._take_in(exams)
        self.outcomes = dict(sorted(self.outcomes.items(), key=lambda item: self._rank(item[1])))

    @staticmethod
    def record_in(out: Path) -> RunRecord:
        """What the last run into `out` was given."""
        if not (out / JOURNAL_NAME).is_file():
            raise CalipersError(f"{out} is not a folder of results; give the --out of `calipers measure`")
        with open_journal(out) as journal:
            if (record := RunRecord.read(journal, out)) is None:
                raise CalipersError(f"the run into {out} did not finish; {MEASURE_AGAIN}")
        return record

    @cached_property
    def model(self) -> Model:
        return Model(self.task, self.plan.bundle)

    def name(self, stem: str) -> str:
        """An input's path, without the folders that all share."""
        return self._jobs[stem].file.removeprefix(self._shared)

    def exam_doubt(self, outcome: Outcome) -> str:
        """Why the exam of a file that passed its own checks is for review; empty if it is not."""
        reason = self._exam_doubts.get(outcome.row["exam"]) if outcome.status == "ok" else None
        return f"its exam is for review: {reason}" if reason else ""

    def in_its_exam(self, stem: str, result: Result) -> Result:
        """A decided result with the figures that its exam's facts add to its row, such as a centile."""
        completed = self.task.completed(result, self._exam_facts(self._jobs[stem]))
        return replace(completed, status=result.status, reason=result.reason)

    def read(self, stem: str) -> tuple[Image, str]:
        """An input as the run calibrated it, and its fingerprint."""
        job = self._jobs[stem]
        image = read_input(self.plan, job)
        return image, input_fingerprint(Path(job.file), image)

    def kept(self, stem: str, image: Image, content: str) -> Kept | None:
        """The person's work on a case, if there is any and it was done on this `content`."""
        with self._journal() as journal:
            job = folder.with_corrections(self.plan, self._jobs[stem], journal, self._masks(stem))
        if not job.corrections and (label := self._label(stem)):
            record, mask = label.record, read_mask(label.path, image, self.task.labels)
            by, drawn_by = record.annotator or "an annotator", {"model": record.model, "weights": record.weights}
            return Kept(mask, record.options, drawn_by, f"submitted by {by}")
        if not job.corrections or job.drawn_on != content:
            return None
        mask = agreed_mask({name: read_mask(self.out / name, image, self.task.labels) for name in job.corrections})
        if (decision := job.decision) and decision.mask == labels_fingerprint(mask):
            drawn_by = {"model": decision.model, "weights": decision.weights}
            return Kept(mask, decision.options, drawn_by, f"{decision.verdict} by {decision.by}")
        return Kept(mask, decision.options if decision else {}, {}, "corrected in another program")

    def decide(self, stem: str, content: str, mask: np.ndarray, **decided: Any) -> None:
        """Keep a decision on the input that had that `content`, and bring every output up to date.

        `decided` are the fields of `Decision` that come from the person: `verdict`, `by` and the optional ones.
        """
        image, present = self.read(stem)
        if present != content:
            raise CalipersError(f"{self.name(stem)} has changed since it was opened, so nothing was saved")
        now = datetime.now(timezone.utc).isoformat()
        decision = Decision(at=now, input=content, mask=labels_fingerprint(mask), **decided)
        with self._changing(stem) as (journal, replaced):
            journal.add_decision(stem, decision)
            written = write_mask(mask, image, saving.output_folder(self.out, "mask") / stem)
            for path in replaced:
                if not path.samefile(written):
                    remove(path)

    def withdraw(self, stem: str) -> None:
        """Give a case back to the model."""
        with self._changing(stem) as (_, replaced):
            for path in replaced:
                remove(path)

    @contextmanager
    def _changing(self, stem: str) -> Iterator[tuple[Journal, list[Path]]]:
        """Copy a person's masks of the case aside, yield their paths, and then measure it and write the tables."""
        with self._journal() as journal:
            job = folder.with_corrections(self.plan, self._jobs[stem], journal, self._masks(stem))
            replaced = [self.out / name for name in job.corrections]
            for path in replaced:
                self._copy_aside(path, stem)
            journal.add_facts(changing=[*journal.fact("changing", []), stem])
            yield journal, replaced
            self._catch_up(journal)

    def _catch_up(self, journal: Journal) -> None:
        """Measure the cases that were decided, with any that a crash or a locked table held up, and write them out."""
        if changing := self._jobs.keys() & journal.fact("changing", []):
            for stem in changing:
                self._measure(stem, journal)
            self._write_tables(journal)
            journal.add_facts(changing=[])

    def _copy_aside(self, path: Path, stem: str) -> None:
        saved = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
        with replacing(self.out / EARLIER_MASKS / f"{stem}-{saved:%Y%m%dT%H%M%S-%f}{image_suffix(path)}") as partial:
            shutil.copyfile(path, partial)

    def _measure(self, stem: str, journal: Journal) -> None:
        earlier = self._jobs[stem]
        known = self._grouping.known_of_files(self.task)(earlier.file)
        job = run.job_of(
            self.plan, Path(earlier.file), stem, earlier.spacing_mm, earlier.fault, self._label(stem), known
        )
        job = folder.with_corrections(self.plan, job, journal, self._masks(stem))
        folder.clear(self.plan, [job], journal)
        folder.record(self.plan, [(job, measure_job(self.plan, self.model, job))], journal)

    def _write_tables(self, journal: Journal) -> None:
        exams, summary = self._exams(journal), Summary(self.out, passed_over=self.record.passed_over)
        jobs = list(self._jobs.values())
        with replacing(self.out / saving.TABLE_NAME) as partial:
            run.write_table(self.plan, exams.noting(map(journal.__getitem__, jobs)), summary, partial)
        remove_exam_tables(self.out, journal, self.record.exams)
        run.write_the_rest(self.plan, jobs, exams, self._grouping.given, summary)
        self._take_in(exams)

    def _take_in(self, exams: Exams) -> None:
        doubted = (exam for exam in exams.results() if exam.status == "review")
        self._exam_doubts = {
            exam.exam: exam.reason.replace(self._shared, "") if len(self._shared) > 1 else exam.reason
            for exam in doubted
        }
        self.outcomes.update((job.stem, outcome) for job, outcome in exams.files())
        self._exam_facts = exams.unapplied

    def _rank(self, outcome: Outcome) -> tuple[bool, int]:
        return outcome.row["outline_source"] == CORRECTED or bool(outcome.corrections), _ORDER.index(
            "exam" if self.exam_doubt(outcome) else outcome.status
        )

    def _exams(self, journal: Journal) -> Exams:
        self._jobs = {stem: job._replace(key=journal.key(stem)) for stem, job in self._jobs.items()}
        return Exams(self.task, self._grouping, list(self._jobs.values()), journal)

    def _label(self, stem: str) -> StoredLabel | None:
        path = self.plan.working_folder / self._jobs[stem].file
        return submitted_labels(self.task, [path]).get(path)

    def _masks(self, stem: str) -> list[str]:
        return masks_by_stem(self.out, set(map(folded, self._jobs)))[folded(stem)]

    @contextmanager
    def _journal(self) -> Iterator[Journal]:
        with disk_faults_explained(self.out), open_journal(self.out, self.task.name) as journal:
            if RunRecord.id_in(journal) != self.record.id:
                raise CalipersError(f"{self.out} has been measured again; start `calipers review` again to go on")
            yield journal
