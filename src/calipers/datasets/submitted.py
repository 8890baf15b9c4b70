"""The labels that the annotation server keeps, and the images that they belong to. Nothing here writes.

Beside TAG/ID.nii.gz lies TAG/ID.json, with a `Record` for each version of that label, by the checksum of its bytes.
So a record can be written before its label, and a label that is copied back from the history has its own again.
"""

from __future__ import annotations

import csv
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calipers.core.result import Result
from calipers.core.task import Options, Task
from calipers.files import patiently
from calipers.images import Image, image_stem
from calipers.images.content import Content, Contents, files_checksum, stamp
from calipers.images.folders import LABELS_MARKER
from calipers.systems import allowed_name

FINAL = "final"
SET_ASIDE = "set-aside"
CONTENTS_NAME = ".contents.json"
TABLE_NAME = "measurements.csv"
CREDIT = ("annotator", "model", "weights")
# We write the first. The others are for labels that were put there by hand or by another app.
SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".png")
_MAY_BE_ANOTHERS = "the image's file changed after this label was made; check that the label fits, and submit it again"


class Record(NamedTuple):
    """What is known of one version of a label.

    Attributes:
        image: What it was drawn on. None if it was put there by hand, or by 0.2.0, and the server has not seen it yet.
        model: With `weights`, what drew the outline that the annotator started from.
        options: The task's options that the annotator chose, such as a clip's beats.
        doubt: Why it may have been drawn on another image.
    """

    image: Content | None = None
    annotator: str = ""
    model: str = ""
    weights: str = ""
    options: Options = {}  # noqa: RUF012  # it is never changed
    doubt: str = ""

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"image": self.image and self.image._asdict()}


class StoredLabel(NamedTuple):
    """A label's file. `name` is its path inside its tag's folder, without the suffix."""

    name: str
    path: Path
    checksum: str
    record: Record

    def measure(self, measure_mask: Callable[..., Result], image: Image, mask: np.ndarray, options: Options) -> Result:
        """The result of its `mask`. Its own options go before the given ones."""
        return measure_mask(image, mask, **{**options, **self.record.options}).doubted(self.record.doubt)


def file_name_for(case_id: str) -> str:
    """An id as a relative path that any file system accepts. Different ids give different paths."""
    escaped = re.sub(r'[%<>:"|?*\\\x00-\x1f]', lambda match: f"%{ord(match[0]):02X}", case_id)
    return "/".join(map(allowed_name, escaped.split("/")))


def labels_folder(home: Path, task_name: str) -> Path:
    """MONAI Label's own layout, unless another task already keeps its labels there."""
    usual, own = home / "labels", home / f"labels-{task_name}"
    return own if own.exists() or _read(usual / LABELS_MARKER).get("task", task_name) != task_name else usual


def label_named(folder: Path, name: str) -> StoredLabel | None:
    """The label of that name in a tag's folder."""
    for suffix in SUFFIXES:
        if version := stamp(path := folder / f"{name}{suffix}"):
            with suppress(OSError):  # it is a folder, or has just gone
                return _read_label(folder, name, path, (version, stamp(folder / f"{name}.json")))
    return None


def labels_in(folder: Path) -> list[StoredLabel]:
    """Those of a tag's folder, in the order of their names."""
    files = (path.relative_to(folder).as_posix() for path in folder.rglob("[!.]*") if path.name.endswith(SUFFIXES))
    names = {file.removesuffix(next(filter(file.endswith, SUFFIXES))) for file in files}
    return [label for name in sorted(names) if (label := label_named(folder, name))]


def versions_of(folder: Path, name: str) -> dict[str, Any]:
    """A label's records by checksum, as they are written."""
    return _read(folder / f"{name}.json").get("versions", {})


def placed(store: Path, tag: str, images: Mapping[str, Path], contents: Contents) -> dict[str, StoredLabel]:
    """The label of each image that has one. `images` are by the names that their labels should have.

    A label stays with the image of its name, unless that is another image now. Then, as when its name has gone or it
    was set aside, it goes to an image without a label that has the content on its record.
    """
    found, homeless = {}, []
    for label in labels_in(store / tag):
        image, drawn_on = images.get(label.name), label.record.image
        if image and not drawn_on:
            found[label.name] = label._replace(record=_first_record(store, tag, label, image, contents))
        elif image and drawn_on and contents.holds(image, drawn_on) is not False:
            found[label.name] = label
        else:
            homeless.append(label)
    homeless += labels_in(store / SET_ASIDE / tag)
    by_clue = defaultdict(list)
    for name in sorted(images.keys() - found.keys()) if homeless else ():
        for clue in contents.clues(images[name]):
            by_clue[clue].append(name)
    for label in homeless:
        if drawn_on := label.record.image:
            former = label.name.rpartition("~")[0]  # of one that was set aside
            names = [*([former] if former in images else []), *(name for clue in drawn_on for name in by_clue[clue])]
            if home := next(
                (name for name in names if name not in found and contents.holds(images[name], drawn_on)), ""
            ):
                found[home] = label
    return found


def submitted_labels(task: Task, inputs: Iterable[Path]) -> dict[Path, StoredLabel]:
    """The final labels of those inputs that lie in a folder of studies, even if they were renamed since it was served.

    Example:
        >>> submitted_labels(task, find_inputs("my_images"))[Path("my_images/a.png")].record.annotator
    """
    stores: dict[str, Path | None] = {}

    def store_above(folder: str) -> Path | None:
        if folder not in stores:
            store, parent = labels_folder(Path(folder), task.name), os.path.dirname(folder)  # noqa: PTH120  # faster
            is_store = os.path.lexists(store / LABELS_MARKER)
            stores[folder] = store if is_store else store_above(parent) if parent != folder else None
        return stores[folder]

    members: dict[Path, dict[str, Path]] = defaultdict(dict)
    for path in inputs:
        whole = os.path.abspath(path)  # noqa: PTH100  # links stay as named
        if store := store_above(whole if task.reads_series else os.path.dirname(whole)):  # noqa: PTH120
            members[store][Path(whole).relative_to(store.parent).as_posix()] = path
    return {path: label for store, each in members.items() for path, label in _labels_of(store.resolve(), each).items()}


def _labels_of(store: Path, inputs: Mapping[str, Path]) -> dict[Path, StoredLabel]:
    """`inputs` are by their paths inside the studies folder."""
    names = {file: file_name_for(case_id) for case_id, file in _read(store / LABELS_MARKER).get("cases", {}).items()}
    taken = set(names.values())
    for file in inputs.keys() - names.keys():
        stem = file_name_for((Path(file).parent / image_stem(Path(file))).as_posix())
        names[file] = f"/{file}" if stem in taken else stem  # no label's name starts with a slash
        taken.add(stem)
    images = {name: store.parent / file for file, name in names.items() if file in inputs or stamp(store.parent / file)}
    found = placed(store, FINAL, images, Contents(_read(store / CONTENTS_NAME)))
    return {path: found[names[file]] for file, path in inputs.items() if names[file] in found}


@lru_cache(maxsize=2**16)
def _read_label(folder: Path, name: str, path: Path, stamps: Sequence[str]) -> StoredLabel:
    checksum, written = files_checksum(path), _read(folder / f"{name}.json")
    if versions := written.get("versions"):
        fields = versions.get(checksum) or [*versions.values()][-1]  # one that was edited by hand keeps its credit
        record = Record(**fields | {"image": Content(**fields["image"]) if checksum in versions else None})
    else:  # 0.2.0 kept the credit among a label's figures
        record = Record(None, *(written.get("values", {}).get(column, "") for column in CREDIT))
    return StoredLabel(name, path, checksum, record)


def _first_record(store: Path, tag: str, label: StoredLabel, image: Path, contents: Contents) -> Record:
    """A label with no record is taken to be the present image's, and doubted if anything says otherwise."""
    if earlier := list(versions_of(store / tag, label.name).values()):  # it was edited by hand
        is_suspect = contents.holds(image, Content(**earlier[-1]["image"])) is False
    else:  # dates tell only while the folder is where the server left it
        was_here = tag == FINAL and str(image) in _files_with_labels(store / TABLE_NAME, stamp(store / TABLE_NAME))
        is_suspect = was_here and image.is_file() and image.stat().st_mtime_ns > label.path.stat().st_mtime_ns
    return label.record._replace(doubt=_MAY_BE_ANOTHERS if is_suspect else "")


@lru_cache(maxsize=1)
def _files_with_labels(table: Path, version: str) -> set[str]:
    with suppress(OSError, csv.Error), table.open(encoding="utf-8", errors="replace", newline="") as file:
        return {row.get("file", "") for row in csv.DictReader(file) if row.get("status") != "unlabelled"}
    return set()


def _read(path: Path) -> dict[str, Any]:
    """A file that is missing or damaged says nothing."""
    try:
        content = json.loads(patiently(path.read_bytes))
    except (OSError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}
