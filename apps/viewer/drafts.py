"""A case while a person edits it. Each edit can be undone, and the last is on the disk before it is acknowledged."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from isal import isal_zlib

from calipers.apps.label.editing import NO_POINTS
from calipers.apps.store.workspace import digest, read_cache
from calipers.apps.viewer.source import Opened, Source, Work
from calipers.apps.viewer.views import grey_levels, views_of
from calipers.core.annotation import Clicks
from calipers.core.result import ACCEPTED, CORRECTED, REJECTED, Result
from calipers.core.task import Options, Task
from calipers.errors import CalipersError
from calipers.files import remove, write_json

_VERSIONS_KEPT = 500


@dataclass(frozen=True, eq=False)
class Version:
    """One state of the work. Versions share the compressed frames that an edit has left alone."""

    frames: tuple[bytes, ...]
    options: Options
    drawn_by: Mapping[str, str]
    clicks: Mapping[int, Clicks] = field(default_factory=dict)

    @classmethod
    def of(cls, work: Work) -> Version:
        return cls(tuple(map(_packed, work.mask)), work.options, work.drawn_by)

    @cached_property
    def key(self) -> str:
        """The same for the same mask and options."""
        options = json.dumps(self.options, sort_keys=True).encode()
        return hashlib.sha256(b"".join([*self.frames, options])).hexdigest()[:20]

    def clicks_for(self, label: int) -> Clicks:
        return self.clicks.get(label, Clicks(NO_POINTS, NO_POINTS, label))


class Draft:
    """One thread at a time may use it.

    Attributes:
        mask: With `result`, those of the present `version`.
    """

    def __init__(self, source: Source, case: Opened) -> None:
        self.source, self.image = source, case.prediction.image
        self.views = views_of(self.image, source.task.reads_series)
        self._path = source.drafts / f"{digest(case.id)}-{digest(case.content)}.json"
        self._take(case)
        self._versions, self._position = [self._base], 0
        if kept := read_cache(self._path):
            frames = tuple(map(base64.b64decode, kept["frames"]))
            self._versions.append(Version(frames, kept["options"], kept["drawn_by"]))
            self._position = 1
        self.mask = np.zeros(self.image.pixels.shape, np.uint8)
        self._unpack(self.version, range(len(self.mask)))
        try:
            self.result = source.measure(case, self.work)
        except CalipersError as error:  # the case must open, so that it can be mended
            self.result = source.task.result(status="error", reason=str(error))

    @staticmethod
    def edited_in(folder: Path) -> Callable[[str], bool]:
        """Tells by its id whether a case has edits that are not saved."""
        edited = {path.name.partition("-")[0] for path in folder.glob("*.json")}
        return lambda case_id: digest(case_id) in edited

    @cached_property
    def greys(self) -> np.ndarray:
        return grey_levels(self.image, self.source.task.reads_series)

    @property
    def version(self) -> Version:
        return self._versions[self._position]

    @property
    def work(self) -> Work:
        return Work(self.mask, self.version.options, self.version.drawn_by)

    @property
    def revision(self) -> str:
        """Names what is on the screen, even after a restart."""
        return digest((self.case.content, self.version.key))

    @property
    def is_edited(self) -> bool:
        return self.version.key != self._base.key

    @property
    def verdict(self) -> str:
        """What saving it would amount to."""
        if self.version.key == self.modelled.key:
            return ACCEPTED
        return CORRECTED if any(frame.any() for frame in self.mask) else REJECTED

    def can_move(self, steps: int) -> bool:
        return 0 <= self._position + steps < len(self._versions)

    def move(self, steps: int) -> None:
        """Undo with -1, and redo with 1."""
        if self.can_move(steps):
            self._become(self._versions, self._position + steps)

    def edit(self, change: Callable[[], Version], frames: Iterable[int] | None = None) -> None:
        """`change` alters `mask`, on these frames or on any, and returns the version with the rest of what it changes.

        If it fails, or its outcome cannot be measured, all is as it was.
        """
        touched, packed = list(range(len(self.mask)) if frames is None else frames), list(self.version.frames)
        try:
            version = change()
            for frame in touched:
                packed[frame] = _packed(self.mask[frame])
        finally:
            self._unpack(self.version, touched)
        self.add(replace(version, frames=tuple(packed)))

    def add(self, version: Version) -> None:
        if version.key != self.version.key:
            versions = [*self._versions[: self._position + 1], version][-_VERSIONS_KEPT:]
            self._become(versions, len(versions) - 1)

    def reopen(self, case: Opened) -> None:
        """Take in what was saved, or a newer model. Unsaved edits stay, and anything else follows."""
        was_edited = self.is_edited
        self._take(case)
        if not was_edited and self.is_edited:
            self.add(self._base)
        elif self.result.status != "error":
            self._become(self._versions, self._position)

    def _take(self, case: Opened) -> None:
        self.case, prediction = case, case.prediction
        drawn_by = {"model": prediction.model.bundle.name, "weights": prediction.model.weights_id}
        choices = {name: value for name, value in choices_of(self.source.task, prediction.result).items() if value}
        self.modelled = Version.of(Work(prediction.mask, choices, drawn_by))
        self._base = Version.of(work) if (work := case.saved or case.start) else self.modelled

    def _become(self, versions: list[Version], position: int) -> None:
        old, new = self.version, versions[position]
        changed = differing(old, new)
        try:
            self._unpack(new, changed)
            result = self.source.measure(self.case, Work(self.mask, new.options, new.drawn_by))
            self._keep(new)
        except BaseException:
            self._unpack(old, changed)
            raise
        self._versions, self._position, self.result = versions, position, result

    def _keep(self, version: Version) -> None:
        if version.key == self._base.key:
            remove(self._path)
            return
        frames = [base64.b64encode(frame).decode() for frame in version.frames]
        write_json(self._path, {"frames": frames, "options": version.options, "drawn_by": version.drawn_by})

    def _unpack(self, version: Version, frames: Iterable[int]) -> None:
        for frame in frames:
            values = np.frombuffer(isal_zlib.decompress(version.frames[frame]), np.uint8)
            self.mask[frame] = values.reshape(self.mask.shape[1:])


def choices_of(task: Task, result: Result) -> dict[str, str | None]:
    """The choices that are open for a result, with what it has now. An abdomen's plane is none of a head's."""
    present = {name: getattr(result, name, None) or None for name in task.annotation.choices if result.measured}
    return {name: value for name, value in present.items() if value in (None, *task.annotation.choices[name])}


def differing(one: Version, other: Version) -> list[int]:
    """The frames whose masks are not the same."""
    return [
        frame for frame, (first, second) in enumerate(zip(one.frames, other.frames, strict=True)) if first != second
    ]


def _packed(frame: np.ndarray) -> bytes:
    return isal_zlib.compress(np.ascontiguousarray(frame, np.uint8).data, 1)
