"""Write synthetic pictures as valid DICOM, for phantoms and tests. The same input gives the same bytes."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from calipers.images.calibration import as_spacing
from calipers.images.dicom import DATA_TYPE_TISSUE, SPATIAL_FORMAT_2D, UNITS_CM
from calipers.images.image import LPS_TO_RAS, voxel_sizes

_EMPTY_BUT_REQUIRED = (
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "ReferringPhysicianName",
    "StudyID",
    "AccessionNumber",
    "Laterality",
)


def write_ultrasound(
    path: str | Path,
    pixels: np.ndarray,
    spacing_mm: ArrayLike,
    *,
    frame_time_ms: float = 1000 / 30,
    region: tuple[int, int, int, int] | None = None,
    jpeg_quality: int | None = None,
    description: str = "Synthetic phantom",
    header: Mapping[str, str] | None = None,
) -> Path:
    """Write a uint8 still (rows, columns) or clip (frames, rows, columns) with one calibrated tissue region.

    `spacing_mm` is one number or (x, y). `region` is (min x, min y, max x, max y), by default the
    whole picture. With `jpeg_quality`, frames are compressed as baseline JPEG. `header` has further tags
    by their keywords.
    """
    frames = pixels[None] if pixels.ndim == 2 else pixels
    if frames.dtype != np.uint8 or frames.ndim != 3:
        raise ValueError(f"pixels must be 2D or 3D uint8, not {pixels.ndim}D {pixels.dtype}")
    count, rows, columns = frames.shape
    storage_class = uid.UltrasoundMultiFrameImageStorage if count > 1 else uid.UltrasoundImageStorage
    dataset = _synthetic_instance(storage_class, "US", frames, _fingerprint(frames), 1, description)
    dataset.PatientOrientation = ""
    for keyword, value in (header or {}).items():
        setattr(dataset, keyword, value)
    dataset.SequenceOfUltrasoundRegions = [tissue_region(region or (0, 0, columns - 1, rows - 1), spacing_mm)]
    if count > 1:
        dataset.NumberOfFrames = count
        dataset.FrameIncrementPointer = Tag("FrameTime")
        dataset.FrameTime = format_number_as_ds(float(frame_time_ms))
    if jpeg_quality is not None:
        options = (cv2.IMWRITE_JPEG_QUALITY, jpeg_quality)
        dataset.PixelData = encapsulate([cv2.imencode(".jpg", frame, options)[1].tobytes() for frame in frames])
        dataset.LossyImageCompression, dataset.LossyImageCompressionMethod = "01", "ISO_10918_1"
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return _save(dataset, Path(path))


def write_mr_series(
    folder: str | Path, voxels: np.ndarray, affine: np.ndarray, *, description: str = "Synthetic phantom"
) -> list[Path]:
    """Write (slices, rows, columns) as 16-bit slices I1.dcm, I2.dcm and so on. `affine` leads to RAS millimetres."""
    to_lps, sizes_mm, fingerprint = LPS_TO_RAS @ affine, voxel_sizes(affine), _fingerprint(voxels)
    paths = []
    for index, plane in enumerate(voxels.astype(np.uint16)):
        dataset = _synthetic_instance(uid.MRImageStorage, "MR", plane[None], fingerprint, index + 1, description)
        dataset.FrameOfReferenceUID = uid.generate_uid(entropy_srcs=[fingerprint, "frame of reference"])
        dataset.ImagePositionPatient = _decimals((to_lps @ (0, 0, index, 1))[:3])
        dataset.ImageOrientationPatient = _decimals((to_lps[:3, :2] / sizes_mm[:2]).T.ravel())
        dataset.PixelSpacing = _decimals(sizes_mm[1::-1])
        dataset.SliceThickness = _decimals(sizes_mm[2:])
        dataset.ScanningSequence, dataset.SequenceVariant, dataset.MRAcquisitionType = "RM", "NONE", "3D"
        for keyword in (
            "PositionReferenceIndicator",
            "PatientPosition",
            "ScanOptions",
            "RepetitionTime",
            "EchoTime",
            "EchoTrainLength",
        ):
            setattr(dataset, keyword, None)
        paths.append(_save(dataset, Path(folder) / f"I{index + 1}.dcm"))
    return paths


def tissue_region(bounds: tuple[int, int, int, int], spacing_mm: ArrayLike) -> Dataset:
    """An item of SequenceOfUltrasoundRegions. `bounds` is (min x, min y, max x, max y)."""
    item = Dataset()
    item.RegionSpatialFormat, item.RegionDataType, item.RegionFlags = SPATIAL_FORMAT_2D, DATA_TYPE_TISSUE, 2
    item.RegionLocationMinX0, item.RegionLocationMinY0, item.RegionLocationMaxX1, item.RegionLocationMaxY1 = bounds
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = UNITS_CM
    item.PhysicalDeltaX, item.PhysicalDeltaY = (size_mm / 10 for size_mm in as_spacing(spacing_mm))
    return item


def _synthetic_instance(
    storage_class: uid.UID, modality: str, frames: np.ndarray, fingerprint: str, number: int, description: str
) -> Dataset:
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.Modality = storage_class, modality
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SOPInstanceUID = (
        uid.generate_uid(entropy_srcs=[fingerprint, level]) for level in ("study", "series", f"instance {number}")
    )
    dataset.PatientName, dataset.PatientID = "Synthetic^Phantom", f"PHANTOM-{fingerprint[:8]}"
    dataset.Manufacturer, dataset.SeriesDescription = "Calipers", description
    dataset.ImageType = ["DERIVED", "SECONDARY", "OTHER"] if modality == "MR" else ["DERIVED", "SECONDARY"]
    dataset.SeriesNumber, dataset.InstanceNumber = 1, number
    for keyword in _EMPTY_BUT_REQUIRED:
        setattr(dataset, keyword, "")
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.Rows, dataset.Columns = frames.shape[1:]
    dataset.BitsAllocated = dataset.BitsStored = 8 * frames.itemsize
    dataset.HighBit, dataset.PixelRepresentation = dataset.BitsStored - 1, 0
    dataset.PixelData = frames.tobytes()
    return dataset


def _fingerprint(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()


def _decimals(values: np.ndarray) -> list[str]:
    return [f"{value:.9g}" for value in values]


def _save(dataset: Dataset, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path
