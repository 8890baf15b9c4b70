"""A folder of DICOM files as an archive, for the demo and for working without a PACS."""

import json
import logging
import os
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import url2pathname

import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.utils import get_expected_length
from starlette.responses import Response

from calipers import systems
from calipers.apps.pacs import attributes
from calipers.apps.pacs.archive import LEVELS, Archive, ArchiveError, frame_response, multipart, path_of
from calipers.apps.pacs.attributes import Attributes, first_value, tag_of
from calipers.apps.store.workspace import NotFoundError, studies_folder
from calipers.images import dicom_tags as tags
from calipers.images.dicom_pixels import transfer_syntax
from calipers.images.formats import is_dicom
from calipers.outputs.dicom_common import save_instance

logger = logging.getLogger(__name__)

_FIRST_PIXEL_TAG = 0x7FE00000  # what follows is pixels, padding and stray delimiters
_MAX_BINARY_BYTES = 2**18
_NAMING = frozenset([*(key for _, key in LEVELS), attributes.MODALITY])


class _File(NamedTuple):
    """A file, as of the `stamp` of its size and time. `known` holds the tags that searches have asked for."""

    path: Path
    stamp: tuple[int, int]
    known: dict[str, Any]


class FolderArchive(Archive):
    """New files are found by each search for studies. Results are stored in the folder, under studies/."""

    def __init__(self, url: str) -> None:
        self.url, self._folder = url, folder_of(url)
        self._files: dict[Path, _File] = {}
        self._tree: dict[str, dict[str, dict[str, _File]]] = {}
        self._lock = threading.RLock()

    def search(
        self, *within: str, filters: Mapping[str, str] | None = None, fields: Collection[str] = (), expected: int = 0
    ) -> list[Attributes]:
        """It passes over the filters, which its callers check."""
        wanted = {*_NAMING, *fields}
        with self._lock:
            if not within or not self._files:
                self._index(wanted)
            found: list[Attributes] = []
            for branch in self._below(*within).values():
                files = _files_in(branch)
                described = _described(files[0], wanted)
                if not within:
                    modalities = {first_value(file.known, attributes.MODALITY) for file in files}
                    described[attributes.MODALITIES] = {"vr": "CS", "Value": sorted(modalities - {""})}
                    described[attributes.SERIES_IN_STUDY] = {"vr": "IS", "Value": [len(branch)]}
                    described[attributes.INSTANCES_IN_STUDY] = {"vr": "IS", "Value": [len(files)]}
                elif len(within) == 1:
                    described[attributes.INSTANCES_IN_SERIES] = {"vr": "IS", "Value": [len(files)]}
                found.append(described)
            return found

    def retrieve(self, study: str, series: str, instance: str) -> bytes:
        try:
            return self._below(study, series, instance).path.read_bytes()
        except OSError as error:
            raise NotFoundError(f"{instance} cannot be read from the folder: {error.strerror}") from error

    def store(self, dataset: Dataset) -> None:
        uids = dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SOPInstanceUID
        if not all(map(attributes.PLAIN_UID.fullmatch, uids)):
            raise ArchiveError("its study's UID cannot name a folder")
        with self._lock:
            self._add(self._tree, self._file(save_instance(dataset, self._folder / path_of(*uids)), _NAMING))

    def has(self, dataset: Dataset) -> bool:
        with suppress(NotFoundError):
            return self._below(
                dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SOPInstanceUID
            ).path.exists()
        return False

    def forward(self, path: str, query: str, accept: str) -> Response:
        parts = path.split("/")
        uids = parts[1:6:2]  # studies/UID/series/UID/instances/UID/frames/NUMBER
        if parts[-1] == "metadata":
            listed = [_metadata(file.path) for file in _files_in(self._below(*uids))]
            return Response(json.dumps([*filter(None, listed)]), media_type="application/dicom+json")
        if len(parts) == 6:
            body, kind = multipart(self.retrieve(*uids), "application/dicom")
            return Response(body, media_type=kind)
        if parts[6:-1] != ["frames"] or not re.fullmatch(r"\d{1,6}", parts[-1]):
            raise NotFoundError("a folder offers only searches, metadata, instances and frames")
        frames, syntax = _frames(*self._below(*uids)[:2])
        if not 1 <= int(parts[-1]) <= len(frames):
            raise NotFoundError(f"there is no frame {parts[-1]}")
        return frame_response(frames[int(parts[-1]) - 1], syntax)

    def _below(self, *uids: str) -> Any:
        with self._lock:
            if not self._files:
                self._index(_NAMING)
            branch: Any = self._tree
            for each in uids:
                if (branch := branch.get(each)) is None:
                    raise NotFoundError(f"the folder does not have {each}")
            return branch

    def _index(self, wanted: Collection[str]) -> None:
        tree: dict[str, Any] = defaultdict(dict)
        for folder, subfolders, names in os.walk(self._folder):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
                with suppress(OSError):
                    self._add(tree, self._file(path, wanted))
        self._tree = tree

    def _file(self, path: Path, wanted: Collection[str]) -> _File:
        stat, file = path.stat(), self._files.get(path)
        if file is None or file.stamp != (stat.st_size, stat.st_mtime_ns):
            file = self._files[path] = _File(path, (stat.st_size, stat.st_mtime_ns), {})
            if path.is_file() and is_dicom(path):
                _described(file, wanted)
        return file

    @staticmethod
    def _add(tree: dict[str, Any], file: _File) -> None:
        study, series, instance = (first_value(file.known, key) for _, key in LEVELS)
        if study and series and instance:
            tree.setdefault(study, {}).setdefault(series, {}).setdefault(instance, file)


def folder_of(url: str) -> Path:
    """The folder that a file: address names, typed plainly or escaped. It has no query or fragment."""
    typed = re.sub(r"^file://(localhost(?=/))?", "", url)
    if systems.IS_WINDOWS and not re.match(r"/|[A-Za-z]:", typed):  # file://server/share, as a mapped drive resolves to
        typed = f"//{typed}"
    escaped = url2pathname(typed.replace("#", "%23").replace("?", "%3F"))
    return studies_folder(typed if Path(typed).is_dir() and not Path(escaped).is_dir() else escaped)


def _files_in(branch: Any) -> list[_File]:
    return [branch] if isinstance(branch, _File) else [file for each in branch.values() for file in _files_in(each)]


def _described(file: _File, wanted: Collection[str]) -> dict[str, Any]:
    """Those of the wanted attributes that a file has. It is read again only for tags that are new."""
    if new := [tag for tag in wanted if tag not in file.known]:
        file.known.update(dict.fromkeys(new) | _metadata(file.path, new))
    return {tag: file.known[tag] for tag in wanted if file.known[tag]}


def _metadata(path: Path, wanted: Sequence[str] | None = None) -> dict[str, Any]:
    """A header in DICOM's JSON, without the attributes that are malformed. Empty if the file cannot be read."""
    try:
        dataset = tags.open_dicom(path, leave_pixels=True, keywords=wanted)
        described = {tag_of("AvailableTransferSyntaxUID"): {"vr": "UI", "Value": [_sent_as(dataset)]}}
    except Exception as error:  # pydicom fails in many ways
        logger.warning("%s cannot be read, and is passed over: %s", ascii(path.name), error)
        return {}
    for tag in [tag for tag in dataset.keys() if tag < _FIRST_PIXEL_TAG]:  # noqa: SIM118  # its values would be parsed
        with suppress(Exception):
            if not isinstance(dataset[tag].value, bytes) or len(dataset[tag].value) <= _MAX_BINARY_BYTES:
                element = dataset[tag].to_json_dict(None, 0)
                json.dumps(element, allow_nan=False)
                described[f"{tag:08X}"] = element
    return described


def _sent_as(dataset: Dataset) -> str:
    syntax = transfer_syntax(dataset)
    return uid.ExplicitVRLittleEndian if syntax == uid.DeflatedExplicitVRLittleEndian else syntax


@lru_cache(2)
def _frames(path: Path, stamp: tuple[int, int]) -> tuple[list[bytes], str]:
    """A file's frames as they are stored, and their transfer syntax. A viewer asks for one after another."""
    try:
        dataset = tags.open_dicom(path)
        count, pixels = tags.frame_count(dataset), dataset.PixelData
        if transfer_syntax(dataset).is_compressed:
            frames = [*generate_frames(pixels, number_of_frames=count)]
        elif dataset.BitsAllocated == 1:  # its frames need not end on a whole byte
            bits = np.unpackbits(
                np.frombuffer(pixels, np.uint8), count=count * dataset.Rows * dataset.Columns, bitorder="little"
            )
            frames = [np.packbits(frame, bitorder="little").tobytes() for frame in bits.reshape(count, -1)]
        else:
            size = get_expected_length(dataset) // count
            frames = [pixels[start : start + size] for start in range(0, len(pixels) - size + 1, size)]
    except Exception as error:
        raise NotFoundError(f"the image's frames cannot be read: {error}") from error
    return frames, _sent_as(dataset)
