"""Turn the files and folders that a user names into a list of inputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from calipers.images.folders import image_files, is_label_file, is_label_folder, visible_entries, walk
from calipers.images.formats import SUFFIXES, image_suffix
from calipers.images.stored_data import data_file, text_header


def find_inputs(
    paths: str | Path | Iterable[str | Path], series: bool = False, *, skip: Iterable[str | Path] = ()
) -> list[Path]:
    """The inputs under `paths`, each once, in natural order within a folder.

    A path that is named outright is always an input, even if it is missing, so that it gets its
    error. Folders are searched to any depth, passing over hidden files, side files, labels and the
    folders in `skip`. With `series`, a folder of DICOM slices is one input.
    """
    skipped = {Path(folder).resolve() for folder in skip}
    found: dict[str, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, (str, Path)) else paths):
        for item in _search(path, series, skipped) if path.is_dir() else [path]:
            found.setdefault(os.path.normpath(item.absolute()), item)
    return list(found.values())


def source_files(path: Path) -> list[Path]:
    """The files that an input's pixels come from: a series' slices, or a header and its data, or just the file."""
    if path.is_dir():
        return image_files(path)
    if SUFFIXES.get(image_suffix(path)) not in ("nrrd", "metaimage") or not path.is_file():
        return [path]
    if data := data_file(path, text_header(path)):
        return list(dict.fromkeys([path, data]))
    return list(filter(Path.is_file, visible_entries(path.parent)))  # a list or a pattern may mean any of them


def _search(root: Path, series: bool, skipped: set[Path]) -> Iterator[Path]:
    if root.resolve() in skipped:
        return
    for folder, files in walk(root, enter=lambda path: not is_label_folder(path) and path.resolve() not in skipped):
        if files is None:
            yield folder  # reading it gives the error
            continue
        images = [path for path in files if not is_label_file(path)]
        if series:
            from calipers.images.dicom_series import loose_slices

            if slices := set(loose_slices(images)):
                yield folder
                images = [path for path in images if path not in slices]
        yield from images
