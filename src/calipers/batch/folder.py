"""An output folder that may hold an earlier run: which of its files are ours, and which still hold."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

from calipers.batch.corrections import History
from calipers.batch.decisions import Decision
from calipers.batch.dispatch import Done
from calipers.batch.fingerprints import file_fingerprint, mask_file_fingerprint
from calipers.batch.jobs import Job, Outcome, Plan, digest
from calipers.batch.journal import STARTING_AFRESH, Journal
from calipers.errors import CalipersError
from calipers.files import patiently, remove
from calipers.images.names import folded
from calipers.outputs import saving

_CLAIMED = ("mask", saving.TABLES)  # a run may write these whatever it is asked to save
_MAX_HEADER_BYTES = 10_000
_PARTIAL_FILES = f".{'[0-9a-f]' * 8}.*"  # see files.replacing and Plan.staged


def check_ownership(plan: Plan, recorded_kinds: Collection[str]) -> None:
    """Refuse a folder in which a run would replace files that Calipers did not write, or wrote for another task."""
    table = plan.out / saving.TABLE_NAME
    if table.exists():
        with table.open("rb") as file:
            header = file.readline(_MAX_HEADER_BYTES).decode(errors="replace").rstrip()
        if not "file,status,reason,".startswith(header[:19]):
            raise CalipersError(f"{table} was not written by Calipers, and would be lost; choose another folder")
        if not recorded_kinds and saving.measurement_columns(header.split(",")[:-1]).difference(plan.task.columns):
            raise CalipersError(f"{table} holds results of another task than {plan.task.name}; choose another folder")
    for kind in sorted(plan.save.union(_CLAIMED).difference(recorded_kinds)):
        folder = saving.output_folder(plan.out, kind)
        if folder.is_dir() and any(folder.iterdir()):
            raise CalipersError(f"{folder} holds files that Calipers has no record of writing; {STARTING_AFRESH}")
        if kind == saving.REPORT and (page := plan.out / saving.REPORT_NAME).exists():
            raise CalipersError(f"{page} was not written by Calipers, and would be lost; choose another folder")


def pending_jobs(plan: Plan, jobs: Sequence[Job], journal: Journal, masks: Mapping[str, Sequence[str]]) -> list[Job]:
    """The jobs that no earlier run finished, or whose results or files no longer hold, each with its corrections."""
    pending, has_decisions = [], journal.has_decisions()
    for job in jobs:
        key, earlier = journal.last(job.stem)
        decision = journal.decision(job.stem) if has_decisions else None
        present = _fingerprints(plan, masks.get(folded(job.stem), ()), decision)
        job = _continuing(job, earlier, decision, present)
        if earlier is None:
            pending.append(job)
        elif not _same_result(job, key, earlier) or not _is_complete(plan, earlier, present):
            pending.append(job._replace(killed_worker=earlier.killed_worker and key == job.key))
    return pending


def with_corrections(plan: Plan, job: Job, journal: Journal, masks: Sequence[str]) -> Job:
    """A job with its history and its decision, and those of the `masks` under its name that are a person's."""
    decision = journal.decision(job.stem)
    return _continuing(job, journal.last(job.stem)[1], decision, _fingerprints(plan, masks, decision))


def _fingerprints(plan: Plan, masks: Sequence[str], decision: Decision | None) -> dict[str, str]:
    """A decision is part of its mask's fingerprint, since an accepted mask has the very bytes that we wrote."""
    return {name: mask_file_fingerprint(f"{plan.out}/{name}") + (decision.at if decision else "") for name in masks}


def _continuing(job: Job, earlier: Outcome | None, decision: Decision | None, present: Mapping[str, str]) -> Job:
    ours = earlier.files.get("mask", {}) if earlier else {}
    corrections = {name: content for name, content in present.items() if content != ours.get(name)}
    return job._replace(corrections=corrections, decision=decision, history=earlier.history if earlier else History())


def clear(plan: Plan, pending: Sequence[Job], journal: Journal) -> None:
    """Remove whatever could pass for this run's output.

    A mask, or a file of a kind that the run does not save, goes only if it is recorded and is unchanged since.
    """
    if not (recorded := journal.kinds()):  # no run has written here
        pending = []
    journal.add_facts(task=plan.task.name)
    journal.add_kinds(plan.save.union(_CLAIMED))
    if saving.REPORT in recorded:
        remove(plan.out / saving.REPORT_NAME)
    stale = {job.stem for job in pending if not _same_result(job, *journal.last(job.stem))}
    journal.outdate(job for job in pending if job.stem in stale)
    for job in pending:
        if earlier := journal.last(job.stem)[1]:
            _remove_unchanged(plan, earlier, earlier.files if job.stem in stale else plan.save, job.corrections)
        saving.remove_outputs(plan.task, plan.out, (*plan.save, saving.TABLES), job.stem)


def record(plan: Plan, done: Done, journal: Journal) -> None:
    """Put finished jobs in the journal, and only then give their masks their names."""
    outcomes, masks = [], []
    for job, outcome in done:
        key, earlier = journal.last(job.stem)
        kept = earlier.files if earlier and key == job.key else {}
        if outcome.status == "error":  # it may have died writing
            saving.remove_outputs(plan.task, plan.out, (*plan.save, saving.TABLES), job.stem)
        elif job.decision and not outcome.corrections:  # its mask was deleted
            journal.remove_decision(job.stem)
        for name in outcome.files.get("mask", ()):
            if not os.path.lexists(f"{plan.out}/{name}"):
                masks.append(name)
            elif file_fingerprint(plan.out / name) not in kept.get("mask", {}).values():
                failure = f"{name} was saved by someone else during the run, and is kept; measure again"
                outcome = replace(outcome, failures=[*outcome.failures, failure])
        if others := {kind: files for kind, files in kept.items() if kind not in (*plan.save, saving.TABLES)}:
            outcome = replace(outcome, files=others | outcome.files)
        outcomes.append((job, outcome))
    journal.add(outcomes)
    for name in masks:
        patiently(os.rename, f"{plan.out}/{plan.staged(name)}", f"{plan.out}/{name}")


@contextmanager
def swept(plan: Plan, journal: Journal) -> Iterator[None]:
    """However the block ends, then remove the hidden files that a stopped run or worker was writing."""
    kinds = plan.save.union(_CLAIMED, journal.kinds())
    try:
        yield
    finally:
        searches = (saving.output_folder(plan.out, kind).rglob(_PARTIAL_FILES) for kind in kinds)
        for path in chain(plan.out.glob(_PARTIAL_FILES), *searches):
            remove(path)


def _same_result(job: Job, key: str, earlier: Outcome | None) -> bool:
    if earlier and earlier.known and earlier.known != digest(job.known):
        return False
    return earlier is not None and key == job.key and job.corrections == earlier.corrections


def _remove_unchanged(plan: Plan, earlier: Outcome, kinds: Collection[str], kept: Collection[str]) -> None:
    for kind in kinds:
        for name, recorded in earlier.files.get(kind, {}).items():
            path = plan.out / name
            is_unchanged = name not in kept and recorded == (file_fingerprint(path) if kind == "mask" else _size(path))
            if is_unchanged and path.is_relative_to(plan.out) and os.pardir not in Path(name).parts:
                remove(path)


def _is_complete(plan: Plan, outcome: Outcome, masks: Mapping[str, str]) -> bool:
    if outcome.status == "error" or outcome.failures or not plan.save.issubset(outcome.asked):
        return False
    return all(
        recorded == (masks.get(name) if kind == "mask" else _size(plan.out / name))
        for kind in (*plan.save, saving.TABLES)
        for name, recorded in outcome.files.get(kind, {}).items()
    )


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None
