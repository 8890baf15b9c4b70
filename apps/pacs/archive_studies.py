"""The cases in a DICOMweb archive. Listing them fetches no pixels; an image is fetched when it is first needed."""

import random
import re
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from calipers.apps.pacs.archive import Archive, ArchiveError
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import NotFoundError, Workspace, read_cache
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.files import replacing, write_json
from calipers.images import Image

_STUDY, _SERIES, _INSTANCE, _MODALITY, _INSTANCE_COUNT = "0020000D", "0020000E", "00080018", "00080060", "00201209"
# A UID names a file here. Some archives hold UIDs with letters, which the standard forbids.
_PLAIN_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,119}")
_LISTING_SHARE_OF_TIME = 0.1
_UNASKED_LISTING_SECONDS = 30.0
_CANDIDATES = {"instances": 20, "series": 3}
_CANDIDATES_SECONDS = 3.0


class _Listed(NamedTuple):
    study: str
    series: str
    instance_count: int  # 0 if the archive does not say


class ArchiveStudies(Studies):
    """A case is an ultrasound instance, or a series where the task reads series. Its id is that one's UID."""

    def __init__(self, workspace: Workspace, task: Task, calibrate: Callable[[Image], Image], archive: Archive) -> None:
        self._archive, self._listing_path = archive, workspace.state / "archive.json"
        self._level, self._key = ("series", _SERIES) if task.reads_series else ("instances", _INSTANCE)
        self._entries = {uid: _Listed(*entry) for uid, entry in read_cache(self._listing_path).items()}
        self._fetching: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._listing_seconds = 0.0
        super().__init__(workspace, task, calibrate)
        self._scanned_at = -_UNASKED_LISTING_SECONDS

    def case(self, case_id: str) -> ServedCase:
        if case_id not in self._present and _PLAIN_UID.fullmatch(case_id):
            found = self._search({self._key: case_id})
            with self._lock:
                self._take_in(self._entries | found)
        if case := self._present.get(case_id):
            return case
        raise NotFoundError(f"the archive has no {self._task.modality} case {case_id[:200]!r}")

    def rescan(self, now: bool = False) -> None:
        """A large archive is listed less often. One that is down leaves the list as it was, and sets `fault`."""
        with self._lock:
            pause = max(self._listing_seconds / _LISTING_SHARE_OF_TIME, 0 if now else _UNASKED_LISTING_SECONDS)
            if (started := time.monotonic()) - self._scanned_at < pause:
                return
            try:
                listed = self._search({})
            except CalipersError as error:
                self.fault, self._listing_seconds = str(error), 0.0
            else:
                fetched = {uid: entry for uid, entry in self._entries.items() if self._present[uid].path.exists()}
                self._take_in(fetched | listed)
                self.fault, self._listing_seconds = "", time.monotonic() - started
            self._scanned_at = time.monotonic()

    def add(self, case_id: str, file: Path) -> ServedCase:
        raise CalipersError("this server's images come from an archive; store the image there")

    def uids(self, case: ServedCase) -> dict[str, str]:
        entry = self._entries[case.id]
        uids = {"StudyInstanceUID": entry.study, "SeriesInstanceUID": entry.series}
        return uids if self._task.reads_series else uids | {"SOPInstanceUID": case.id}

    def fetch_candidates(self, cases: Sequence[ServedCase]) -> None:
        """Ranking a whole archive would mean fetching it, so a few cases drawn at random are kept at hand."""
        absent = [case for case in cases if not case.path.exists()]
        wanted = max(0, _CANDIDATES[self._level] - len(cases) + len(absent))
        deadline = time.monotonic() + _CANDIDATES_SECONDS
        for case in random.sample(absent, min(wanted, len(absent))):
            if time.monotonic() < deadline:
                with suppress(NotFoundError):
                    self._fetch(case)

    def _fetch(self, case: ServedCase) -> None:
        if (entry := self._entries.get(case.id)) is None:
            return  # a session's image
        with self._fetching[case.id]:
            if case.path.exists() and not self._has_grown(case, entry):
                return
            instance = None if self._task.reads_series else case.id
            datasets = self._archive.retrieve(entry.study, entry.series, instance)
            if not datasets or len(datasets) < entry.instance_count:
                raise NotFoundError(
                    f"the archive sent {len(datasets)} of {entry.instance_count} instances of {case.id}"
                )
            if entry.instance_count == 1:
                with replacing(case.path) as partial:
                    datasets[0].save_as(partial)
                return
            partial = self.folder / f".{case.id}"
            for stale in (partial, case.path):
                shutil.rmtree(stale, ignore_errors=True)
            partial.mkdir()
            for number, dataset in enumerate(datasets, start=1):
                dataset.save_as(partial / f"{number}.dcm")
            partial.rename(case.path)

    def _has_grown(self, case: ServedCase, entry: _Listed) -> bool:
        """A series may be opened while it is still arriving. Once labelled, it stays as the label knows it."""
        grown = case.path.is_dir() and len([*case.path.iterdir()]) < entry.instance_count
        return grown and not any(self._workspace.labels.glob(f"*/{case.id}.nii.gz"))

    def _search(self, filters: dict[str, str]) -> dict[str, _Listed]:
        modality, entries = self._task.modality, {}
        tags = self._key, _STUDY, _SERIES, _MODALITY, _INSTANCE_COUNT
        try:
            matches = self._archive.search(self._level, {"Modality": modality, **filters}, self._key, tags)
        except NotFoundError as error:
            raise ArchiveError(f"{self._archive.url} is no DICOMweb address; those often end in /dicom-web") from error
        for match in matches:
            uid, study, series = match[self._key], match[_STUDY], match[_SERIES]
            count = match[_INSTANCE_COUNT] if self._task.reads_series else "1"
            # An archive may pass over a filter that it does not support.
            if all(map(_PLAIN_UID.fullmatch, (uid, study, series))) and match[_MODALITY] in (modality, ""):
                entries[uid] = _Listed(study, series, int(count) if count.isdigit() else 0)
        return entries

    def _take_in(self, entries: dict[str, _Listed]) -> None:
        if entries != self._entries or not self._index_path.exists():
            write_json(self._listing_path, entries)
            self._entries = entries
            self._publish(changed=not self._index_path.exists())

    def _existing(self) -> dict[str, ServedCase]:
        return {
            uid: ServedCase(uid, self.folder / (f"{uid}.dcm" if entry.instance_count == 1 else uid))
            for uid, entry in self._entries.items()
        }
