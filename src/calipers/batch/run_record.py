"""What a finished run was given, so that its tables can be written again without it."""

from __future__ import annotations

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from calipers.batch.jobs import Job, digest
from calipers.batch.journal import Journal
from calipers.bundles.bundle import Bundle
from calipers.core.task import Options, Task
from calipers.images.calibration import SingleSize


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """The journal has one only while the folder's tables are those of that run.

    Attributes:
        model: A shipped bundle's name, or another's folder.
        weights: The path of another's weights.
        jobs: In the tables' order, without their keys.
        id: Once it is stored, the same for runs that were given the same.
    """

    task: str
    model: str
    weights: Path | None
    weights_sha256: str
    device: str | None
    options: Options
    save: frozenset[str]
    exams: Path | None
    exam_per_folder: bool
    has_spacing_table: bool
    passed_over: Counter[str]
    out: Path
    working_folder: Path
    jobs: list[Job]
    id: str = ""

    def bundle(self, task: Task) -> Bundle:
        bundle = task.bundle(self.model)
        return replace(bundle, weights_path=self.weights) if self.weights else bundle

    def write(self, journal: Journal) -> None:
        paths = {name: str(value) for name, value in vars(self).items() if isinstance(value, Path)}
        jobs = [
            (job.file, job.stem, job.spacing_mm, isinstance(job.spacing_mm, SingleSize), job.fault) for job in self.jobs
        ]
        values = vars(self) | paths | {"save": sorted(self.save), "jobs": jobs}
        journal.add_facts(run_id=digest(values), run=values)

    @staticmethod
    def forget(journal: Journal) -> None:
        journal.add_facts(run_id="", run=None)

    @staticmethod
    def id_in(journal: Journal) -> str:
        return journal.fact("run_id", "")

    @classmethod
    def read(cls, journal: Journal, out: Path) -> RunRecord | None:
        """If the results were moved or copied together with their inputs, the working folder has gone with them."""
        if (values := journal.fact("run", None)) is None:
            return None
        paths = {name: values[name] and Path(values[name]) for name in ("weights", "exams", "out", "working_folder")}
        jobs = [
            Job(file, stem, "", 0, SingleSize(*spacing_mm) if is_single else spacing_mm, fault)
            for file, stem, spacing_mm, is_single, fault in values["jobs"]
        ]
        rest = {"save": frozenset(values["save"]), "passed_over": Counter(values["passed_over"]), "jobs": jobs}
        record = cls(**values | paths | rest | {"id": cls.id_in(journal)})
        with suppress(ValueError):  # they were on different drives
            moved = (out / os.path.relpath(record.working_folder, record.out)).resolve()
            if moved.is_dir() and any((moved / job.file).exists() for job in jobs):
                return replace(record, working_folder=moved)
        return record
