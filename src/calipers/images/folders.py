"""Walking a user's folders, and telling their images from their labels."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from calipers.images.formats import image_stem, image_suffix, is_dicom
from calipers.systems import is_too_long

# The annotation server puts this file in its folder of labels. It names their task.
LABELS_MARKER = ".calipers-labels.json"
_LABEL_ENDING = re.compile(r"[_.-](annotation|gt|mask|label|seg)$", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r"masks?|labels?|labels-.+|labelst[rs]|annotations|segmentation(s|class)", re.IGNORECASE)
_SYSTEM_NAMES = ("dicomdir", "__macosx", "$recycle.bin", "system volume information")
DATA_SUFFIXES = (".raw", ".zraw")
_SERIES_NAME = re.compile(r"series-\d+(-echo\d+)?-[0-9a-f]{8}")


def walk(root: Path, enter: Callable[[Path], bool]) -> Iterator[tuple[Path, list[Path] | None]]:
    """`root` and the folders below it that `enter` accepts, each with its images and labels in natural order.

    A folder is visited once, and through a link only if nothing else leads there. One that cannot be listed has None.
    """
    visited: set[Path] = set()
    pending = [root]
    while pending:
        folder = pending.pop()
        if (real := folder.resolve()) in visited:
            continue
        visited.add(real)
        try:
            entries = visible_entries(folder)
        except OSError:
            yield folder, None
            continue
        yield folder, [path for path in entries if _holds_pixels(path)]
        for path in reversed(entries):
            if path.is_dir() and enter(path):
                pending.insert(0 if path.is_symlink() else len(pending), path)
            elif is_too_long(path) and not image_suffix(path) and not path.exists():  # it may be a folder of scans
                yield path, None


def image_files(folder: Path) -> list[Path]:
    """The image files directly in a folder, in natural order and without their labels."""
    return [path for path in visible_entries(folder) if _holds_pixels(path) and not is_label_file(path)]


def dicom_files(folder: Path) -> list[Path]:
    """Those of a folder's `image_files` that are DICOM."""
    return list(filter(is_dicom, image_files(folder)))


def series_folder(path: Path) -> Path | None:
    """The folder that an input's slices are in: the input itself, or the folder of a series that it names."""
    if path.is_dir():
        return path
    is_named = _SERIES_NAME.fullmatch(path.name) and not path.exists() and path.parent.is_dir()
    return path.parent if is_named else None


def visible_entries(folder: Path) -> list[Path]:
    """What a folder holds, in natural order and without hidden and system files."""
    return sorted(filter(is_visible, folder.iterdir()), key=lambda path: (natural_key(path.name), path.name))


def is_visible(path: Path) -> bool:
    return path.name[0] != "." and path.name.lower() not in _SYSTEM_NAMES


def is_label_file(path: Path) -> bool:
    """Whether a file is named as a label, such as a_mask.png, a_gt.nii.gz or a.seg.nrrd."""
    return bool(_LABEL_ENDING.search(image_stem(path)))


def is_label_folder(folder: Path) -> bool:
    """Whether a folder holds labels, as masks/, labels/ and labels-TASK/ do."""
    return bool(_LABEL_FOLDER.fullmatch(folder.name)) or os.path.lexists(folder / LABELS_MARKER)


def labelled_stem(path: Path) -> str:
    """The stem that a label shares with its image."""
    return _LABEL_ENDING.sub("", image_stem(path))


def natural_key(name: str) -> list[str | int]:
    """Sort "I2" before "I10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]


def _holds_pixels(path: Path) -> bool:
    if image_suffix(path):
        return not path.is_dir()
    return path.suffix.lower() not in DATA_SUFFIXES and path.is_file() and is_dicom(path)
