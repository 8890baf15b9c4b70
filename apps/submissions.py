"""Turn a client's label file into the task's own label values on the image's grid."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from calipers.errors import CalipersError
from calipers.images import Image, read_image, voxel_sizes
from calipers.images.formats import format_of
from calipers.images.limits import check_size
from calipers.images.masks import label_values, on_grid_of, reoriented
from calipers.images.reading import damage_reported
from calipers.images.volumes import itk_affine

_NOT_ANATOMY = ("background", "foreground_scribbles", "background_scribbles")


class Segment(BaseModel):
    """An entry of a request's `label_info`."""

    name: str = Field(max_length=200)
    idx: int | None = None


def read_submission(
    path: Path, image: Image, labels: Mapping[str, int], segments: Sequence[Segment] = ()
) -> np.ndarray:
    """Match segments to `labels` by name. Without names, the file's values must be the task's own.

    Raises:
        CalipersError: The label is on another grid, or has a segment that the task lacks.
    """
    try:
        with damage_reported("label"):
            layered = _read_segmentation(path, image, labels) if format_of(path) == "nrrd" else None
        if layered is not None:
            return layered
        mask = read_image(path)
        values = _placed(label_values(mask), mask, image)
        present = [int(value) for value in np.unique(values[values > 0])]
        names = _names_by_value(segments, present) if segments else {value: name for name, value in labels.items()}
        table = np.zeros(256, np.uint8)
        for value in present:
            if value not in names:
                raise CalipersError(f"it has the value {value}, which is none of {', '.join(names.values())}")
            table[value] = _label_named(names[value], labels)
        return table[values]
    except CalipersError as error:
        raise CalipersError(f"the label was refused: {error}") from error


def _names_by_value(segments: Sequence[Segment], present: Sequence[int]) -> dict[int, str]:
    """Slicer numbers voxels by position in the list, while its `idx` also counts segments that it left out."""
    indices = [segment.idx for segment in segments if segment.idx is not None]
    like_slicer = indices == sorted(indices) and max(present, default=0) <= len(segments)
    if len(set(indices)) == len(segments) and not (like_slicer and min(indices) > 0):
        return {index: segment.name for index, segment in zip(indices, segments, strict=True)}
    return {position: segment.name for position, segment in enumerate(segments, start=1)}


def _label_named(name: str, labels: Mapping[str, int]) -> int:
    plain = name.strip().lower()
    if plain not in (*labels, *_NOT_ANATOMY):
        raise CalipersError(f"the segment {name!r} is not one of {', '.join(labels)}; rename it, or empty it")
    return labels.get(plain, 0)


def _placed(values: np.ndarray, mask: Image, image: Image) -> np.ndarray:
    """A script that labels a plain picture rarely knows its grid, and writes an identity or the pixel size."""
    if not image.oriented:
        sizes = voxel_sizes(mask.affine)[:2]
        unplaced = np.allclose(np.abs(mask.affine[:2]), np.eye(2, 4) * sizes[:, None])
        if unplaced and any(np.allclose(sizes, known) for known in (1.0, image.calibration.spacing_mm or 1.0)):
            return on_grid_of(image, values, None)
    if values.size != image.pixels.size or not mask.oriented:
        return on_grid_of(image, values, None)
    return on_grid_of(image, reoriented(values, mask.affine, image), None)


def _read_segmentation(path: Path, image: Image, labels: Mapping[str, int]) -> np.ndarray | None:
    """A Slicer .seg.nrrd, which names its segments and may be layered or cropped. None for a plain NRRD."""
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    prefixes = [key.removesuffix("Name") for key in fields if re.fullmatch(r"Segment\d+_Name", key)]
    if not prefixes:
        return None
    columns, rows, slices = reader.GetSize()
    check_size(slices * reader.GetNumberOfComponents(), rows, columns)
    layers = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(slices, rows, columns, -1)
    merged = np.zeros(layers.shape[:3], np.uint8)
    for position, prefix in enumerate(prefixes):
        layer = layers[..., int(fields.get(f"{prefix}Layer", position))]
        inside = layer == int(fields.get(f"{prefix}LabelValue", 1))
        if inside.any() and (label := _label_named(fields[f"{prefix}Name"], labels)):
            # Labels count outwards, so where a wall was painted over its lumen, the lumen wins.
            merged[inside & ((merged == 0) | (merged > label))] = label
    return _uncropped(merged, itk_affine(reader), image) if merged.any() else np.zeros(image.pixels.shape, np.uint8)


def _uncropped(values: np.ndarray, affine: np.ndarray, image: Image) -> np.ndarray:
    corners = (
        np.linalg.solve(affine, image.affine) @ np.array([[0, 0, 0, 1], [*np.array(image.pixels.shape[::-1]) - 1, 1]]).T
    )
    low, high = (np.round(extreme(corners[:3], axis=1)).astype(int) for extreme in (np.min, np.max))
    before, after = -low, high + 1 - values.shape[::-1]
    if min(*before, *after) < 0 or np.prod(high + 1 - low) != image.pixels.size:
        raise CalipersError("it is on another grid: its size, spacing, origin or orientation differs from the image's")
    shift = np.eye(4)
    shift[:3, 3] = low
    return reoriented(np.pad(values, np.stack([before, after], axis=1)[::-1]), affine @ shift, image)
