"""Turn the files and folders that a user names into a list of inputs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from calipers.images.formats import SUFFIXES, format_by_content, image_stem, image_suffix
from calipers.images.stored_data import data_file, text_header

# Reference outlines that HC18, CAMUS and 3D Slicer keep beside their images.
_LABEL_ENDINGS = ("_annotation", "_gt", ".seg")
# The annotation server puts this file in its folder of labels.
LABELS_MARKER = ".calipers-labels.json"
_SYSTEM_NAMES = ("dicomdir", "__macosx")
_DATA_SUFFIXES = (".raw", ".zraw")


def find_inputs(
    paths: str | Path | Iterable[str | Path], series: bool = False, *, skip: Iterable[str | Path] = ()
) -> list[Path]:
    """The inputs under `paths`, each once, in natural order within a folder.

    A path that is named outright is always an input, even if it is missing, so that it gets its
    error. Folders are searched to any depth, passing over hidden files, side files and the folders
    in `skip`. With `series`, a folder of DICOM slices is one input.
    """
    skipped = {Path(folder).resolve() for folder in skip}
    found: dict[str, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, (str, Path)) else paths):
        for item in _search(path, series, skipped) if path.is_dir() else [path]:
            found.setdefault(os.path.normpath(item.absolute()), item)
    return list(found.values())


def image_files(folder: Path) -> list[Path]:
    """The image files directly in a folder, in natural order."""
    return [path for path in _visible(folder) if _is_image(path)]


def source_files(path: Path) -> list[Path]:
    """The files that an input's pixels come from: a series' slices, or a header and its data, or just the file."""
    if path.is_dir():
        return image_files(path)
    if SUFFIXES.get(image_suffix(path)) not in ("nrrd", "metaimage") or not path.is_file():
        return [path]
    if data := data_file(path, text_header(path)):
        return list(dict.fromkeys([path, data]))
    return [other for other in _visible(path.parent) if other.is_file()]  # a list or a pattern may mean any of them


def is_dicom(path: Path) -> bool:
    suffix = image_suffix(path)
    return SUFFIXES[suffix] == "dicom" if suffix else _format_or_none(path) == "dicom"


def natural_key(name: str) -> list[str | int]:
    """Sort "I2" before "I10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]


def _search(folder: Path, series: bool, skipped: set[Path]) -> Iterator[Path]:
    if folder.resolve() in skipped:
        return
    skipped = skipped | {folder.resolve()}  # a link back to a parent would loop
    try:
        entries = _visible(folder)
    except OSError:
        yield folder  # reading it gives the error
        return
    files = [path for path in entries if _is_image(path)]
    if series:
        from calipers.images.dicom_series import loose_slices

        if slices := set(loose_slices(files)):
            yield folder
            files = [path for path in files if path not in slices]
    yield from files
    for path in entries:
        if path.is_dir() and not os.path.lexists(path / LABELS_MARKER):
            yield from _search(path, series, skipped)


def _visible(folder: Path) -> list[Path]:
    paths = [path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in _SYSTEM_NAMES]
    return sorted(paths, key=lambda path: (natural_key(path.name), path.name))


def _is_image(path: Path) -> bool:
    if image_suffix(path):
        return not image_stem(path).lower().endswith(_LABEL_ENDINGS) and not path.is_dir()
    return path.suffix.lower() not in _DATA_SUFFIXES and path.is_file() and _format_or_none(path) == "dicom"


def _format_or_none(path: Path) -> str | None:
    try:
        return format_by_content(path)
    except OSError:
        return None
