"""A folder of DICOM slices as one volume."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from calipers.errors import CalipersError, errors_about
from calipers.images import dicom_tags as tags
from calipers.images.calibration import same_scale
from calipers.images.dicom import described
from calipers.images.dicom_geometry import affine_of, pixel_spacing, stack_planes, stated_slice_spacing
from calipers.images.dicom_parts import named_series
from calipers.images.dicom_pixels import frame_shape, read_grey_frames
from calipers.images.dicom_sorting import DicomFile, sort_files
from calipers.images.folders import dicom_files
from calipers.images.image import Image, stack_frames
from calipers.images.limits import check_size
from calipers.images.reading import damage_reported


def read_series(path: Path) -> Image:
    slices = _only_series(path) if path.is_dir() else list(map(DicomFile.open, named_series(path)))
    _check_slices(slices)
    first = slices[0].dataset
    check_size(len(slices), *frame_shape(first))

    planes = [plane for item in slices if (plane := item.plane)]
    if len(planes) == len(slices) > 1:
        order, step = stack_planes(planes, [item.path.name for item in slices])
        slices, slice_spacing_mm = [slices[index] for index in order], float(step @ planes[0].normal)
        affine = affine_of(planes[order[0]], pixel_spacing(first), step)
        placement = {"affine": affine, "slice_spacing_mm": slice_spacing_mm}
    elif 0 < len(planes) < len(slices):
        lacking = next(item for item in slices if not item.plane)
        raise CalipersError(f"{lacking.path.name} has no valid position or orientation, unlike the other slices")
    else:
        slices, placement = _by_instance_number(slices), {"slice_spacing_mm": stated_slice_spacing(first)}
    return replace(
        described(slices[0].dataset, stack_frames(map(_pixels_of, slices), len(slices))),
        slice_files=tuple(item.path for item in slices),
        instance_numbers=tuple(map(_instance_number, slices)),
        **placement,  # type: ignore[arg-type]
    )


def _only_series(folder: Path) -> list[DicomFile]:
    """The slices of a folder's one series, without its localisers and side files."""
    paths = dicom_files(folder)
    if not paths:
        raise CalipersError("the folder holds no DICOM files; name an image file, or the folder of one DICOM series")
    check_size(len(paths), 1, 1)
    files = {path: DicomFile.open(path) for path in paths}
    found = sort_files(list(files.values()))
    if len(found.series) > 1:
        example = f"{folder.name}/{next(iter(found.series))}"
        raise CalipersError(f"the folder holds {len(found.series)} series; name one of them, such as {example}")
    if not found.series and not found.whole:
        raise CalipersError(f"the folder holds no series, but only {' and '.join(found.passed_over)}")
    return [files[path] for path in next(iter(found.series.values()), found.whole)]


def _check_slices(slices: Sequence[DicomFile]) -> None:
    for item in slices:
        with errors_about(item.path.name):
            if not all(frame_shape(item.dataset)):
                raise CalipersError("the file is truncated, or is not a DICOM image")
            if tags.frame_count(item.dataset) > 1 or item.text("Modality") == "US":
                raise CalipersError(
                    "this is a whole image, not a slice of a series; name the file instead of its folder"
                )
    if (count := len({item.text("SeriesInstanceUID") for item in slices})) > 1:
        raise CalipersError(f"the folder mixes {count} series, and none of them has enough slices to be a volume")
    shape, spacing_mm = frame_shape(slices[0].dataset), pixel_spacing(slices[0].dataset) or (1.0, 1.0)
    for item in slices[1:]:
        if frame_shape(item.dataset) != shape or not same_scale(pixel_spacing(item.dataset) or (1.0, 1.0), spacing_mm):
            raise CalipersError(
                f"the slices {slices[0].path.name} and {item.path.name} differ in size or pixel spacing"
            )


def _instance_number(item: DicomFile) -> int:
    return int(tags.number(item.dataset, "InstanceNumber"))


def _by_instance_number(slices: Sequence[DicomFile]) -> list[DicomFile]:
    ordered = sorted(slices, key=_instance_number)
    for before, after in pairwise(ordered):
        earlier, later = _instance_number(before), _instance_number(after)
        if later != earlier + 1:
            fault = "duplicate" if later == earlier else "missing"
            raise CalipersError(
                f"the series gives no positions and has {fault} slices: {before.path.name} and {after.path.name} "
                f"are numbered {earlier} and {later}"
            )
    return ordered


def _pixels_of(item: DicomFile) -> np.ndarray:
    with damage_reported("DICOM", prefix=f"{item.path.name}: "):
        return read_grey_frames(item.dataset, item.path).pixels[0]
