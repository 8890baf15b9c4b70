"""Label files, written so that none is ever lost, and moved so that each stays with its image."""

import logging
import re
import shutil
import threading
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import numpy as np

from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import NotFoundError
from calipers.datasets.submitted import (
    FINAL,
    SET_ASIDE,
    SUFFIXES,
    Record,
    StoredLabel,
    file_name_for,
    label_named,
    labels_in,
    placed,
    versions_of,
)
from calipers.errors import CalipersError
from calipers.files import flush, json_bytes, move, remove, replacing
from calipers.images import Image
from calipers.images.content import files_checksum, stamp
from calipers.images.formats import image_suffix
from calipers.images.volumes import write_nifti

logger = logging.getLogger(__name__)

ORIGINAL = "original"
_HISTORY = "history"


class LabelStore:
    """FOLDER/TAG/ID.nii.gz, with every version that was replaced or removed in FOLDER/history/TAG/ID/.

    A label whose name has gone to another image waits in FOLDER/set-aside/TAG/ until its own image is back.
    """

    def __init__(self, folder: Path, studies: Studies) -> None:
        self.folder, self._studies = folder, studies
        self._lock = threading.RLock()
        self._seen: dict[tuple[str, str], object] = {}  # each case's image, when a tag's labels were last placed

    def tags(self) -> list[str]:
        return sorted(path.name for path in self.folder.glob("*") if path.is_dir() and _is_tag(path.name))

    def labelled(self, cases: list[ServedCase], tag: str = FINAL) -> list[ServedCase]:
        names = self._follow_images(tag)
        return [case for case in cases if file_name_for(case.id) in names]

    def find(self, case: ServedCase, tag: str = FINAL) -> StoredLabel | None:
        """The label that was drawn on the image that the case holds now."""
        folder, name = self._tag_folder(tag), file_name_for(case.id)
        with self._lock:
            label = label_named(folder, name)
            is_settled = self._seen.get((tag, case.id)) == self._state_of(case)
            if is_settled and (label is None or self._is_on(label, case)):
                return label
            self._studies.rescan()
            self._follow_images(tag)
            return label_named(folder, name)

    def placed(self, tag: str = FINAL) -> dict[ServedCase, StoredLabel]:
        """The labelled cases. It moves nothing, so it is for any process."""
        cases = {file_name_for(case.id): case for case in self._studies.cases()}
        images = {name: case.path for name, case in cases.items()}
        found = placed(self.folder, self._tag_folder(tag).name, images, self._studies.contents)
        return {case: found[name] for name, case in cases.items() if name in found}

    def notices(self) -> dict[str, str]:
        """A sentence about each final label that was set aside, by the `file_name_for` the id that it had."""
        aside = labels_in(self.folder / SET_ASIDE / FINAL)
        return {label.name.rpartition("~")[0]: _notice(label.path.relative_to(self.folder.parent)) for label in aside}

    def notice(self, case: ServedCase) -> str:
        """Why a case has lost its label, if it has."""
        return "" if self.find(case) else self.notices().get(file_name_for(case.id), "")

    def history(self, case: ServedCase, tag: str) -> list[Path]:
        """Earlier versions, oldest first."""
        return self._history(self._tag_folder(tag), file_name_for(case.id))

    def save(self, case: ServedCase, tag: str, mask: np.ndarray, image: Image, record: Record) -> StoredLabel:
        """The label is on the disk when this returns. A crash before then leaves the one it replaces."""
        folder, name = self._tag_folder(tag), file_name_for(case.id)
        path = folder / f"{name}{SUFFIXES[0]}"
        with self._lock:
            self.find(case, tag)  # another image's label makes way
            with replacing(path) as partial:
                write_nifti(mask, replace(image, nifti_header=None), partial)
                flush(partial)
                checksum = files_checksum(partial)
                earlier = self._archive(folder, name)
                _add_versions(folder, name, {checksum: record.as_json()})
            flush(path.parent)
            for old in set(earlier) - {path}:
                remove(old)
        return StoredLabel(name, path, checksum, record)

    def remove(self, case: ServedCase, tag: str) -> None:
        with self._lock:
            if not self.find(case, tag):
                raise NotFoundError(f"{case.id} has no label tagged {tag}")
            for old in self._archive(self._tag_folder(tag), file_name_for(case.id)):
                remove(old)

    def _state_of(self, case: ServedCase) -> object:
        """Changes with the file, and when its pixels are first read."""
        return stamp(case.path), self._studies.contents.kept.get(str(case.path))

    def _is_on(self, label: StoredLabel, case: ServedCase) -> bool:
        drawn_on = label.record.image
        return bool(drawn_on and self._studies.contents.holds(case.path, drawn_on) is not False)

    def _follow_images(self, tag: str) -> set[str]:
        """Give each label its image's present name, and return those names. A crash at any step loses nothing."""
        folder, aside = self._tag_folder(tag), self.folder / SET_ASIDE / tag
        with self._lock:
            states = {case: self._state_of(case) for case in self._studies.cases()}
            found = self.placed(tag)
            names = {case: file_name_for(case.id) for case in states}
            staying = {names[case] for case, label in found.items() if _lies_at(label, folder, names[case])}
            taken = set(names.values()) - staying
            displaced = {}
            for label in labels_in(folder):
                if label.name in taken and (drawn_on := label.record.image):
                    displaced[label.path] = self._move(label, aside, f"{label.name}~{drawn_on.pixels[:8]}")
            for case, label in found.items():
                if names[case] not in staying:
                    self._move(displaced.pop(label.path, label), folder, names[case])
                elif not label.record.image:
                    with suppress(CalipersError):  # it is not fetched yet, or cannot be read
                        record = label.record._replace(image=self._studies.contents.of(case.path))
                        _add_versions(folder, label.name, {label.checksum: record.as_json()})
            for label in displaced.values():
                logger.warning("%s: %s", label.name.rpartition("~")[0], _notice(label.path))
            self._seen |= {(tag, case.id): state for case, state in states.items()}
            self._studies.save_contents()
            return {names[case] for case in found}

    def _move(self, label: StoredLabel, folder: Path, name: str) -> StoredLabel:
        """Its records go first, and its history last."""
        source = label.path.parents[label.name.count("/")]
        path = folder / f"{name}{label.path.name.removeprefix(Path(label.name).name)}"
        if len(files := _files(source, label.name)) > 1:  # those in other formats would surface as the new image's
            self._archive(source, label.name)
        for old in [*files[1:], *self._archive(folder, name)]:
            remove(old)
        _add_versions(folder, name, versions_of(source, label.name))
        move(label.path, path)
        flush(path.parent)
        remove(source / f"{label.name}.json")
        for old in self._history(source, label.name):
            new = self._next_in_history(folder, name, old.name.partition("-")[2] or old.name)
            new.parent.mkdir(parents=True, exist_ok=True)
            move(old, new)
        with suppress(OSError):
            self._history_folder(source, label.name).rmdir()
        return label._replace(name=name, path=path)

    def _archive(self, folder: Path, name: str) -> list[Path]:
        """Copy a label's present files to its history, and return them."""
        present = _files(folder, name)
        for path in present:
            written = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
            copy = self._next_in_history(folder, name, f"{written:%Y%m%dT%H%M%SZ}{image_suffix(path)}")
            with replacing(copy) as partial:
                shutil.copyfile(path, partial)
                flush(partial)
            flush(copy.parent)
        return present

    def _next_in_history(self, folder: Path, name: str, ending: str) -> Path:
        numbers = [int(old.name[:5]) for old in self._history(folder, name) if old.name[:5].isdigit()]
        return self._history_folder(folder, name) / f"{max(numbers, default=0) + 1:05}-{ending}"

    def _history(self, folder: Path, name: str) -> list[Path]:
        return sorted(path for path in self._history_folder(folder, name).glob("[!.]*") if path.is_file())

    def _history_folder(self, folder: Path, name: str) -> Path:
        return self.folder / _HISTORY / folder.relative_to(self.folder) / name

    def _tag_folder(self, tag: str) -> Path:
        if not _is_tag(tag):
            raise CalipersError(f"a label's tag must be a plain word, such as final or original, not {tag[:50]!r}")
        return self.folder / tag


def _notice(path: Path) -> str:
    return f"the image was replaced, so the earlier one's label was set aside as {path.as_posix()}"


def _lies_at(label: StoredLabel, folder: Path, name: str) -> bool:
    return label.name == name and label.path.is_relative_to(folder)


def _files(folder: Path, name: str) -> list[Path]:
    return [path for suffix in SUFFIXES if (path := folder / f"{name}{suffix}").is_file()]


def _add_versions(folder: Path, name: str, new: dict[str, Any]) -> None:
    """The latest comes last."""
    older = {checksum: record for checksum, record in versions_of(folder, name).items() if checksum not in new}
    with replacing(path := folder / f"{name}.json") as partial:
        partial.write_bytes(json_bytes({"versions": older | new}))
        flush(partial)
    flush(path.parent)


def _is_tag(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name)) and name.lower() not in (_HISTORY, SET_ASIDE)
