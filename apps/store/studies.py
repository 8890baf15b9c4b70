"""The cases in a studies folder, and their images."""

from __future__ import annotations

import contextlib
import itertools
import json
import re
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached

from calipers.apps.store.workspace import (
    NotFoundError,
    ReplacedError,
    Workspace,
    digest,
    fingerprint,
    read_cache,
    read_json,
    readable,
)
from calipers.core.task import Task
from calipers.datasets.submitted import CONTENTS_NAME, file_name_for
from calipers.errors import CalipersError, errors_about
from calipers.files import replacing, write_bytes, write_json
from calipers.images import Image, find_inputs, image_stem, read_image
from calipers.images.content import Content, Contents, stamp
from calipers.images.finding import input_exists
from calipers.images.folders import LABELS_MARKER
from calipers.images.formats import image_suffix
from calipers.images.names import folded
from calipers.images.volumes import write_nifti, write_nrrd

# 3D Slicer reverses the slices of a left-handed volume as it opens it, and then counts clicks from the other
# end. So such a case is handed out already reversed, under an id with this ending.
REVERSED = "~reversed"
CACHE_BYTES = 512 * 2**20
_VIEWS_KEPT = 64
_RESCAN_SECONDS = 5.0
_MAX_ID_BYTES = 120


@dataclass(frozen=True)
class ServedCase:
    """An image under its id. With `reversed`, its slices are handed out in the opposite order."""

    id: str
    path: Path
    reversed: bool = False

    @property
    def id_for_client(self) -> str:
        return self.id + REVERSED if self.reversed else self.id

    @property
    def as_stored(self) -> ServedCase:
        return replace(self, reversed=False)


class Studies:
    """Gives each image an id for good: its path without the suffix or, if that is taken, with it.

    Attributes:
        fault: Why the list of cases may be out of date. A folder's never is.
        contents: What each file holds, as far as it has been read.
    """

    fault = ""

    def __init__(self, workspace: Workspace, task: Task, calibrate: Callable[[Image], Image]) -> None:
        self._workspace, self._task, self.calibrate = workspace, task, calibrate
        self.folder = workspace.studies
        self._index_path = workspace.labels / LABELS_MARKER
        listed: dict[str, str] = read_json(self._index_path, {}).get("cases", {})
        self._paths = {readable(case_id): relative for case_id, relative in listed.items()}
        self.contents = Contents(read_cache(workspace.labels / CONTENTS_NAME))
        self._present = self._existing()
        self._scanned_at = -_RESCAN_SECONDS
        self._lock = threading.RLock()
        images: LRUCache = LRUCache(CACHE_BYTES, cached_bytes)
        self._recent_image = cached(images, _version_of, threading.Lock())(self._read_as_served)

    def cases(self) -> list[ServedCase]:
        return list(self._present.values())

    def case(self, case_id: str) -> ServedCase:
        """Ids are only ever looked up, never joined to a path."""
        known = self._present.get(case_id) or self._present.get(case_id.removesuffix(REVERSED))
        if known is None or not stamp(known.path):
            self.rescan(now=True)
        if case := self._present.get(case_id):
            return case
        if case := self._present.get(case_id.removesuffix(REVERSED)):
            return replace(case, reversed=True)
        raise NotFoundError(f"there is no case {case_id[:200]!r}")

    def content(self, case: ServedCase) -> str:
        """A checksum of the case's pixels, which stays the same under any name."""
        return self.content_of(case).pixels

    def content_of(self, case: ServedCase) -> Content:
        self._fetch(case)
        with errors_about(case.id):
            return self.contents.of(case.path, lambda: self.image(case.as_stored))

    def holding(self, content: str, last_id: str) -> ServedCase:
        """The case that has that `content` now. `last_id` had it when it was opened.

        Raises:
            ReplacedError: None has.
        """
        with contextlib.suppress(NotFoundError):
            if self.content(case := self.case(last_id).as_stored) == content:
                return case
        self.rescan(now=True)
        sizes = self.contents.sizes_of(content)
        for case in self.cases():
            with contextlib.suppress(CalipersError):
                if {content, *sizes} & {*self.contents.clues(case.path)} and self.content(case) == content:
                    return case
        raise ReplacedError.of(last_id)

    def save_contents(self) -> None:
        """So that the files are not read again after a restart."""
        if self.contents.changed:
            self.contents.changed = False
            write_bytes(self._workspace.labels / CONTENTS_NAME, json.dumps(dict(self.contents.kept)).encode())

    def rescan(self, now: bool = False) -> None:
        """Take in new files, and drop those that have gone."""
        root = self.folder
        with self._lock:
            if not now and time.monotonic() - self._scanned_at < _RESCAN_SECONDS:
                return
            known, taken = set(self._paths.values()), set(map(folded, self._paths))
            # A folder's last series goes by the folder's name, but keeps the id that it had among several.
            divided = {case.path.parent for case in self._existing().values() if not case.path.exists()}
            for path in find_inputs(root, self._task.reads_series, skip=[self._workspace.labels]):
                relative = path.relative_to(root)
                if relative.as_posix() not in known and path not in divided:
                    stem = readable((relative.parent / image_stem(path)).as_posix())
                    names = (stem, f"{stem}{image_suffix(path)}", f"{stem}-{digest(relative.as_posix())}")
                    case_id = next(name for name in names if folded(name) not in taken)
                    self._paths[case_id] = relative.as_posix()
                    taken.add(folded(case_id))
            self._publish(changed=len(self._paths) > len(known) or not self._index_path.exists())
            self._scanned_at = time.monotonic()

    def free_id(self, name: str) -> str:
        """An id like `name` that no case has ever had, and that `add` takes."""
        plain = re.sub(r"[/\\~]", "_", "".join(filter(str.isprintable, name))).lstrip(".") or "image"
        plain = plain.encode()[: _MAX_ID_BYTES - 8].decode(errors="ignore")
        taken = set(map(folded, self._paths))
        names = itertools.chain([plain], (f"{plain}-{number}" for number in itertools.count(2)))
        return next(name for name in names if folded(name) not in taken)

    def add(self, case_id: str, file: Path) -> ServedCase:
        """Keep an uploaded image. Its namesake is never replaced, so that a label never loses its image."""
        plain = case_id.isprintable() and not set(case_id) & set("/\\") and not case_id.startswith(".")
        if not case_id or not plain or len(case_id.encode()) > _MAX_ID_BYTES or case_id.endswith(REVERSED):
            raise CalipersError(f"an image's name needs 1 to {_MAX_ID_BYTES} characters, no slash and no leading dot")
        relative = f"{file_name_for(case_id)}{image_suffix(file) or '.dcm'}"
        target = self.folder / relative
        with self._lock:
            self.rescan(now=True)
            if folded(case_id) in map(folded, self._paths) or target.exists() or target.is_symlink():
                raise CalipersError(f"another image is already named {case_id!r}; rename this one and send it again")
            with replacing(target) as partial:
                shutil.copyfile(file, partial)
            self._paths[case_id] = relative
            self._publish(changed=True)
            return self._present[case_id]

    def image(self, case: ServedCase) -> Image:
        """A case's pixels with their true calibration, on the grid that its id stands for."""
        self._fetch(case)
        return self._recent_image(case)

    def read(self, case: ServedCase) -> Image:
        """The stored image, leaving the cache to the cases that people are working on."""
        with errors_about(case.id):
            return self.calibrate(read_image(case.path))

    def for_viewer(self, case: ServedCase) -> ServedCase:
        image = self.image(case)
        left_handed = bool(np.linalg.det(image.affine) < 0)
        return replace(case, reversed=left_handed and len(image.pixels) > 1)

    def view(self, case: ServedCase) -> Path:
        """The case as a grey NRRD, which any client opens on the very grid of our masks."""
        self._fetch(case)
        path = self._workspace.state / "views" / f"{digest(_version_of(case))}.nrrd"
        if path.exists():
            path.touch()
            return path
        image = self.image(case)
        with replacing(path) as partial:
            write_nrrd(image.pixels, image.affine, partial, compress=False)
        _keep_latest(path.parent)
        return path

    def mask_view(self, case: ServedCase, mask: np.ndarray) -> Path:
        """A mask as a file that lies on the case's `view`."""
        path = self._workspace.state / "views" / f"{uuid.uuid4().hex}.nii.gz"
        with replacing(path) as partial:
            write_nifti(mask, replace(self.image(case), nifti_header=None), partial)
        _keep_latest(path.parent)
        return path

    def uids(self, case: ServedCase) -> dict[str, str]:
        """Where a viewer finds the case in an archive."""
        return {}

    def title(self, case: ServedCase) -> str:
        """What a list of cases calls it."""
        return case.id

    def fetch_candidates(self, cases: Sequence[ServedCase]) -> None:
        """Put some of these cases on the disk, where they can be ranked."""

    def _fetch(self, case: ServedCase) -> None:
        """Put the case on the disk, if it is not there."""

    def _read_as_served(self, case: ServedCase) -> Image:
        image = self.read(case)
        return _reversed(image) if case.reversed else image

    def _existing(self) -> dict[str, ServedCase]:
        cases = (ServedCase(case_id, self.folder / relative) for case_id, relative in self._paths.items())
        return {case.id: case for case in cases if input_exists(case.path)}

    def _publish(self, changed: bool) -> None:
        if changed:
            write_json(self._index_path, {"task": self._task.name, "cases": self._paths})
        self._present = self._existing()


def cached_bytes(image: Image, copies: int = 1) -> int:
    """What an image counts for in a cache. Even the largest must fit, since it is the slowest to make again."""
    return min(copies * image.pixels.nbytes, CACHE_BYTES)


def _version_of(case: ServedCase) -> tuple[str, bool]:
    return fingerprint(case.path), case.reversed


def _reversed(image: Image) -> Image:
    flip = np.diag([1.0, 1.0, -1.0, 1.0])
    flip[2, 3] = len(image.pixels) - 1
    return replace(image, pixels=np.ascontiguousarray(image.pixels[::-1]), affine=image.affine @ flip)


def _keep_latest(views: Path) -> None:
    with contextlib.suppress(OSError):  # another request may be tidying too
        for old in sorted(views.glob("[!.]*"), key=lambda view: view.stat().st_mtime)[:-_VIEWS_KEPT]:
            old.unlink()
