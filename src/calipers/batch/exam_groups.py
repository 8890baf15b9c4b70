"""Which inputs make an exam where no table says, and what it is called."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from calipers.images.folders import natural_key


class Member(NamedTuple):
    """An input as results.csv names it, with the view and phase that a table gives it.

    Attributes:
        fault: Why a table's `file` is not one of the inputs.
    """

    file: str
    view: str = ""
    phase: str = ""
    fault: str = ""


@dataclass(frozen=True, slots=True)
class Group:
    """An exam's inputs.

    Attributes:
        stated: What a table says of it: any of `age_days`, `lmp`, `edd`, `date`, `patient`, `height_cm`
            and `weight_kg`.
    """

    name: str
    members: Sequence[Member]
    stated: Mapping[str, Any] = field(default_factory=dict)


def groups_by_folder(files: Iterable[str], has_series: bool) -> list[Group]:
    """One for each folder that holds an input, named by its path. A series' folder holds the series."""
    folders: dict[str, list[str]] = defaultdict(list)
    for file in files:
        folders[os.path.abspath(_folder_of(file, has_series))].append(file)  # noqa: PTH100  # links stay as named
    return [Group(_named(_folder_of(held[0], has_series)), [*map(Member, held)]) for held in folders.values()]


def groups_by_study(studies: Iterable[Sequence[str]], has_series: bool) -> list[Group]:
    """One for each study's files, named by the folder that holds them all.

    Studies that share that folder are each named by their first file, so that no name depends on the order of the
    inputs, or comes to mean another study when one is added.
    """
    placed = [(_named(_common_folder(files, has_series)), files) for files in studies]
    sharing = Counter(folder for folder, _ in placed)
    return [
        Group(folder if sharing[folder] == 1 else min(files, key=_natural), [*map(Member, files)])
        for folder, files in placed
    ]


def _common_folder(files: Sequence[str], has_series: bool) -> str:
    folders = {_folder_of(file, has_series) for file in files}
    if len({Path(folder).is_absolute() or folder.startswith(os.pardir) for folder in folders}) > 1:
        folders = set(map(os.path.abspath, folders))
    try:
        return os.path.commonpath(folders)
    except ValueError:  # they are on different drives
        return min(folders)


def _folder_of(file: str, has_series: bool) -> str:
    return file if has_series and Path(file).is_dir() else os.path.dirname(file)  # noqa: PTH120  # faster


def _named(folder: str) -> str:
    return folder or os.curdir


def _natural(file: str) -> tuple[list[str | int], str]:
    return natural_key(file), file
