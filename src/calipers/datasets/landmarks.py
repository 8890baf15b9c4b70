"""Tables of the points where a sonographer put the calipers, as labels in place of masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from calipers.core.dataset import Case, DataLayout
from calipers.datasets.manifest import PATIENT_HEADINGS, SPLIT_COLUMN, split_of
from calipers.errors import CalipersError
from calipers.images import Image
from calipers.images.matching import FILE_HEADINGS, existing_path
from calipers.images.spacing_table import SPACING_COLUMNS, spacing_of
from calipers.tables.reading import Row, name_key, read_table, table_in

TABLE_NAMES = ("landmarks.csv", "planes.csv")
_IMAGE_COLUMN = {"image": ("file", *FILE_HEADINGS)}
# A caliper may lie beyond the frame, where the anatomy is cut off, by up to this share of the picture's size.
_MAX_OUTSIDE = 0.15
_MIN_DISTANCE_PX = 8


def landmark_layout(plane: str, points: Sequence[str], read: Callable[[Case], object]) -> DataLayout:
    """For a task whose cases may have `landmarks`: the named `points`, as (x, y), of a table's rows of one `plane`."""
    from_table = partial(_read_landmarks, plane=plane, points=points)
    return DataLayout(
        find=lambda folder: next(filter(None, (from_table(path) for path in _tables_in(folder))), []),
        from_table=from_table,
        hint=f"give {TABLE_NAMES[0]} with the columns image, patient and {points[0]}_x to {points[-1]}_y",
        read=read,
    )


def landmarks_in(case: Case, image: Image) -> list[list[float]]:
    """A case's landmarks. Those of a picture that was resized afterwards would teach the wrong place."""
    frames, rows, columns = image.pixels.shape
    if frames > 1:
        raise CalipersError("it is a clip or a volume, and landmarks are placed on stills")
    for x, y in case["landmarks"]:
        if max(abs(x / columns - 0.5), abs(y / rows - 0.5)) > 0.5 + _MAX_OUTSIDE:
            raise CalipersError(f"its landmark ({x:g}, {y:g}) lies outside its {columns} x {rows} pixels")
    return case["landmarks"]


def _tables_in(folder: Path) -> list[Path]:
    return [table for name in TABLE_NAMES if (table := table_in(folder, name))]


def _read_landmarks(path: Path, plane: str, points: Sequence[str]) -> list[Case]:
    """None if the table has no landmarks. Rows of another plane, and rows without landmarks, are passed over."""
    coordinates = {f"{point}_{axis}": () for point in points for axis in "xy"}
    optional = {"patient": PATIENT_HEADINGS, "plane": ("structure",), **coordinates, **SPLIT_COLUMN, **SPACING_COLUMNS}
    columns = {**_IMAGE_COLUMN, **optional}
    rows = [row for row in read_table(path, columns, columns) if name_key(row["plane"]) in (plane, "")]
    return [_case_of(row, points) for row in rows if any(row[name] for name in coordinates)]


def _case_of(row: Row, points: Sequence[str]) -> Case:
    row.require("image", "patient")
    landmarks = [[row.number(f"{point}_{axis}") for axis in "xy"] for point in points]
    for index in range(0, len(points), 2):
        (x, y), (other_x, other_y) = landmarks[index : index + 2]
        if abs(complex(x - other_x, y - other_y)) < _MIN_DISTANCE_PX:
            raise row.error(f"{points[index]} and {points[index + 1]} are too near each other; give them in pixels")
    return {
        "image": str(existing_path(row, "image")),
        "label": str(row.path),
        "landmarks": landmarks,
        "patient": name_key(row["patient"]),
        "split": split_of(row),
        "spacing_mm": spacing_of(row),
    }
