"""A DICOMweb server, through the part of the standard that Orthanc, dcm4chee, Azure, Google and AWS share."""

import json
import logging
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from email.message import Message
from typing import Any

import requests
from pydicom import Dataset
from requests.adapters import HTTPAdapter, Retry
from starlette.responses import Response

from calipers.apps.pacs import credentials
from calipers.apps.pacs.archive import LEVELS, PROXY_PATH, Archive, ArchiveError, UnavailableError, multipart, path_of
from calipers.apps.pacs.attributes import Attributes, first_value, tag_of
from calipers.apps.store.workspace import CREDENTIALS, NotFoundError
from calipers.outputs.dicom_common import encoded

logger = logging.getLogger(__name__)

FILTER_SETTING = "MONAI_LABEL_DICOMWEB_SEARCH_FILTER"
MAX_MATCHES = 100_000
_PAGE_SIZE = 200  # the most that Azure allows
_MAX_PASSES = 25
_TIMEOUTS_SECONDS = 5, 60  # to connect, and between two pieces of an answer
# An archive may be busy, or close an idle connection just as it is reused. Sending an instance twice does no harm.
_RETRY = Retry(
    3,
    connect=0,
    read=1,
    other=0,
    status_forcelist=(429, 502, 503, 504),
    allowed_methods=None,
    backoff_factor=0.25,
    raise_on_status=False,
    respect_retry_after_header=False,
)
_JSON = "application/dicom+json"
# The standard's form, and then the one that AWS has in its place.
_AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*', "application/dicom; transfer-syntax=*"
_STORED, _FAILED, _NAMED, _FAILURE_REASON = map(
    tag_of, ("ReferencedSOPSequence", "FailedSOPSequence", "ReferencedSOPInstanceUID", "FailureReason")
)
_BULK_DATA_ROOT = re.compile(rb'("BulkDataURI"\s*:\s*")https?:[^"]*?(?=\\?/studies\\?/)')


class WebArchive(Archive):
    def __init__(self, url: str) -> None:
        self.url, self._name = url, f"the archive at {url}"
        self._session = requests.Session()
        self._session.mount(url, HTTPAdapter(pool_maxsize=40, max_retries=_RETRY))
        self._session.auth = credentials.from_environment()
        self._instance_forms = _AS_STORED

    def search(
        self, *within: str, filters: Mapping[str, str] | None = None, fields: Collection[str] = (), expected: int = 0
    ) -> list[Attributes]:
        """An archive that pages in no fixed order repeats some matches and skips as many, so it is asked again."""
        level, key = LEVELS[len(within)]
        path, query = f"{path_of(*within)}/{level}".lstrip("/"), {**(filters or {}), "includefield": sorted(fields)}
        found: dict[str, Attributes] = {}
        earlier: list[str] = []
        for _ in range(_MAX_PASSES):
            order = []
            for page in self._pages(path, query, key):
                order += [first_value(match, key) for match in page]
                found |= {first_value(match, key): match for match in page}
                if len(found) == expected:
                    return list(found.values())
            if len(found) >= len(order) or order == earlier:  # in the same order again, it does hold some twice
                return list(found.values())
            earlier = order
        logger.warning("%s lists its %s in no fixed order, and some may be missing for now", self._name, level)
        return list(found.values())

    def retrieve(self, study: str, series: str, instance: str) -> bytes:
        path, (usual, other) = path_of(study, series, instance), self._instance_forms
        answer = self._request("GET", path, usual)
        if answer.status_code in (400, 406) and (answer := self._request("GET", path, other)).ok:
            self._instance_forms = other, usual
        kind = Message()
        kind["Content-Type"] = self._checked(answer).headers.get("Content-Type", "")
        if kind.get_content_type() in ("application/dicom", "application/octet-stream"):
            return answer.content
        if boundary := kind.get_boundary():
            content, is_whole, _ = answer.content.partition(b"\r\n\r\n")[2].partition(f"\r\n--{boundary}".encode())
            if is_whole:
                return content
        raise ArchiveError(f"{self._name} did not send {instance} as DICOM")

    def store(self, dataset: Dataset) -> None:
        """One that the answer does not name is searched for, since an archive may refuse what it already has."""
        body, kind = multipart(encoded(dataset), "application/dicom")
        answer = self._request("POST", "studies", _JSON, data=body, headers={"Content-Type": kind})
        if answer.ok and dataset.SOPInstanceUID in [first_value(each, _NAMED) for each in _items(answer, _STORED)]:
            return
        with suppress(ArchiveError):
            if self.has(dataset):
                return
        if failures := _items(answer, _FAILED):
            raise ArchiveError(f"{self._name} refused it (reason {first_value(failures[0], _FAILURE_REASON)})")
        if answer.status_code in (404, 405):
            raise UnavailableError(f"{self._name} does not store instances ({answer.status_code})")
        raise ArchiveError(f"{self._name} answered {self._checked(answer).status_code}, but did not say that it has it")

    def forward(self, path: str, query: str, accept: str) -> Response:
        answer = self._request("GET", f"{path}?{query}".rstrip("?"), accept, allow_redirects=False)
        if answer.status_code in (401, 403) or answer.is_redirect:  # a browser would ask for its own password
            self._checked(answer)
        kind, content = answer.headers.get("Content-Type", ""), answer.content
        if "json" in kind:  # the viewer can reach the archive only through us
            content = _BULK_DATA_ROOT.sub(rb"\1" + PROXY_PATH.encode(), content)
        return Response(content, answer.status_code, {"Content-Type": kind})

    def _pages(self, path: str, query: Mapping[str, Any], key: str) -> Iterator[list[Attributes]]:
        """A short page may be the archive's own limit, so only an empty one is past the end."""
        offset, first = 0, set[str]()
        while page := self._page(path, {**query, "limit": _PAGE_SIZE, "offset": offset}):
            uids = {first_value(match, key) for match in page}
            if uids == first:  # it passes over the offset
                if len(page) == _PAGE_SIZE:
                    raise UnavailableError(
                        f"{self._name} lists only its first {len(page)}; narrow them with {FILTER_SETTING}"
                    )
                return
            offset, first = offset + len(page), first or uids
            if offset > MAX_MATCHES:
                raise too_many(path.rpartition("/")[2])
            yield page

    def _page(self, path: str, query: Mapping[str, Any]) -> list[Attributes]:
        content = self._checked(self._request("GET", path, _JSON, params=query)).content
        with suppress(ValueError):
            page = json.loads(content.decode(errors="replace")) if content else []
            if isinstance(page, list) and all(isinstance(match, dict) for match in page):
                return page
        raise ArchiveError(f"{self._name} did not answer in DICOMweb; its address often ends in /dicom-web")

    def _request(
        self, method: str, path: str, accept: str, headers: Mapping[str, str] | None = None, **options: Any
    ) -> requests.Response:
        options |= {"headers": {"Accept": accept, **(headers or {})}, "timeout": _TIMEOUTS_SECONDS}
        token = self._session.auth
        try:
            answer = self._session.request(method, f"{self.url}/{path}", **options)
            # AWS answers an expired token with 403.
            if (
                answer.status_code in (401, 403)
                and isinstance(token, credentials.Token)
                and token.expire(answer.request)
            ):
                answer = self._session.request(method, f"{self.url}/{path}", **options)
        except requests.exceptions.SSLError as error:
            raise UnavailableError(
                f"{self._name} has a certificate that is not trusted; see REQUESTS_CA_BUNDLE"
            ) from error
        except requests.RequestException as error:
            raise UnavailableError(f"{self._name} cannot be reached") from error
        return answer

    def _checked(self, answer: requests.Response) -> requests.Response:
        status = answer.status_code
        if status in (404, 410):
            raise NotFoundError(f"{self._name} does not have it ({status})")
        if status in (401, 403):
            raise UnavailableError(f"{self._name} refused the request ({status}); check {CREDENTIALS}")
        if status in _RETRY.status_forcelist:
            raise UnavailableError(f"{self._name} is busy ({status})")
        if status >= 300:
            raise ArchiveError(f"{self._name} refused the request ({status})")
        return answer


def too_many(things: str) -> UnavailableError:
    return UnavailableError(
        f"the archive has over {MAX_MATCHES:,} such {things}; narrow them with {FILTER_SETTING}, "
        'such as {"StudyDate": "20260101-"}'
    )


def _items(answer: requests.Response, tag: str) -> list[Attributes]:
    """A sequence in the answer to a store, if that is JSON."""
    try:
        return [item for item in answer.json()[tag]["Value"] if isinstance(item, dict)]
    except (ValueError, KeyError, TypeError):
        return []
