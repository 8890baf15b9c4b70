"""Tasks. Each is a subpackage here that declares `TASK`."""

from __future__ import annotations

import importlib
import os
from functools import cache
from typing import TYPE_CHECKING

from calipers.errors import CalipersError

if TYPE_CHECKING:
    from calipers.tasks.task import Task


def task_names() -> list[str]:
    with os.scandir(__path__[0]) as entries:
        return sorted(entry.name.replace("_", "-") for entry in entries if entry.is_dir() and entry.name[0].isalpha())


@cache
def get_task(name: str) -> Task:
    """The task with a name such as "fetal-head". Only that task's code is imported."""
    if name.replace("_", "-") not in task_names():
        raise CalipersError(f"there is no task {name!r}; choose from {', '.join(task_names())}")
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").TASK
