"""Label files, written so that none is ever lost."""

import os
import re
import shutil
import threading
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from calipers.apps.store.studies import ServedCase
from calipers.apps.store.workspace import NotFoundError, file_name_for
from calipers.errors import CalipersError
from calipers.files import replacing
from calipers.images import Image, image_stem
from calipers.images.formats import image_suffix
from calipers.images.volumes import write_nifti

FINAL = "final"
_HISTORY = "history"
# We write the first. The others are for labels that were put there by hand or by another app.
_SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".png")


class LabelStore:
    """FOLDER/TAG/ID.nii.gz, with every version that was replaced or removed in FOLDER/history/TAG/ID/."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.Lock()

    def tags(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*") if path.is_dir() and _is_tag(path.name))

    def labelled(self, cases: list[ServedCase], tag: str = FINAL) -> list[ServedCase]:
        folder = self._tag_folder(tag)
        files = (path.relative_to(folder) for path in folder.rglob("*") if path.name.endswith(_SUFFIXES))
        stems = {(path.parent / image_stem(path)).as_posix().removesuffix(".seg") for path in files}
        return [case for case in cases if file_name_for(case.id) in stems]

    def find(self, case: ServedCase, tag: str = FINAL) -> Path | None:
        return next(self._files(case, tag), None)

    def path(self, case: ServedCase, tag: str, suffix: str) -> Path:
        return self._tag_folder(tag) / f"{file_name_for(case.id)}{suffix}"

    def history(self, case: ServedCase, tag: str) -> list[Path]:
        """Earlier versions, oldest first."""
        return sorted(path for path in self._history_folder(case, tag).glob("[!.]*") if path.is_file())

    def save(self, case: ServedCase, tag: str, mask: np.ndarray, image: Image) -> Path:
        """The label is on the disk when this returns. A crash before then leaves the one it replaces."""
        path = self.path(case, tag, _SUFFIXES[0])
        with self._lock:
            with replacing(path) as partial:
                write_nifti(mask, replace(image, nifti_header=None), partial)
                _flush(partial)
                earlier = self._archive(case, tag)
            _flush(path.parent)
            for old in set(earlier) - {path}:
                old.unlink()
        return path

    def remove(self, case: ServedCase, tag: str) -> None:
        with self._lock:
            earlier = self._archive(case, tag)
            if not earlier:
                raise NotFoundError(f"{case.id} has no label tagged {tag}")
            for old in earlier:
                old.unlink()

    def _archive(self, case: ServedCase, tag: str) -> list[Path]:
        """Copy a case's present label files to its history, and return them."""
        present = list(self._files(case, tag))
        for path in present:
            numbers = [int(old.name[:5]) for old in self.history(case, tag) if old.name[:5].isdigit()]
            number = max(numbers, default=0) + 1
            written = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
            copy = self._history_folder(case, tag) / f"{number:05}-{written:%Y%m%dT%H%M%SZ}{image_suffix(path)}"
            with replacing(copy) as partial:
                shutil.copyfile(path, partial)
                _flush(partial)
            _flush(copy.parent)
        return present

    def _files(self, case: ServedCase, tag: str) -> Iterator[Path]:
        return filter(Path.is_file, (self.path(case, tag, suffix) for suffix in _SUFFIXES))

    def _history_folder(self, case: ServedCase, tag: str) -> Path:
        return self.folder / _HISTORY / self._tag_folder(tag).name / file_name_for(case.id)

    def _tag_folder(self, tag: str) -> Path:
        if not _is_tag(tag):
            raise CalipersError(f"a label's tag must be a plain word, such as final or original, not {tag[:50]!r}")
        return self.folder / tag


def _is_tag(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name)) and name.lower() != _HISTORY


def _flush(path: Path) -> None:
    if path.is_dir() and os.name == "nt":  # Windows cannot open a folder
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
