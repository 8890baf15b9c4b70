"""The formats that other programs read, for every task: DICOM objects and 3D Slicer's markups.

Each writer imports its own module, because highdicom is slow to load.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path

from calipers.core.annotation import mask_or_empty
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.files import write_json
from calipers.images import Image


def write_segmentation(task: Task, image: Image, result: Result, stem: Path) -> Path:
    from calipers.outputs.dicom_common import Author, save_instance
    from calipers.outputs.dicom_seg import segmentation

    dataset = segmentation(task, image, result, mask_or_empty(result, image), Author.of(result))
    return save_instance(dataset, Path(f"{stem}.dcm"))


def write_measurement_report(task: Task, image: Image, result: Result, stem: Path) -> Path:
    from calipers.outputs.dicom_common import Author, save_instance
    from calipers.outputs.dicom_sr import measurement_report

    return save_instance(measurement_report(task, image, result, Author.of(result)), Path(f"{stem}.dcm"))


def write_markups(task: Task, image: Image, result: Result, stem: Path) -> Path:
    from calipers.outputs.markups import markups_document

    path = Path(f"{stem}.mrk.json")
    write_json(path, markups_document(task.annotation.markups(image, result), image.affine))
    return path


# Each writes one measured result to a path that starts with the stem, and returns that path.
EXPORTS: Mapping[str, Callable[[Task, Image, Result, Path], Path]] = {
    "seg": write_segmentation,
    "sr": write_measurement_report,
    "markups": write_markups,
}
