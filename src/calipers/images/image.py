"""The one image type: pixels, geometry and calibration."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calipers.errors import CalipersError
from calipers.images.calibration import (
    Calibration,
    Region,
    Spacing,
    as_spacing,
    calibration_in_regions,
    given_calibration,
)
from calipers.images.grey import rgb_to_grey
from calipers.images.limits import check_size

Kind = Literal["still", "clip", "volume", "stack"]

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


class Study(NamedTuple):
    """What a DICOM header says of an image's exam. `lmp` is the first day of the last menstrual period."""

    uid: str = ""
    date: datetime.date | None = None
    lmp: datetime.date | None = None
    height_cm: float | None = None
    weight_kg: float | None = None
    view: str = ""


class Rhythm(NamedTuple):
    """What a DICOM clip's header says of the heart's beat. R waves are timed from the first frame."""

    heart_rate_bpm: float | None = None
    r_waves_ms: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Image:
    """A still, a clip or a volume.

    Attributes:
        pixels: Grey, (frames or slices, rows, columns), in the file's own order. Treat as read-only.
            A DICOM series runs along its slices' normal, as in ITK and 3D Slicer.
        affine: (column, row, slice) to RAS; the geometry that a mask is written with. A file without
            geometry has the unit grid that ITK and 3D Slicer give it, so this is never a calibration.
        calibration: The pixel size of the whole image. To measure, ask `calibration_at`.
        regions: The calibrated 2D ultrasound pictures on the screen, if the file lists any.
        pixel_aspect: A pixel's width over its height, where the file says so apart from a calibration.
        frame_times_ms: Each frame's time from the first, where the file says.
        slice_spacing_mm: The distance between slices, where the file says and it is not a clip.
        oriented: Whether `affine` comes from the file, and so tells the patient's left from right.
        turned: Whether the pixels were turned upright, as a viewer shows them. `affine` undoes the turn.
        modality: The DICOM modality, such as "US" or "MR"; empty for other formats.
        patient: The DICOM patient ID, used only to split training data; empty for other formats.
        study: None for formats other than DICOM.
        path: The file, or the folder of a DICOM series.
        format: "png", "dicom", "nifti" and so on; "array" for pixels given in memory.
        slice_files: A DICOM series' files, in the order of `pixels`.
        instance_numbers: Their DICOM instance numbers (0 where absent).
        nifti_header: A NIfTI file's header, whose shape and geometry its mask repeats.
    """

    pixels: np.ndarray
    affine: np.ndarray = field(default_factory=LPS_TO_RAS.copy)
    calibration: Calibration = field(default_factory=Calibration.unknown)
    regions: tuple[Region, ...] = ()
    frame_times_ms: np.ndarray | None = None
    slice_spacing_mm: float | None = None
    oriented: bool = False
    modality: str = ""
    patient: str = ""
    study: Study | None = field(default=None, repr=False)
    path: Path | None = None
    format: str = "array"
    slice_files: tuple[Path, ...] = ()
    instance_numbers: tuple[int, ...] = ()
    pixel_aspect: float = 1.0
    turned: bool = False
    nifti_header: Any = field(default=None, repr=False)
    rhythm: Rhythm = field(default_factory=Rhythm)

    @property
    def kind(self) -> Kind:
        """What the first axis is. A "stack", such as a 3D NIfTI file, does not say if it is time or depth."""
        if len(self.pixels) == 1:
            return "still"
        if self.frame_times_ms is not None or self.modality == "US":
            return "clip"
        return "volume" if self.modality and self.slice_spacing_mm else "stack"

    @property
    def pixel_shape(self) -> Spacing:
        """A pixel's (width, height) for undoing a stretch; square if unknown. Not for measuring."""
        return self.calibration.spacing_mm or (self.regions[0].spacing_mm if self.regions else (self.pixel_aspect, 1.0))

    @classmethod
    def from_array(
        cls, array: ArrayLike, spacing_mm: ArrayLike | None = None, *, affine: ArrayLike | None = None
    ) -> Image:
        """Wrap (rows, columns) or (frames, rows, columns) pixels, with an optional last axis of RGB(A).

        `spacing_mm` is one number, (x, y), or (x, y, between slices). A volume may give `affine`
        instead: (column, row, slice) to RAS millimetres.
        """
        image = cls(grey_frames(np.asarray(array)))
        if affine is not None:
            matrix = np.array(affine, dtype=float)
            if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or np.linalg.det(matrix[:3, :3]) == 0:
                raise CalipersError("the affine must be an invertible 4 x 4 matrix")
            image = replace(image, affine=matrix, oriented=True)
            if spacing_mm is None:
                spacing_mm = voxel_sizes(matrix)
        return image if spacing_mm is None else image.with_spacing(spacing_mm, "given")

    def with_spacing(self, spacing_mm: ArrayLike, source: str) -> Image:
        """This image with the user's pixel size (one number, (x, y) or (x, y, z)) in place of its own.

        One number keeps the shape of the file's pixels. The affine stays, so that a mask still lies on the file.
        """
        slice_spacing_mm = self.slice_spacing_mm
        if np.shape(spacing_mm) == (3,):
            values = np.asarray(spacing_mm)
            spacing_mm, slice_spacing_mm = values[:2], as_spacing(values[2])[0]
        calibration = given_calibration(spacing_mm, source, self.pixel_shape[0] / self.pixel_shape[1])
        return replace(self, calibration=calibration, regions=(), slice_spacing_mm=slice_spacing_mm)

    def calibration_at(self, points_xy: ArrayLike) -> Calibration:
        """The pixel size that holds for an outline, given as (n, 2) pixel coordinates."""
        return calibration_in_regions(self.regions, points_xy) if self.regions else self.calibration


def apply_affine(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., 3) points through a 4 x 4 affine, as in NiBabel, which is too slow to import for this."""
    return points @ affine[:3, :3].T + affine[:3, 3]


def voxel_sizes(affine: np.ndarray) -> np.ndarray:
    """The length of one step along the columns, the rows and the slices."""
    return np.linalg.norm(affine[:3, :3], axis=0)


def grey_frames(array: np.ndarray) -> np.ndarray:
    """An array of one or more grey or colour frames as finite, contiguous (frames, rows, columns)."""
    if array.dtype.kind not in "buif":
        raise CalipersError(f"pixels must be real numbers, not {array.dtype}")
    if array.ndim in (3, 4) and array.shape[-1] in (1, 3, 4) and array.size:
        array = array[..., 0] if array.shape[-1] == 1 else rgb_to_grey(array)
    if array.ndim not in (2, 3):
        raise CalipersError(
            f"pixels must be (rows, columns) or (frames, rows, columns), grey or RGB, not {array.shape}"
        )
    return plain_pixels(array if array.ndim == 3 else array[None])


def plain_pixels(frames: np.ndarray) -> np.ndarray:
    """(frames, rows, columns) in a type that OpenCV takes, with NaN and infinity as zero."""
    check_size(*frames.shape)
    if frames.dtype.kind == "b":
        return frames.astype(np.uint8) * np.uint8(255)
    if frames.dtype.kind in "iu" and frames.dtype.itemsize <= 2:
        return np.ascontiguousarray(frames, dtype=frames.dtype.newbyteorder("="))
    frames = np.ascontiguousarray(frames, dtype=np.float32)
    return frames if np.isfinite(frames).all() else np.nan_to_num(frames, nan=0, posinf=0, neginf=0)


def stack_frames(frames: Iterable[np.ndarray], count: int) -> np.ndarray:
    """Up to `count` frames of one size as `plain_pixels`, held just once. Floats that are all 8-bit levels shrink."""
    stack, filled = np.empty((0, 0, 0), np.uint8), 0
    for filled, frame in enumerate(islice(frames, count), start=1):
        plane = plain_pixels(frame[None])[0]
        if plane.dtype.kind == "f" and stack.dtype == np.uint8:
            levels = plane.clip(0, 255).astype(np.uint8)
            plane = levels if np.array_equal(levels, plane) else plane
        if filled == 1:
            stack = np.empty((count, *plane.shape), plane.dtype)
        elif plane.shape != stack.shape[1:]:
            raise CalipersError("the file is damaged: its frames differ in size")
        elif not np.can_cast(plane.dtype, stack.dtype):
            earlier, stack = stack[: filled - 1], np.empty(stack.shape, np.float32)
            stack[: filled - 1] = earlier
        stack[filled - 1] = plane
    return stack[:filled]
