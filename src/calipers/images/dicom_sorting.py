"""Sort the DICOM files of one folder into series, whole images, and what is not worth a row."""

from __future__ import annotations

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from pydicom import Dataset

from calipers.files import version_of
from calipers.images import dicom_tags as tags
from calipers.images.dicom_geometry import DIRECTION_TOLERANCE, Plane, plane_of
from calipers.images.dicom_pixels import frame_shape, is_non_image_object, storage_class

NOT_IMAGES = "DICOM files that are not images"
_LOCALISERS = "DICOM localisers and single views"
_LOCALISER_WORDS = re.compile(r"locali[sz]er|scout|survey|3.?pl(ane)?.?loc", re.IGNORECASE)
# What tells apart the volumes of one series, such as its echoes, or its water and fat images.
_VOLUME_KEYWORDS = (
    *("EchoNumbers", "EchoTime", "ImageType", "TemporalPositionIdentifier"),
    *("DiffusionBValue", "AcquisitionNumber", "TriggerTime"),
)
_SORTING_KEYWORDS = (
    *_VOLUME_KEYWORDS,
    *("SOPClassUID", "Modality", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "Rows", "Columns"),
    *("NumberOfFrames", "ImagePositionPatient", "ImageOrientationPatient"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)
_MIN_SLICES = 3
_MAX_LOCALISER_SLICES = 15  # in each of its planes


@dataclass(frozen=True, eq=False)
class DicomFile:
    """A file and its header, which is empty if it cannot be read."""

    path: Path
    dataset: Dataset

    @classmethod
    def open(cls, path: Path, keywords: Sequence[str] | None = None) -> DicomFile:
        try:
            return cls(path, tags.open_dicom(path, leave_pixels=True, keywords=keywords))
        except Exception:  # a damaged file gets its error when it is read
            return cls(path, Dataset())

    @cached_property
    def plane(self) -> Plane | None:
        return plane_of(self.dataset)

    def text(self, keyword: str) -> str:
        return tags.text(self.dataset, keyword)


@dataclass
class SortedFolder:
    """What a folder's DICOM files are.

    Attributes:
        series: The slices of each volume, by its name.
        whole: Files that are inputs by themselves.
        passed_over: How many others there are of each kind.
    """

    series: dict[str, list[Path]] = field(default_factory=dict)
    whole: list[Path] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)


def sort_folder(files: Sequence[Path]) -> SortedFolder:
    """`sort_files` for paths. It is remembered until one of them changes, since each series asks again."""
    return _sort_stamped(tuple((path, _stamp(path)) for path in files))


def sort_files(files: Sequence[DicomFile]) -> SortedFolder:
    result, slices, damaged = SortedFolder(), [], []
    for file in _without_links(files):
        if is_non_image_object(file.dataset):
            result.passed_over[NOT_IMAGES] += 1
        elif not all(frame_shape(file.dataset)):
            damaged.append(file.path)
        elif _is_marked_as_localiser(file):
            result.passed_over[_LOCALISERS] += 1
        elif _is_slice(file):
            slices.append(file)
        else:
            result.whole.append(file.path)

    for series in _grouped(slices, lambda file: file.text("SeriesInstanceUID")):
        for number, stack in enumerate(_stacks(series)):
            for volume, labels in _volumes(stack):
                result.series[_name(volume[0], [number, *labels])] = [file.path for file in volume]
    if result.series:
        result.passed_over[_LOCALISERS] += len(slices) - sum(map(len, result.series.values()))
    elif len(slices) > 1:  # reading them says what is wrong with them
        result.series[_name(slices[0], [])] = [file.path for file in slices]
    else:
        result.whole += [file.path for file in slices]

    # A damaged file may be a series' last slice, whose loss nothing else would show.
    owner = next(iter(result.series.values())) if len(result.series) == 1 else result.whole
    owner += damaged
    return result


@lru_cache(maxsize=256)
def _sort_stamped(files: tuple[tuple[Path, object], ...]) -> SortedFolder:
    return sort_files([DicomFile.open(path, _SORTING_KEYWORDS) for path, _ in files])


def _stamp(path: Path) -> object:
    try:
        return version_of(path)
    except OSError:
        return None


def _without_links(files: Sequence[DicomFile]) -> list[DicomFile]:
    """Each file once, however many links in the folder lead to it."""
    if not any(file.path.is_symlink() for file in files):
        return list(files)
    return list({file.path.resolve(): file for file in files}.values())


def _is_slice(file: DicomFile) -> bool:
    modality = file.text("Modality")
    return tags.frame_count(file.dataset) == 1 and modality != "US" and (modality in ("MR", "CT") or bool(file.plane))


def _is_marked_as_localiser(file: DicomFile) -> bool:
    words = file.text("ImageType") + file.text("SeriesDescription")
    return bool(_LOCALISER_WORDS.search(words)) and file.text("Modality") != "US"


def _stacks(series: list[DicomFile]) -> list[list[DicomFile]]:
    """A series' sets of parallel slices, without localisers, reference pictures and screen captures."""
    if not all(file.plane for file in series):
        is_capture = "Secondary Capture" in storage_class(series[0].dataset)
        return [] if is_capture or len(series) < _MIN_SLICES else [series]
    stacks, directions = [], np.array([file.plane.directions for file in series if file.plane])
    left = np.arange(len(series))
    while len(left):
        parallel = np.abs(directions[left] - directions[left[0]]).max(axis=(1, 2)) <= DIRECTION_TOLERANCE
        stacks.append([series[index] for index in left[parallel]])
        left = left[~parallel]
    stacks = [stack for stack in stacks if len(stack) >= _MIN_SLICES]
    if len(stacks) >= 3:
        return [stack for stack in stacks if len(stack) > _MAX_LOCALISER_SLICES]
    return stacks


def _volumes(stack: list[DicomFile]) -> list[tuple[list[DicomFile], list[str]]]:
    """Slices that share positions, split by the first tags that tell them apart. Each part has its tags' values."""
    positions = {tuple(file.plane.position.round(2)) for file in stack if file.plane}
    if 0 < len(positions) < len(stack):
        for keyword in _VOLUME_KEYWORDS:
            parts = _grouped(stack, lambda file, keyword=keyword: file.text(keyword))  # type: ignore[misc]
            if len(parts) > 1 and min(map(len, parts)) >= _MIN_SLICES:
                return [
                    (volume, [part[0].text(keyword), *labels]) for part in parts for volume, labels in _volumes(part)
                ]
    return [(stack, [])]


def _grouped(files: Sequence[DicomFile], key: Callable[[DicomFile], str]) -> list[list[DicomFile]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())


def _name(first: DicomFile, labels: Sequence[object]) -> str:
    """Such as "series-5-echo2-3fa9c1d0". It depends on no other series, and holds nothing about the patient."""
    number, echo = (abs(int(tags.number(first.dataset, keyword))) for keyword in ("SeriesNumber", "EchoNumbers"))
    digest = hashlib.sha256(ascii([first.text("SeriesInstanceUID"), *labels]).encode()).hexdigest()[:8]
    return f"series-{number}-echo{echo}-{digest}" if echo and len(labels) > 1 else f"series-{number}-{digest}"
