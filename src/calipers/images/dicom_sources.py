"""The DICOM instance and frame that each of an image's frames or slices came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset, uid

from calipers.errors import CalipersError
from calipers.images import dicom_tags as tags
from calipers.images.dicom_geometry import plane_of, stack_planes
from calipers.images.finding import source_files
from calipers.images.formats import is_dicom
from calipers.images.image import Image

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")


@dataclass(frozen=True, eq=False)
class SourceFrame:
    """An instance's header, and a frame of it counted from one, as DICOM does."""

    header: Dataset
    number: int

    @property
    def instance_uid(self) -> str:
        return tags.text(self.header, "SOPInstanceUID")

    @property
    def is_multi_frame(self) -> bool:
        """Whether a reference to it names the frame."""
        kind = uid.UID(self.header.SOPClassUID).name
        return tags.frame_count(self.header) > 1 or "Multi-frame" in kind or "Enhanced" in kind


def source_frames(image: Image) -> list[SourceFrame]:
    """One for each of `image.pixels`, in that order."""
    if image.path is None or not image.format.startswith("dicom"):
        raise CalipersError(f"DICOM results must refer to a DICOM image, and this one is {image.format.upper()}")
    headers = _headers(image.slice_files or [image.path])
    if image.slice_files:
        return [SourceFrame(header, 1) for header in headers]
    order = list(range(len(image.pixels)))
    if image.slice_spacing_mm and all(planes := [plane_of(headers[0], frame) for frame in order]) and len(order) > 1:
        order = stack_planes([*filter(None, planes)], [f"frame {frame + 1}" for frame in order])[0].tolist()
    return [SourceFrame(headers[0], frame + 1) for frame in order]


def source_instances(path: Path) -> list[SourceFrame]:
    """The first frame of each instance of an input, in no order, without reading its pixels."""
    files = source_files(path)
    if not all(map(is_dicom, files)):
        raise CalipersError(f"DICOM results must refer to a DICOM image, and {path.name} is not one")
    return [SourceFrame(header, 1) for header in _headers(files)]


def _headers(files: Sequence[Path]) -> list[Dataset]:
    headers = [tags.open_dicom(path, leave_pixels=True) for path in files]
    if missing := [keyword for keyword in _UIDS if not all(tags.text(header, keyword) for header in headers)]:
        raise CalipersError(f"the DICOM image has no {missing[0]}, so nothing can refer to it")
    return headers
