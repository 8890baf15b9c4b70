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

_CLAIMED = ("mask", saving.TABLES)  # a run may write these whatever it is asked to save
_PARTIAL_FILES = f".{'[0-9a-f]' * 8}.*"  # see files.replacing


def check_ownership(plan: Plan, recorded_kinds: Collection[str]) -> None:
    """Refuse a folder in which a run would replace files that Calipers did not write."""
    table = plan.out / saving.TABLE_NAME
    if table.exists():
        with table.open("rb") as file:
            if not b"file,status,reason,".startswith(file.read(19)):
                raise CalipersError(f"{table} was not written by Calipers, and would be lost; choose another folder")
    for kind in sorted(plan.save.union(_CLAIMED).difference(recorded_kinds)):
        folder = saving.output_folder(plan.out, kind)
        if folder.is_dir() and any(folder.iterdir()):
            raise CalipersError(f"{folder} holds files that Calipers has no record of writing; choose another folder")
        if kind == saving.REPORT and (page := plan.out / saving.REPORT_NAME).exists():
            raise CalipersError(f"{page} was not written by Calipers, and would be lost; choose another folder")


def pending_jobs(plan: Plan, jobs: Sequence[Job], journal: Journal) -> list[Job]:
    """The jobs that no earlier run finished, or whose results or files no longer hold."""
    pending = []
    for job in jobs:
        if (outcome := journal.get(job)) is None:
            pending.append(job)
        elif not _is_complete(plan, outcome):
            pending.append(job._replace(killed_worker=outcome.killed_worker))
    return pending


def clear(plan: Plan, pending: Sequence[Job], journal: Journal) -> None:
    """Remove whatever could pass for this run's output.

    Of the kinds that it does not save, only files go that are recorded as another result's, and are unchanged since.
    """
    if not (recorded := journal.kinds()):  # no run has written here
        pending = []
    journal.add_kinds(plan.save.union(_CLAIMED))
    if saving.REPORT in recorded:
        (plan.out / saving.REPORT_NAME).unlink(missing_ok=True)
    stale = []
    for job in pending:
        if earlier := journal.get(job, any_key=True):
            _set_aside_edited_mask(plan, earlier)
        if earlier and not journal.get(job):
            stale.append(job)
            for path, size in _files(plan, earlier, earlier.files):
                if _size(path) == size and path.resolve().is_relative_to(plan.out.resolve()):
                    path.unlink()
        saving.remove_outputs(plan.task, plan.out, (*plan.save, saving.TABLES), job.stem)
    journal.forget(stale)


def sweep(plan: Plan, journal: Journal) -> None:
    """Remove the hidden files that a killed run or worker was writing."""
    for folder in (plan.out, *(saving.output_folder(plan.out, kind) for kind in journal.kinds())):
        for path in folder.glob(_PARTIAL_FILES):
            path.unlink(missing_ok=True)


def _set_aside_edited_mask(plan: Plan, earlier: Outcome) -> None:
    """Move a mask that has been edited, and is not merely damaged, to a folder of its own before it is replaced."""
    for path, size in _files(plan, earlier, plan.save & {"mask"}):
        if _size(path) not in (size, None) and path.parent == saving.output_folder(plan.out, "mask"):
            with suppress(CalipersError):
                read_image(path)
                edited_at = time.strftime("%Y-%m-%d_%H%M%S", time.localtime(path.stat().st_mtime))
                os.renames(path, path.parent / f"edited_{edited_at}" / path.name)


def _is_complete(plan: Plan, outcome: Outcome) -> bool:
    if outcome.status == "error" or outcome.failures or not plan.save.issubset(outcome.asked):
        return False
    return all(_size(path) == size for path, size in _files(plan, outcome, (*plan.save, saving.TABLES)))


def _files(plan: Plan, outcome: Outcome, kinds: Collection[str]) -> list[tuple[Path, int]]:
    return [(plan.out / name, size) for kind in kinds for name, size in outcome.files.get(kind, {}).items()]


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None
