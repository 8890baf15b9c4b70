"""A folder of DICOM slices as one volume."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydicom import Dataset

from calipers.errors import CalipersError
from calipers.images import dicom_tags as tags
from calipers.images.calibration import same_scale
from calipers.images.dicom import described
from calipers.images.dicom_geometry import affine_of, pixel_spacing, plane_of, stack_planes, stated_slice_spacing
from calipers.images.dicom_pixels import frame_shape, is_non_image_object, read_grey_frames
from calipers.images.folders import image_files
from calipers.images.formats import is_dicom
from calipers.images.image import Image, stack_frames
from calipers.images.limits import check_size
from calipers.images.reading import damage_reported


@dataclass(frozen=True)
class _Slice:
    path: Path
    dataset: Dataset

    @property
    def number(self) -> int:
        return int(tags.number(self.dataset, "InstanceNumber"))


def loose_slices(files: Sequence[Path]) -> list[Path]:
    """The DICOM files among one folder's files, if they are slices rather than whole images."""
    candidates = [path for path in files if is_dicom(path)]
    return candidates if len(candidates) > 1 and any(map(_is_slice, candidates)) else []


def read_series(folder: Path) -> Image:
    files = [path for path in image_files(folder) if is_dicom(path)]
    if not files:
        raise CalipersError("the folder holds no DICOM files; name an image file, or the folder of one DICOM series")
    check_size(len(files), 1, 1)
    slices = _open_slices(files)
    _check_one_series(slices)
    first = slices[0].dataset
    check_size(len(slices), *frame_shape(first))

    planes = [plane for item in slices if (plane := plane_of(item.dataset))]
    if len(planes) == len(slices) > 1:
        order, step = stack_planes(planes, [item.path.name for item in slices])
        slices, slice_spacing_mm = [slices[index] for index in order], float(step @ planes[0].normal)
        affine = affine_of(planes[order[0]], pixel_spacing(first), step)
        placement = {"affine": affine, "slice_spacing_mm": slice_spacing_mm}
    elif 0 < len(planes) < len(slices):
        lacking = next(item for item in slices if not plane_of(item.dataset))
        raise CalipersError(f"{lacking.path.name} has no valid position or orientation, unlike the other slices")
    else:
        slices, placement = _by_instance_number(slices), {"slice_spacing_mm": stated_slice_spacing(first)}
    return replace(
        described(slices[0].dataset, stack_frames(map(_pixels_of, slices), len(slices))),
        slice_files=tuple(item.path for item in slices),
        instance_numbers=tuple(item.number for item in slices),
        **placement,  # type: ignore[arg-type]
    )


def _is_slice(path: Path) -> bool:
    try:
        dataset = tags.open_dicom(path, leave_pixels=True)
    except Exception:  # a damaged file gets its error when it is read
        return False
    modality = tags.text(dataset, "Modality")
    return tags.frame_count(dataset) == 1 and modality != "US" and (modality in ("MR", "CT") or bool(plane_of(dataset)))


def _open_slices(files: Sequence[Path]) -> list[_Slice]:
    slices: list[_Slice] = []
    for path in files:
        with damage_reported("DICOM", prefix=f"{path.name}: "):
            dataset = tags.open_dicom(path, leave_pixels=True)
            if is_non_image_object(dataset):
                continue
            if not all(frame_shape(dataset)):
                raise CalipersError("the file is truncated, or is not a DICOM image")
            if tags.frame_count(dataset) > 1 or tags.text(dataset, "Modality") == "US":
                raise CalipersError(
                    "this is a whole image, not a slice of a series; name the file instead of its folder"
                )
            check_size(len(slices) + 1, *frame_shape(dataset))
            slices.append(_Slice(path, dataset))
    if not slices:
        raise CalipersError("none of the folder's DICOM files is an image")
    return slices


def _check_one_series(slices: Sequence[_Slice]) -> None:
    series = Counter(tags.text(item.dataset, "SeriesInstanceUID") for item in slices)
    if len(series) > 1:
        examples = {tags.text(item.dataset, "SeriesInstanceUID"): item for item in reversed(slices)}
        listing = "; ".join(
            f"{count} like {examples[uid].path.name} {tags.text(examples[uid].dataset, 'SeriesDescription')}".strip()
            for uid, count in series.most_common(4)
        )
        raise CalipersError(
            f"the folder mixes {len(series)} series ({listing}); put each series in a folder of its own"
        )
    shape, spacing_mm = frame_shape(slices[0].dataset), pixel_spacing(slices[0].dataset) or (1.0, 1.0)
    for item in slices[1:]:
        if frame_shape(item.dataset) != shape or not same_scale(pixel_spacing(item.dataset) or (1.0, 1.0), spacing_mm):
            raise CalipersError(
                f"the slices {slices[0].path.name} and {item.path.name} differ in size or pixel spacing"
            )


def _by_instance_number(slices: Sequence[_Slice]) -> list[_Slice]:
    ordered = sorted(slices, key=lambda item: item.number)
    for before, after in pairwise(ordered):
        if after.number != before.number + 1:
            fault = "duplicate" if after.number == before.number else "missing"
            raise CalipersError(
                f"the series gives no positions and has {fault} slices: {before.path.name} and {after.path.name} "
                f"are numbered {before.number} and {after.number}"
            )
    return ordered


def _pixels_of(item: _Slice) -> np.ndarray:
    with damage_reported("DICOM", prefix=f"{item.path.name}: "):
        return read_grey_frames(item.dataset, item.path)[0]
