"""The tasks: our own, which are the subpackages here, and those that other packages offer."""

import importlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from calipers.errors import CalipersError

if TYPE_CHECKING:
    from calipers.core.task import Task

_ENTRY_POINT_GROUP = "calipers.tasks"


def task_names() -> list[str]:
    """The name of every installed task. None of them is imported."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=_ENTRY_POINT_GROUP).names)


def is_own_task(name: str) -> bool:
    """Our own are known without a search of the installed packages, which would add a fifth to a cold start."""
    package = name.replace("-", "_")
    return package.isidentifier() and Path(__path__[0], package, "__init__.py").is_file()


@cache
def get_task(name: str) -> "Task":
    """Find an installed task. Only that task's code is imported.

    Args:
        name: As on the command line.

    Example:
        >>> get_task("left-ventricle").labels
    """
    if is_own_task(name):
        return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").TASK
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=_ENTRY_POINT_GROUP, name=name):
        return entry_point.load()
    raise CalipersError(f"there is no task {name!r}; choose from {', '.join(task_names())}")
