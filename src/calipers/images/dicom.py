"""One DICOM file: a still, a clip, or an enhanced multi-frame volume."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from calipers.images import dicom_tags as tags
from calipers.images.calibration import Calibration, Region, Spacing, filled_in, same_scale, shared_calibration
from calipers.images.dicom_geometry import affine_of, pixel_spacing, plane_of, stack_planes, stated_slice_spacing
from calipers.images.dicom_pixels import frame_shape, read_grey_frames
from calipers.images.exam_header import study_of
from calipers.images.image import Image, Rhythm

# The enumerated values of DICOM PS3.3 C.8.5.5.
SPATIAL_FORMAT_2D = 1
DATA_TYPE_TISSUE = 1
UNITS_CM = 3
_DATA_TYPES_OVER_TISSUE = (0, 2)  # unspecified, colour flow
_BOUNDS = ("RegionLocationMinX0", "RegionLocationMinY0", "RegionLocationMaxX1", "RegionLocationMaxY1")
# Scanners overshoot the last pixel by a few. A region any larger describes the picture before it was resized.
_REGION_OVERSHOOT = 1.02
# Regions that end this far short of both far edges may describe the picture before it was enlarged.
_REGION_SHORTFALL = 0.98
_ASPECT_TOLERANCE = 0.02
_MARGIN_PX = (3, 9)
_DARK_LEVEL = 4
_SHARE_THAT_SPILLS = 0.15
_HEART_RATES_BPM = (25, 230)  # without an ECG, scanners write 0 or 255


def read_dicom(path: Path) -> Image:
    dataset = tags.open_dicom(path)
    stored = read_grey_frames(dataset, path)
    image = described(dataset, stored.pixels, stored.pixel_aspect)
    count = len(image.pixels)
    if count == 1:
        return image
    planes = [plane for frame in range(count) if (plane := plane_of(dataset, frame))]
    if len(planes) == count and any((plane.position != planes[0].position).any() for plane in planes):
        order, step = stack_planes(planes, [f"frame {frame + 1}" for frame in range(count)])
        pixels = image.pixels[order] if (np.diff(order) < 0).any() else image.pixels
        affine = affine_of(planes[order[0]], pixel_spacing(dataset), step)
        return replace(image, pixels=pixels, affine=affine, slice_spacing_mm=float(step @ planes[0].normal))
    return replace(image, frame_times_ms=_frame_times_ms(dataset, count), rhythm=_rhythm(dataset))


def described(dataset: Dataset, pixels: np.ndarray, video_aspect: float = 1.0) -> Image:
    """`pixels` with the calibration and geometry of the first frame of `dataset`."""
    plane = plane_of(dataset)
    calibration, regions = _calibration(dataset, pixels[0], placed=plane is not None)
    return Image(
        pixels,
        affine_of(plane, pixel_spacing(dataset), stated_slice_spacing(dataset) or 1.0),
        calibration,
        regions,
        pixel_aspect=_pixel_aspect(dataset) or video_aspect,
        oriented=plane is not None,
        modality=tags.text(dataset, "Modality"),
        patient=tags.text(dataset, "PatientID"),
        study=study_of(dataset),
    )


def _pixel_aspect(dataset: Dataset) -> float | None:
    sizes = tags.numbers(dataset, "PixelAspectRatio", 2)  # vertical first
    return float(sizes[1] / sizes[0]) if sizes is not None and (sizes > 0).all() else None


def _calibration(dataset: Dataset, frame: np.ndarray, placed: bool) -> tuple[Calibration, tuple[Region, ...]]:
    listed = tags.items(dataset, "SequenceOfUltrasoundRegions")
    tissue = _regions(listed, (DATA_TYPE_TISSUE,))
    regions = tissue or _regions(listed, _DATA_TYPES_OVER_TISSUE)
    rows, columns = frame_shape(dataset)
    stale = any(max(region.max_x / columns, region.max_y / rows) > _REGION_OVERSHOOT for region in regions)
    if tissue and _was_enlarged(frame, listed):
        why = "the picture is larger than its ultrasound region, so it may have been enlarged after calibration"
        return replace(Calibration.unknown(why), doubt=f"{why}: give its pixel size"), ()
    if regions and not stale:
        return shared_calibration(regions), regions

    spacing_mm = pixel_spacing(dataset)
    # A PixelSpacing that repeats a stale region's scale is as stale as the region.
    if stale and (spacing_mm is None or any(same_scale(spacing_mm, region.spacing_mm) for region in regions)):
        return Calibration.unknown(
            "the ultrasound region is larger than the image, which has been resized or cropped"
        ), ()
    if spacing_mm is None:
        return Calibration.unknown("no ultrasound region is a 2D picture in centimetres" if listed else ""), ()
    scanned = placed and tags.text(dataset, "Modality") not in ("US", "OT", "")
    if not scanned and (why := filled_in(spacing_mm)):
        return Calibration.unknown(why), ()
    return Calibration(spacing_mm, "pixel spacing", _doubt_of_shape(dataset, spacing_mm)), ()


def _doubt_of_shape(dataset: Dataset, spacing_mm: Spacing) -> str:
    aspect = _pixel_aspect(dataset) or 1.0  # 1:1 is filled in by default, and says nothing
    if aspect == 1 or abs(spacing_mm[0] / spacing_mm[1] / aspect - 1) < _ASPECT_TOLERANCE:
        return ""
    return "the header's PixelSpacing and PixelAspectRatio disagree: give the pixel's width and height"


def _was_enlarged(frame: np.ndarray, listed: list[Dataset]) -> bool:
    """Whether the regions are a small copy of the screen, or tissue spills more over their far edges."""
    bounds = np.array([[tags.number(item, keyword) for keyword in _BOUNDS] for item in listed], int).clip(0)
    (left, top), (right, bottom) = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0) + 1
    shares = right / frame.shape[1], bottom / frame.shape[0]
    if max(shares) > _REGION_SHORTFALL:
        return False
    if left == top == 0 and abs(shares[0] - shares[1]) < 0.01:
        return True
    across, down = frame[top:bottom], frame[:, left:right].T
    near, far = _MARGIN_PX
    before = (lines[:, max(start - far, 0) : max(start - near, 0)] for lines, start in ((across, left), (down, top)))
    after = (lines[:, end + near : end + far] for lines, end in ((across, right), (down, bottom)))
    return max(map(_share_with_tissue, after)) - max(map(_share_with_tissue, before)) > _SHARE_THAT_SPILLS


def _share_with_tissue(margin: np.ndarray) -> float:
    """Speckle fills a margin's width and changes both ways, unlike a background, a grey bar or text."""
    if min(margin.shape) < 2:
        return 0.0
    inner = margin[1:, 1:]
    changes = (inner != margin[:-1, 1:]) & (inner != margin[1:, :-1])
    return float(((inner > _DARK_LEVEL).all(axis=1) & (changes.mean(axis=1) > 0.5)).mean())


def _regions(listed: list[Dataset], data_types: tuple[int, ...]) -> tuple[Region, ...]:
    regions = []
    for item in listed:
        units = tags.number(item, "PhysicalUnitsXDirection"), tags.number(item, "PhysicalUnitsYDirection")
        if (
            tags.number(item, "RegionSpatialFormat") != SPATIAL_FORMAT_2D
            or tags.number(item, "RegionDataType") not in data_types
            or units != (UNITS_CM, UNITS_CM)
        ):
            continue
        x_mm, y_mm = (10 * abs(tags.number(item, f"PhysicalDelta{axis}")) for axis in "XY")
        min_x, min_y, max_x, max_y = (int(tags.number(item, keyword)) for keyword in _BOUNDS)
        if x_mm and y_mm and min_x < max_x and min_y < max_y:
            regions.append(Region(min_x, min_y, max_x, max_y, (x_mm, y_mm)))
    return tuple(regions)


def _frame_times_ms(dataset: Dataset, count: int) -> np.ndarray | None:
    increments = tags.numbers(dataset, "FrameTimeVector")
    # The standard starts the vector with a zero, which some scanners leave out.
    if increments is not None and len(increments) in (count, count - 1) and (increments[1 - count :] > 0).all():
        return np.cumsum([0.0, *increments[1 - count :]])
    if (frame_ms := tags.number(dataset, "FrameTime")) > 0:
        return np.arange(count) * frame_ms
    rate = tags.number(dataset, "CineRate")  # RecommendedDisplayFrameRate may be slow motion
    return np.arange(count) * 1000 / rate if rate > 0 else None


def _rhythm(dataset: Dataset) -> Rhythm:
    rate_bpm, waves_ms = tags.number(dataset, "HeartRate"), tags.numbers(dataset, "RWaveTimeVector")
    return Rhythm(
        rate_bpm if _HEART_RATES_BPM[0] <= rate_bpm <= _HEART_RATES_BPM[1] else None,
        () if waves_ms is None else tuple(waves_ms.tolist()),
    )
