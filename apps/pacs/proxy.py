"""What a browser may read of the archive: the cases in scope, and our results beside them."""

import json
import re
from collections.abc import Iterable, Sequence
from urllib.parse import parse_qsl

from starlette.responses import Response

from calipers.apps.pacs.archive import LEVELS, Archive
from calipers.apps.pacs.archive_studies import ArchiveStudies
from calipers.apps.pacs.attributes import (
    DESCRIPTION,
    INSTANCE,
    MODALITIES,
    MODALITY,
    SERIES,
    STUDY,
    Attributes,
    first_value,
    matches,
    tag_of,
)
from calipers.apps.pacs.palettes import grey_frame, grey_metadata
from calipers.apps.pacs.scope import SERIES_FIELDS
from calipers.apps.store.workspace import NotFoundError
from calipers.core.task import Task
from calipers.outputs.dicom_common import PRODUCT

_READING_PATH = re.compile(r"studies(/[0-9A-Za-z][0-9A-Za-z.,_-]*)*")
_NOT_FILTERS = ("limit", "offset", "includefield", "fuzzymatching")
_INSTANCE_FIELDS = {*map(tag_of, ("SOPClassUID", "InstanceNumber", "Rows", "Columns", "NumberOfFrames"))}
_DATE, _TIME = tag_of("StudyDate"), tag_of("StudyTime")
# What an archive holds may be a page or a script, and must not run as ours or stay in the browser's cache.
_HEADERS = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Proxy:
    """Searches are answered here, with the same filters for any archive. The rest is passed on once it is checked."""

    def __init__(self, archive: Archive, studies: ArchiveStudies, task: Task) -> None:
        self._archive, self._studies, self._task = archive, studies, task
        self._own_series: set[tuple[str, str]] = set()

    def answer(self, path: str, query: str, accept: str) -> Response:
        """The answer to a DICOMweb GET. Whatever is out of scope is not found, just as if it were not there."""
        parts = path.split("/") if _READING_PATH.fullmatch(path) else []
        uids: list[str] = []
        for level, _ in LEVELS:
            if len(parts) < 2 or parts[0] != level:
                break
            uids, parts = [*uids, parts[1]], parts[2:]
        if parts == ["studies"] and not uids:
            answer = self._study_list(query)
        elif not uids:
            raise NotFoundError("only searches within a study, and retrievals, are passed on to the archive")
        else:
            answer = self._within(uids, parts, path, query, accept)
        answer.headers.update(_HEADERS)
        return answer

    def own_series(self, study: str) -> list[Attributes]:
        """The series of a study in scope that hold this task's results."""
        return [series for series in self._series(study) if self._is_own(series)]

    def _study_list(self, query: str) -> Response:
        if named := _filters(query).get(STUDY):
            for uid in re.split(r"[,\\]", named)[:20]:
                self._studies.listed_in(uid, now=True)
        else:
            self._studies.rescan(now=True)
        modalities = {MODALITIES: {"vr": "CS", "Value": [self._task.modality]}}  # not every archive gives them
        studies = [{**modalities, **study} for study in self._studies.in_scope.values()]
        return _found(sorted(studies, key=lambda each: [first_value(each, tag) for tag in (_DATE, _TIME)])[::-1], query)

    def _within(self, uids: Sequence[str], rest: Sequence[str], path: str, query: str, accept: str) -> Response:
        is_list = len(uids) < len(LEVELS) and rest in (["series"], ["instances"], ["metadata"])
        if not (self._studies.listed_in(uids[0], now=is_list) and (self._allows(*uids) or self._has_arrived(*uids))):
            raise NotFoundError("the archive has no such case")
        if rest == ["series"] and len(uids) == 1:
            return _found(self._series(*uids), query)
        if rest == ["instances"] and is_list:
            series = uids[1:] or [first_value(each, SERIES) for each in self._series(*uids)]
            return _found([instance for each in series for instance in self._instances(uids[0], each)], query)
        if rest == ["metadata"]:
            return grey_metadata(self._metadata(uids, path), self._task.modality)
        if len(uids) < len(LEVELS):
            raise NotFoundError("images are passed on an instance at a time")
        return grey_frame(path, self._studies) or self._archive.forward(path, query, accept)

    def _series(self, study: str) -> list[Attributes]:
        found = self._archive.search(study, fields=SERIES_FIELDS) if self._studies.listed_in(study) else []
        self._own_series.update((study, first_value(series, SERIES)) for series in found if self._is_own(series))
        return [_under(series, study) for series in found if self._allows(study, first_value(series, SERIES))]

    def _instances(self, study: str, series: str) -> list[Attributes]:
        found = self._archive.search(study, series, fields=_INSTANCE_FIELDS)
        return [
            _under(each, study, series) for each in found if self._allows(study, series, first_value(each, INSTANCE))
        ]

    def _metadata(self, uids: Sequence[str], path: str) -> Response:
        if len(uids) == 1:
            self._series(*uids)  # takes note of our own
        answer = self._archive.forward(path, "", "application/dicom+json")
        if answer.status_code != 200:
            return answer
        instances = json.loads(bytes(answer.body).decode(errors="replace"))
        return _json(each for each in instances if self._allows(*(first_value(each, key) for _, key in LEVELS)))

    def _allows(self, study: str, series: str | None = None, instance: str | None = None) -> bool:
        if series is None or (study, series) in self._own_series:
            return study in self._studies.in_scope
        cases = self._studies.listed_in(study) if study in self._studies.in_scope else {}
        if instance is None or self._task.reads_series:
            return any(case.series == series for case in cases.values())
        return instance in cases and cases[instance].series == series

    def _has_arrived(self, study: str, *below: str) -> bool:
        """Whether it is allowed once the study has been looked at again."""
        self._studies.listed_in(study, now=True)
        self._series(study)
        return self._allows(study, *below)

    def _is_own(self, series: Attributes) -> bool:
        words = first_value(series, DESCRIPTION).split()[:2]
        return first_value(series, MODALITY) in ("SEG", "SR") and words == [PRODUCT, self._task.name]


def _under(match: Attributes, *uids: str) -> Attributes:
    """With the UIDs above it, which an archive may leave out."""
    return {**match, **{key: {"vr": "UI", "Value": [uid]} for (_, key), uid in zip(LEVELS, uids, strict=False)}}


def _filters(query: str) -> dict[str, str]:
    return {tag_of(name): text for name, text in parse_qsl(query) if name not in _NOT_FILTERS}


def _found(candidates: Iterable[Attributes], query: str) -> Response:
    filters, given = _filters(query), dict(parse_qsl(query))
    offset, limit = (
        int(text) if text.isdecimal() else None for text in (given.get("offset", ""), given.get("limit", ""))
    )
    return _json([each for each in candidates if matches(each, filters)][offset:][:limit])


def _json(listed: Iterable[Attributes]) -> Response:
    return Response(json.dumps([*listed]), media_type="application/dicom+json")
