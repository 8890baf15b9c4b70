"""The slices of a named series, which a disc may have spread over neighbouring folders."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from calipers.errors import CalipersError
from calipers.images.dicom_geometry import DIRECTION_TOLERANCE
from calipers.images.dicom_sorting import DicomFile, sort_folder
from calipers.images.folders import dicom_files, visible_entries

_KEYWORDS = ("PatientID", "InstanceNumber", "ImagePositionPatient", "ImageOrientationPatient")


def named_series(path: Path) -> list[Path]:
    """The slices of a series that `find_inputs` has named: in the name's folder, or else in that folder's folders."""
    series = _series_in(path.parent)
    if path.name in series:
        return series[path.name]
    folders = filter(Path.is_dir, visible_entries(path.parent))
    parts = [part for folder in folders if (part := _series_in(folder).get(path.name))]
    if not are_parts_of_one(parts):
        raise CalipersError(f"the folder has no such series; it has {', '.join(series) or 'none'}")
    return list(chain(*parts))


def are_parts_of_one(parts: Sequence[Sequence[Path]]) -> bool:
    """Whether sets of slices with one name add up to a volume. Copies, and scans that were given one UID, do not."""
    if len(parts) < 2:
        return False
    files = [DicomFile.open(path, _KEYWORDS) for path in chain(*parts)]
    placed = [(file, file.plane) for file in files if file.plane]  # a damaged slice gets its error when it is read
    if not placed:
        return False
    patients = {file.text("PatientID") for file, _ in placed}
    numbers = {file.text("InstanceNumber") for file, _ in placed}
    positions = {tuple(plane.position.round(2)) for _, plane in placed}
    are_parallel = np.ptp([plane.directions for _, plane in placed], axis=0).max() <= DIRECTION_TOLERANCE
    return bool(are_parallel) and len(patients) == 1 and len(numbers) == len(positions) == len(placed)


def _series_in(folder: Path) -> dict[str, list[Path]]:
    with suppress(OSError):
        return sort_folder(dicom_files(folder)).series
    return {}
