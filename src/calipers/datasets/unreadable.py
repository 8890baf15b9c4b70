"""Naming all the labelled cases that cannot be used, so that one round of mending is enough."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from calipers.core.dataset import Case
from calipers.core.task import Task
from calipers.datasets.cases import labelled_cases, read_case
from calipers.errors import CalipersError
from calipers.machine import core_count
from calipers.parallel import map_in_order

_MAX_NAMED = 50


@contextmanager
def naming_all_unreadable(task: Task, data: Path) -> Iterator[None]:
    """If the block stops at a case in `data`, read the others too. A run without a fault pays nothing."""
    try:
        yield
    except CalipersError as error:
        faults: list[str] = []
        with suppress(CalipersError):
            cases = labelled_cases(task, data)
            if any(str(error).startswith(f"{case['image']}: ") for case in cases):
                faults = [*filter(None, map_in_order(partial(_fault, task), cases, min(core_count(), 4)))]
        if len(faults) < 2 or str(error) not in faults:
            raise
        more = [f"… and {len(faults) - _MAX_NAMED} more"] if len(faults) > _MAX_NAMED else []
        lines = [f"{len(faults)} cases cannot be used:", *faults[:_MAX_NAMED], *more]
        raise CalipersError("\n  ".join(lines)) from error


def _fault(task: Task, case: Case) -> str:
    try:
        read_case(task, case)
    except CalipersError as error:
        return str(error)
    return ""
