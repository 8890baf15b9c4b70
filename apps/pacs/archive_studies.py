"""The cases in an archive. Listing them fetches no pixels; an image is fetched when it is first needed."""

import logging
import random
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from calipers.apps.pacs.archive import Archive, ArchiveError, UnavailableError
from calipers.apps.pacs.attributes import INSTANCE, INSTANCES_IN_STUDY, PLAIN_UID, Attributes, count_in, first_value
from calipers.apps.pacs.scope import Listed, Scope
from calipers.apps.pacs.web_archive import MAX_MATCHES, too_many
from calipers.apps.store.studies import ServedCase, Studies
from calipers.apps.store.workspace import NotFoundError, Workspace, digest, read_cache
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.files import move, write_bytes, write_json
from calipers.images import Image
from calipers.progress import with_progress

logger = logging.getLogger(__name__)

_REQUESTS_AT_ONCE = 8
_LISTING_SHARE_OF_TIME = 0.1
_UNASKED_LISTING_SECONDS = 30.0
_CANDIDATE_SERIES, _CANDIDATE_INSTANCES = 3, 20
_CANDIDATES_SECONDS = 3.0


class ArchiveStudies(Studies):
    """A case is an ultrasound instance, or a series where the task reads series. Its id is that one's UID.

    One that has been fetched stays a case when it leaves the archive or the filter, so that its label is kept.

    Attributes:
        in_scope: By UID, the studies that the archive last listed with cases, as it described them.
    """

    def __init__(self, workspace: Workspace, task: Task, calibrate: Callable[[Image], Image], archive: Archive) -> None:
        self._archive, self._scope = archive, Scope(archive, task)
        self._entries_path = workspace.state / "archive.json"
        self._entries = {uid: Listed(*entry) for uid, entry in read_cache(self._entries_path).items()}
        # By study, its number of instances when it was last looked into, and its cases then.
        self._seen_path = workspace.state / f"archive-{digest(self._scope.filters)}.json"
        self._seen: dict[str, tuple[int, dict[str, Listed]]] = {
            study: (count, {uid: Listed(*entry) for uid, entry in cases.items()})
            for study, (count, cases) in read_cache(self._seen_path).items()
        }
        self.in_scope: dict[str, Attributes] = {}
        self._fetching: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._listing_seconds = 0.0
        super().__init__(workspace, task, calibrate)
        self._scanned_at = -_UNASKED_LISTING_SECONDS

    def case(self, case_id: str) -> ServedCase:
        if case_id not in self._present and PLAIN_UID.fullmatch(case_id):
            self._list()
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
                self._list()
            except CalipersError as error:
                self.fault, self._listing_seconds = str(error), 0.0
            else:
                self.fault, self._listing_seconds = "", time.monotonic() - started
            self._scanned_at = time.monotonic()

    def listed_in(self, study: str, now: bool = False) -> Mapping[str, Listed]:
        """A study's cases in scope. The archive is asked about it if it is new to us, or with `now`."""
        if (now or study not in self.in_scope) and PLAIN_UID.fullmatch(study):
            self._list(study)
        return self._seen.get(study, (0, {}))[1] if study in self.in_scope else {}

    def in_study_of(self, case: ServedCase) -> list[ServedCase]:
        """The cases of its exam, itself included."""
        study, present = self._entries[case.id].study, self._present
        return [present[uid] for uid, entry in self._entries.items() if entry.study == study and uid in present]

    def add(self, case_id: str, file: Path) -> ServedCase:
        raise CalipersError("this server's images come from an archive; store the image there")

    def uids(self, case: ServedCase) -> dict[str, str]:
        entry = self._entries[case.id]
        uids = {"StudyInstanceUID": entry.study, "SeriesInstanceUID": entry.series}
        return uids if self._task.reads_series else uids | {"SOPInstanceUID": case.id}

    def title(self, case: ServedCase) -> str:
        return self._entries[case.id].title or case.id

    def fetch_candidates(self, cases: Sequence[ServedCase]) -> None:
        """Ranking a whole archive would mean fetching it, so a few cases drawn at random are kept at hand."""
        absent = [case for case in cases if not case.path.exists()]
        kept = _CANDIDATE_SERIES if self._task.reads_series else _CANDIDATE_INSTANCES
        deadline = time.monotonic() + _CANDIDATES_SECONDS
        for case in random.sample(absent, min(max(0, kept - len(cases) + len(absent)), len(absent))):
            if time.monotonic() < deadline:
                with suppress(CalipersError):
                    self._fetch(case)

    def _fetch(self, case: ServedCase) -> None:
        if (entry := self._entries.get(case.id)) is None:
            return  # a session's image
        with self._fetching[case.id]:
            if case.path.exists() and not self._has_grown(case, entry):
                return
            uids = self._instances(entry) if self._task.reads_series else [case.id]
            if entry.instance_count == 1:
                write_bytes(case.path, self._archive.retrieve(entry.study, entry.series, uids[0]))
                return
            partial = self.folder / f".{case.id}"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()

            def fetch(number: int, uid: str) -> None:
                (partial / f"{number}.dcm").write_bytes(self._archive.retrieve(entry.study, entry.series, uid))

            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                list(pool.map(fetch, range(1, len(uids) + 1), uids))
            shutil.rmtree(case.path, ignore_errors=True)
            move(partial, case.path)

    def _instances(self, entry: Listed) -> list[str]:
        uids = sorted(first_value(each, INSTANCE) for each in self._archive.search(entry.study, entry.series))
        if len(uids) < max(1, entry.instance_count) or not all(map(PLAIN_UID.fullmatch, uids)):
            raise NotFoundError(f"the archive does not list all {entry.instance_count} instances of {entry.series}")
        return uids

    def _has_grown(self, case: ServedCase, entry: Listed) -> bool:
        """A series may be opened while it is still arriving. Once labelled, it stays as the label knows it."""
        grown = case.path.is_dir() and len([*case.path.iterdir()]) < entry.instance_count
        return grown and not any(self._workspace.labels.glob(f"*/{case.id}.nii.gz"))

    def _list(self, only_study: str = "") -> None:
        """List the studies, or one, and look into those whose number of instances has changed or is not told."""
        with self._lock:
            try:
                studies = self._scope.studies(only_study)
            except NotFoundError as error:
                raise ArchiveError(
                    f"{self._archive.url} is no DICOMweb address; those often end in /dicom-web"
                ) from error
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                looked = pool.map(self._look_into, studies, studies.values())
                # Only the first listing of a large archive is slow.
                seen = dict(
                    zip(studies, looked if self._seen else with_progress(looked, "studies", len(studies)), strict=True)
                )
            if only_study:
                seen = {uid: each for uid, each in self._seen.items() if uid != only_study} | seen
                studies = {uid: each for uid, each in self.in_scope.items() if uid != only_study} | studies
            if sum(len(cases) for _, cases in seen.values()) > MAX_MATCHES:
                raise too_many("cases")
            if seen != self._seen:
                write_json(self._seen_path, seen)
            self._seen, self.in_scope = seen, {uid: study for uid, study in studies.items() if seen[uid][1]}
            self._take_in({uid: entry for _, cases in seen.values() for uid, entry in cases.items()})

    def _look_into(self, uid: str, study: Attributes) -> tuple[int, dict[str, Listed]]:
        count, (earlier_count, earlier_cases) = count_in(study, INSTANCES_IN_STUDY), self._seen.get(uid, (0, {}))
        if count and count == earlier_count:
            return count, earlier_cases
        try:
            return count, self._scope.cases(study)
        except UnavailableError:
            raise
        except (ArchiveError, NotFoundError) as error:  # one study's fault costs only its own cases
            logger.warning("The study %s cannot be listed: %s", uid, error)
            return 0, earlier_cases

    def _take_in(self, listed: dict[str, Listed]) -> None:
        gone = {uid: entry for uid, entry in self._entries.items() if uid not in listed}
        entries = {uid: entry for uid, entry in gone.items() if self._present[uid].path.exists()} | listed
        if entries != self._entries or not self._index_path.exists():
            write_json(self._entries_path, entries)
            self._entries = entries
            self._publish(changed=not self._index_path.exists())

    def _existing(self) -> dict[str, ServedCase]:
        return {
            uid: ServedCase(uid, self.folder / (f"{uid}.dcm" if entry.instance_count == 1 else uid))
            for uid, entry in self._entries.items()
        }
