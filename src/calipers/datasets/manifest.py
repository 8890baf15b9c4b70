"""Tables that list labelled cases, and the words that they use for splits."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from calipers.core.dataset import Case, Column
from calipers.images import find_inputs
from calipers.images.matching import FILE_HEADINGS, existing_path
from calipers.images.spacing_table import SPACING_COLUMNS, spacing_of
from calipers.tables.reading import Row, name_key, read_table

MANIFEST_NAME = "manifest.csv"
PATIENT_HEADINGS = ("patient id", "subject", "subject id")
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
    "": "",
}
SPLIT_COLUMN = {"split": ("set", "subset")}
_CASE_COLUMNS = {
    "image": ("file", *FILE_HEADINGS, "scan"),
    "label": ("mask", "segmentation", "label file", "label path", "mask file", "mask path"),
    "patient": PATIENT_HEADINGS,
}


def read_manifest(path: Path, columns: Mapping[str, Column], label: Column | None = None) -> list[Case]:
    """The cases that a manifest lists, with a task's own `columns`. By default a `label` is a file."""
    label = label or Column(_CASE_COLUMNS["label"], lambda row: str(existing_path(row, "label")))
    optional = {**SPLIT_COLUMN, **SPACING_COLUMNS, **{name: column.headings for name, column in columns.items()}}
    cases: list[Case] = []
    for row in read_table(path, {**_CASE_COLUMNS, "label": label.headings, **optional}, optional):
        row.require(*_CASE_COLUMNS)
        files = {"image": str(existing_path(row, "image")), "label": label.read(row)}
        own = {name: column.read(row) for name, column in columns.items()}
        cases.append(
            {**files, "patient": name_key(row["patient"]), "split": split_of(row), "spacing_mm": spacing_of(row), **own}
        )
    return cases


def files_of_split(source: str | Path, split: str = "train") -> list[Path]:
    """The images in a folder, or those of a table's `split`; a table without that column gives all."""
    source = Path(source)
    if source.is_dir():
        return find_inputs(source)
    rows = read_table(source, {"file": FILE_HEADINGS, **SPLIT_COLUMN}, optional=SPLIT_COLUMN)
    return [existing_path(row, "file") for row in rows if split_of(row) in (split, "")]


def split_of(row: Row) -> str:
    if (split := SPLITS.get(name_key(row["split"]).rstrip("."))) is None:
        raise row.error(f"split must be train, val or test, not {row['split']!r}")
    return split
