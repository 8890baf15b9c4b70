"""What a task declares about labelled data, beyond manifests and folders of images and masks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from calipers.tables.reading import Row

# `image`, `label`, `patient`, `split` ("train", "val", "test" or ""), `spacing_mm`, and the task's own columns.
Case = Mapping[str, Any]


class Column(NamedTuple):
    """An optional column of a manifest: its other accepted headings, and how to read it from a row."""

    headings: Sequence[str]
    read: Callable[[Row], Any]


@dataclass(frozen=True, kw_only=True)
class DataLayout:
    """A task's own ways to keep labelled data.

    Attributes:
        columns: Its further columns of a manifest, which become keys of its cases.
        label: How to read a manifest's labels, if they are not the files of masks.
        find: The cases of a public data set whose labels are not masks; none if the folder is laid out otherwise.
        from_table: The cases of a table that is not a manifest, such as one of landmarks; none if it is a manifest.
        hint: What `find` looks for, to tell a user whose folder has no labels.
        annotate: Given the cases that were paired in a folder, adds what a public data set's file names say.
        read: Reads a case as training needs it, or raises `CalipersError`. The default gives its image and mask.
    """

    columns: Mapping[str, Column] = field(default_factory=dict)
    label: Column | None = None
    find: Callable[[Path], list[Case]] = lambda folder: []
    from_table: Callable[[Path], list[Case]] = lambda table: []
    hint: str = ""
    annotate: Callable[[list[Case], Path], list[Case]] = lambda cases, folder: cases
    read: Callable[[Case], object] | None = None
