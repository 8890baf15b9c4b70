"""reviewed.csv: the cases of a results folder that a person accepted or corrected, to be trained on."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from calipers.core.dataset import Case
from calipers.datasets.patients import patients_of
from calipers.errors import CalipersError
from calipers.files import replacing
from calipers.images.matching import existing_path
from calipers.images.spacing_table import SPACING_COLUMNS, spacing_of
from calipers.tables.reading import read_table
from calipers.tables.writing import open_table

REVIEWED_NAME = "reviewed.csv"
_COLUMNS = ("image", "label", "task", "decision", "decided_by", "exam", "spacing_x_mm", "spacing_y_mm")


def is_reviewed_table(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(200).rstrip() == ",".join(_COLUMNS).encode()


def write_reviewed(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as partial, open_table(partial, _COLUMNS) as add_row:
        for row in rows:
            add_row(row)


def read_reviewed(path: Path, task_name: str) -> list[Case]:
    """Patients are told apart as in any folder, except that an exam is never divided."""
    optional = {"exam": (), **SPACING_COLUMNS}
    rows = read_table(path, {"image": (), "label": (), "task": (), **optional}, optional)
    if others := {row["task"] for row in rows} - {task_name}:
        raise CalipersError(f"{path} has labels for {min(others)}, not for {task_name}")
    images = [Path(os.path.normpath(existing_path(row, "image"))) for row in rows]
    patients = patients_of(images, Path(os.path.commonpath([image.parent for image in images]))) if rows else []
    by_exam: dict[str, str] = {}
    return [
        {
            "image": str(image),
            "label": str(existing_path(row, "label")),
            "patient": by_exam.setdefault(row["exam"], patient) if row["exam"] else patient,
            "split": "",
            "spacing_mm": spacing_of(row),
        }
        for row, image, patient in zip(rows, images, patients, strict=True)
    ]
