"""Label maps on an image's own grid."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from calipers.errors import CalipersError
from calipers.files import replacing, write_bytes
from calipers.images.formats import PICTURE_FORMATS, format_of
from calipers.images.image import Image
from calipers.images.limits import MAX_HEADER_BYTES, check_bytes, check_size
from calipers.images.mask_grid import on_grid_of
from calipers.images.mask_values import mask_values
from calipers.images.png import encode_png
from calipers.images.reading import damage_reported, read_image
from calipers.images.stored_data import text_header
from calipers.tables.reading import name_key
from calipers.upstream import let_itk_open_any_path

_PNG_MASK_FORMATS = {*PICTURE_FORMATS, "array"} - {"gif"}
_NOT_ANATOMY = ("background", "foreground_scribbles", "background_scribbles")
_SEGMENT_NAME_FIELD = re.compile(r"Segment(\d+)_Name")


@dataclass(frozen=True)
class Segment:
    """A name for one of a mask's values, as in the `label_info` of a MONAI Label client."""

    name: str
    idx: int | None = None


def mask_suffix(image: Image) -> str:
    """ ".png" for one plain picture, and ".nii.gz" for anything with frames or geometry."""
    plain = image.format in _PNG_MASK_FORMATS and len(image.pixels) == 1 and not image.oriented
    return ".png" if plain else ".nii.gz"


def write_mask(mask: np.ndarray, image: Image, stem: str | Path) -> Path:
    """Write a mask that lies on its image: a PNG for a plain picture, and otherwise NIfTI.

    Args:
        mask: Label values, shaped like `image.pixels`, or (rows, columns) for a still.
        image: The image that it belongs to.
        stem: The path to write, without a suffix.

    Raises:
        OSError: The mask could not be written whole. No part of it is left.
    """
    labels = np.asarray(mask, dtype=np.uint8)
    labels = labels[None] if labels.ndim == 2 else labels
    if labels.shape != image.pixels.shape:
        raise ValueError(f"the mask is {labels.shape}, but its image is {image.pixels.shape}")
    return write_mask_frames(labels, image, stem)


def write_mask_frames(frames: Iterable[np.ndarray], image: Image, stem: str | Path) -> Path:
    """`write_mask` of uint8 (rows, columns), one for each of the image's, so that a clip's need not be held at once."""
    path = Path(f"{stem}{mask_suffix(image)}")
    if path.suffix == ".png":
        (labels,) = frames
        write_bytes(path, encode_png(labels))
    else:
        from calipers.images.volumes import write_nifti

        with replacing(path) as partial:
            write_nifti(frames, image, partial)
    return path


def read_mask(
    path: str | Path,
    image: Image | None = None,
    labels: Mapping[str, int] | None = None,
    segments: Sequence[Segment] = (),
) -> np.ndarray:
    """Read a mask from any tool, as uint8 label values (frames or slices, rows, columns).

    A palette picture gives its indices. One white shape gives 1, cut at half height if its edge is soft.
    3D Slicer's segments and CVAT's colours are matched to `labels` by name.

    Args:
        path: A file in any format that `read_image` reads.
        image: The mask must lie on it, and comes back in its axis order however the file is oriented or cropped.
        labels: A task's values by name. Any other value or name is refused.
        segments: Names for the values of a file that has none.

    Raises:
        CalipersError: The mask cannot be matched to the image or to the labels. The message names the cause.

    Example:
        >>> read_mask("a.seg.nrrd", read_image("a.dcm"), get_task("left-ventricle").labels)
    """
    path = Path(path)
    with damage_reported("mask", f"mask {path.name}: "):
        if path.is_file() and format_of(path) == "nrrd" and re.search(rb"\nSegment\d+_Name:=", text_header(path)):
            return _read_segmentation(path, image, labels)
        mask = read_image(path)
        values, names = mask_values(mask, only_one_label=len(labels or ()) == 1)
        if image is not None:
            values = on_grid_of(image, values, mask.affine if mask.oriented else None)
        if labels is None and not names and not segments:
            return values
        present = np.unique(values[values > 0]).tolist()
        names = names or _names_by_value(segments, present) or {value: name for name, value in (labels or {}).items()}
        table = np.zeros(256, np.uint8)
        for value in present:
            if value not in names:
                known = ", ".join(f"{number} for {name[:200]}" for number, name in names.items())
                raise CalipersError(f"it has the value {value}; the labels are {known}")
            table[value] = _label_named(names[value], labels)
        return table[values]


def _names_by_value(segments: Sequence[Segment], present: Sequence[int]) -> dict[int, str]:
    """Slicer numbers voxels by position in the list, while its `idx` also counts segments that it left out."""
    indices = [segment.idx for segment in segments if segment.idx is not None]
    like_slicer = indices == sorted(indices) and max(present, default=0) <= len(segments)
    if len(set(indices)) == len(segments) and not (like_slicer and min(indices, default=0) > 0):
        return {index: segment.name for index, segment in zip(indices, segments, strict=True)}
    return {position: segment.name for position, segment in enumerate(segments, start=1)}


def _label_named(name: str, labels: Mapping[str, int] | None) -> int:
    if labels is None:
        raise CalipersError("its segments have names, so give read_mask the task's labels to match them to")
    values = dict.fromkeys(_NOT_ANATOMY, 0) | {name_key(label): value for label, value in labels.items()}
    if name_key(name) not in values:
        raise CalipersError(f"the segment {name[:200]!r} is not one of {', '.join(labels)}; rename it, or empty it")
    return values[name_key(name)]


def _read_segmentation(path: Path, image: Image | None, labels: Mapping[str, int] | None) -> np.ndarray:
    """A Slicer .seg.nrrd, which names its segments and may be layered or cropped."""
    import SimpleITK

    from calipers.images.volumes import itk_affine

    check_bytes("the header", len(text_header(path)), MAX_HEADER_BYTES)
    let_itk_open_any_path()
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("NrrdImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    numbers = [match[1] for key in fields if (match := _SEGMENT_NAME_FIELD.fullmatch(key))]
    columns, rows, slices = (*reader.GetSize(), 1)[:3]
    check_size(slices * reader.GetNumberOfComponents(), rows, columns)
    layers = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(slices, rows, columns, -1)
    merged = np.zeros(layers.shape[:3], np.uint8)
    for number in numbers:
        prefix = f"Segment{number}_"
        layer = layers[:, :, :, int(fields.get(f"{prefix}Layer") or number)]
        inside = layer == int(fields.get(f"{prefix}LabelValue", 1))
        name = fields[f"{prefix}Name"]
        if labels and len(labels) == len(numbers) == 1 and re.fullmatch(r"Segment_\d+", name):
            (name,) = labels  # it was never named, and can be nothing else
        if inside.any() and (label := _label_named(name, labels)):
            # Labels count outwards, so where a wall was painted over its lumen, the lumen wins.
            merged[inside & ((merged == 0) | (merged > label))] = label
    if image is None:
        return merged
    if not merged.any():  # Slicer gives an empty segmentation no grid
        return np.zeros(image.pixels.shape, np.uint8)
    return on_grid_of(image, merged, itk_affine(reader), cropped=True)
