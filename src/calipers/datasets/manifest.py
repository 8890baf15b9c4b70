"""Tables that list labelled cases, and the words that they use for splits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from calipers.images.spacing_table import FILE_HEADINGS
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


def read_manifest(path: Path, extra: Mapping[str, Sequence[str]] | None = None) -> list[tuple[dict[str, Any], Row]]:
    """Each case as `image`, `label`, `patient` and `split`, with its row, which may have the `extra` columns."""
    optional = {**SPLIT_COLUMN, **(extra or {})}
    listed = []
    for row in read_table(path, {**_CASE_COLUMNS, **optional}, optional):
        row.require(*_CASE_COLUMNS)
        case = {"patient": name_key(row["patient"]), "split": split_of(row)}
        listed.append((case | {column: str(row.existing_path(column)) for column in ("image", "label")}, row))
    return listed


def split_of(row: Row) -> str:
    if (split := SPLITS.get(name_key(row["split"]).rstrip("."))) is None:
        raise row.error(f"split must be train, val or test, not {row['split']!r}")
    return split
