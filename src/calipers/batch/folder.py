"""An output folder that may hold an earlier run: which of its files are ours, and which still hold."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from calipers.batch.jobs import Job, Outcome, Plan
from calipers.batch.journal import Journal
from calipers.errors import CalipersError
from calipers.images import read_image
from calipers.outputs import saving

_PARTIAL_FILES = f".{'[0-9a-f]' * 8}.*"  # see files.replacing


def check_ownership(plan: Plan, recorded_kinds: Collection[str]) -> None:
    """Refuse a folder in which a run would replace files that Calipers did not write."""
    table = plan.out / saving.TABLE_NAME
    if table.exists():
        with table.open("rb") as file:
            if not b"file,status,reason,".startswith(file.read(19)):
                raise CalipersError(f"{table} was not written by Calipers, and would be lost; choose another folder")
    for kind in sorted((saving.reserved_kinds(plan.task) | plan.save) - set(recorded_kinds)):
        folder = saving.output_folder(plan.out, kind)
        if folder.is_dir() and any(folder.iterdir()):
            raise CalipersError(f"{folder} holds files that Calipers has no record of writing; choose another folder")
        if kind == saving.REPORT and (page := plan.out / saving.REPORT_NAME).exists():
            raise CalipersError(f"{page} was not written by Calipers, and would be lost; choose another folder")


def split_work(plan: Plan, jobs: Sequence[Job], journal: Journal) -> tuple[list[Job], list[Job]]:
    """The jobs to run, and those among them whose earlier files, if any, are of another result."""
    pending, stale = [], []
    for job in jobs:
        outcome = journal.get(job)
        if outcome is None:
            stale.append(job)
            pending.append(job)
        elif not _is_complete(plan, outcome):
            pending.append(job._replace(killed_worker=outcome.killed_worker))
    return pending, stale


def clear(plan: Plan, pending: Sequence[Job], stale: Sequence[Job], journal: Journal) -> None:
    """Remove whatever could pass for this run's output.

    Of the kinds that it does not save, only files go that are recorded as another result's, and are unchanged since.
    """
    journal.add_kinds(saving.reserved_kinds(plan.task) | plan.save)
    for job in pending if "mask" in plan.save else ():
        _set_aside_edited_mask(plan.out, journal.get(job, any_key=True))
    for earlier in filter(None, (journal.get(job, any_key=True) for job in stale)):
        for name, size in (item for files in earlier.files.values() for item in files.items()):
            if _size(plan.out / name) == size and (plan.out / name).resolve().is_relative_to(plan.out.resolve()):
                (plan.out / name).unlink()
    journal.forget(stale)
    if saving.REPORT in journal.kinds():
        (plan.out / saving.REPORT_NAME).unlink(missing_ok=True)
    stems = {job.stem for job in pending}
    for kind in (*plan.save, saving.TABLES):
        folder, endings = saving.output_folder(plan.out, kind), saving.file_endings(plan.task, kind)
        for path in folder.iterdir() if folder.is_dir() else ():
            for stem in stems.intersection(path.name.removesuffix(end) for end in endings if path.name.endswith(end)):
                saving.remove_outputs(plan.task, plan.out, kind, stem)


def sweep(plan: Plan, journal: Journal) -> None:
    """Remove the hidden files that a killed run or worker was writing."""
    for folder in (plan.out, *(saving.output_folder(plan.out, kind) for kind in journal.kinds())):
        for path in folder.glob(_PARTIAL_FILES):
            path.unlink(missing_ok=True)


def _set_aside_edited_mask(out: Path, earlier: Outcome | None) -> None:
    """Move a mask that is no longer as it was written, and is not merely damaged, into a folder of its own."""
    for name, size in earlier.files.get("mask", {}).items() if earlier else ():
        path = saving.output_folder(out, "mask") / Path(name).name
        if _size(path) not in (size, None):
            with suppress(CalipersError):
                read_image(path)
                edited_at = time.strftime("%Y-%m-%d_%H%M%S", time.localtime(path.stat().st_mtime))
                os.renames(path, path.parent / f"edited_{edited_at}" / path.name)


def _is_complete(plan: Plan, outcome: Outcome) -> bool:
    if outcome.status == "error" or outcome.failures or not plan.save.issubset(outcome.asked):
        return False
    files = (item for kind in (*plan.save, saving.TABLES) for item in outcome.files.get(kind, {}).items())
    return all(_size(plan.out / name) == size for name, size in files)


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None
