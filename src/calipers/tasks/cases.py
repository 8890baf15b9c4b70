"""The case reader for a bundle's config, which knows its task by name."""

from pathlib import Path

from calipers.core.dataset import Case
from calipers.datasets.cases import labelled_cases
from calipers.tasks import get_task


def cases_for(task: str, source: str | Path) -> list[Case]:
    """`labelled_cases` of the task with a name such as "fetal-head"."""
    return labelled_cases(get_task(task), source)
