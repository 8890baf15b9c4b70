"""Finding and reading a task's labelled cases."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from calipers.core.dataset import Case
from calipers.core.task import Task
from calipers.datasets.manifest import MANIFEST_NAME, SPLITS, read_manifest
from calipers.datasets.pairs import find_pairs
from calipers.datasets.patients import patients_of
from calipers.datasets.reviewed import REVIEWED_NAME, is_reviewed_table, read_reviewed
from calipers.datasets.submitted import FINAL, labels_folder, submitted_labels
from calipers.errors import CalipersError, errors_about
from calipers.images import Image, Spacing, SpacingTable, find_inputs, read_image, read_mask
from calipers.images.folders import LABELS_MARKER
from calipers.images.spacing_table import TABLE_SOURCE
from calipers.tables.reading import table_in

_SPACING_TABLE_NAME = re.compile(r"(?![.~]).*(pixel.?size|spacing).*\.(csv|xlsx)", re.IGNORECASE)


def labelled_cases(task: Task, source: str | Path) -> list[Case]:
    """A task's labelled cases, as dictionaries of `image`, `label`, `patient`, `split` and `spacing_mm`.

    Args:
        task: Another task's labels in the same folder are never taken.
        source: A manifest, a folder that holds manifest.csv, a public data set, a folder of images and masks, or
            results that have been reviewed.

    Raises:
        CalipersError: There are none.

    Example:
        >>> {case["patient"] for case in labelled_cases(get_task("fetal-head"), "my_data")}
    """
    cases = [case for case in find_cases(task, source) if case["label"]]
    if not cases:
        raise CalipersError(no_labels_message(task, source))
    return cases


def no_labels_message(task: Task, source: str | Path) -> str:
    """Says that there are none, and where the task looks for them."""
    ways = [task.data.hint, "put NAME_mask or NAME_gt beside each image", "use folders images/ and masks/"]
    return (
        f"no labelled images for {task.name} in {source}: {', '.join(filter(None, ways))}, "
        f"or list them in {MANIFEST_NAME} with the columns image, label and patient"
    )


def find_cases(task: Task, source: str | Path) -> list[Case]:
    """The labelled cases or, if no image has a label, all the images with None for one."""
    source = Path(str(source)).resolve()
    if not source.exists():
        raise CalipersError(f"{source} does not exist")
    if is_reviewed_table(reviewed := source / REVIEWED_NAME if source.is_dir() else source):
        return read_reviewed(reviewed, task.name)
    manifest = source if source.is_file() else table_in(source, MANIFEST_NAME)
    folder = manifest.parent if manifest else source
    if manifest:
        cases = task.data.from_table(manifest) or read_manifest(manifest, task.data.columns, task.data.label)
    else:
        found = task.data.find(folder) or _paired_cases(task, folder)
        found = [
            {**case, "split": case.get("split") or _split_by_folder(Path(case["image"]), folder)} for case in found
        ]
        cases = task.data.annotate(found, folder)
    if all(case.get("spacing_mm") for case in cases):
        return cases
    spacings = _listed_spacings([Path(case["image"]) for case in cases], folder)
    return [{**case, "spacing_mm": case.get("spacing_mm") or spacings.get(Path(case["image"]))} for case in cases]


def read_case_image(case: Case) -> Image:
    """A case's image, with the case's pixel size if it has one."""
    image = read_image(case["image"])
    return image.with_spacing(case["spacing_mm"], TABLE_SOURCE) if case.get("spacing_mm") else image


def read_labelled(case: Case, labels: Mapping[str, int]) -> tuple[Image, np.ndarray]:
    """A case's image and mask. A frame or slice with no labels is one that was not drawn."""
    with errors_about(case["image"]):
        image = read_case_image(case)
        return image, read_mask(case["label"], image, labels)


def read_case(task: Task, case: Case) -> object:
    """A case as the task trains on it. One that training cannot use raises `CalipersError`."""
    return task.data.read(case) if task.data.read else read_labelled(case, task.labels)


def _paired_cases(task: Task, folder: Path) -> list[Case]:
    pairs = _with_submitted(task, folder, find_pairs(folder, task.name))
    pairs = [(image, label) for image, label in pairs if label] or pairs
    patients = patients_of([image for image, _ in pairs], folder)
    return [
        {"image": str(image), "label": label and str(label), "patient": patient}
        for (image, label), patient in zip(pairs, patients, strict=True)
    ]


def _with_submitted(task: Task, folder: Path, pairs: list[tuple[Path, Path | None]]) -> list[tuple[Path, Path | None]]:
    """The annotation server's labels go by their images' content, since files may have been renamed or replaced."""
    store = labels_folder(folder, task.name)
    if not (store / LABELS_MARKER).is_file():
        return pairs
    by_name = {image: label for image, label in pairs if not (label and label.is_relative_to(store / FINAL))}
    submitted = submitted_labels(task, find_inputs(folder, task.reads_series))
    return [*(by_name | {image: label.path for image, label in submitted.items() if not label.record.doubt}).items()]


def _split_by_folder(image: Path, folder: Path) -> str:
    """The split that a folder such as val/ or test_set/ puts an image in."""
    names = (name.casefold().removesuffix("_set") for name in image.relative_to(folder).parts[:-1])
    return next((SPLITS[name] for name in names if name in SPLITS), "")


def _listed_spacings(images: Sequence[Path], folder: Path) -> dict[Path, Spacing]:
    """From the spacing tables under the folder, or named after it and beside it. The nearest one counts."""
    beside = [path for path in folder.parent.glob("*.*") if path.name.startswith(f"{folder.name}_")]
    tables = [path for path in [*beside, *folder.rglob("*.[cCxX]*")] if _SPACING_TABLE_NAME.fullmatch(path.name)]
    spacings: dict[Path, Spacing] = {}
    for scope, path in sorted((_scope(path, folder), path) for path in tables):  # outer folders first
        inside = [image for image in images if image.is_relative_to(scope)]
        table = SpacingTable(path, inside)
        spacings |= {image: spacing for image in inside if (spacing := table.lookup(image))}
    return spacings


def _scope(table: Path, folder: Path) -> Path:
    """The folder that a table is about: the one that it is named after, as HC18's are, or else the data's."""
    named = [path for path in table.parent.iterdir() if table.name.startswith(f"{path.name}_") and path.is_dir()]
    if named:
        return max(named)
    return table.parent if find_inputs(table.parent) else folder
