"""A DICOMweb archive: searching it, fetching from it, storing in it, and passing on the viewer's requests."""

import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from requests.adapters import HTTPAdapter, Retry
from starlette.responses import Response

from calipers.apps.store.workspace import CREDENTIALS, NotFoundError
from calipers.errors import CalipersError
from calipers.upstream import check_answer_to_store

PROXY_PATH = "/proxy/dicom"
FILTER_SETTING = "MONAI_LABEL_DICOMWEB_SEARCH_FILTER"
MAX_MATCHES = 100_000
_PAGE_SIZE = 1000
_TIMEOUTS_SECONDS = 5, 60  # to connect, and between two pieces of an answer
_BULK_DATA_ROOT = re.compile(rb'("BulkDataURI"\s*:\s*")https?:[^"]*?(?=\\?/studies\\?/)')


class ArchiveError(CalipersError):
    """The archive is down, or refuses."""


class Archive:
    """Credentials come from the environment, and appear in no message."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._session = session = requests.Session()
        # An archive may close an idle connection just as it is reused. Sending an instance twice does no harm.
        session.mount(self.url, HTTPAdapter(pool_maxsize=40, max_retries=Retry(1, connect=0, allowed_methods=None)))
        if token := os.environ.get("CALIPERS_DICOMWEB_TOKEN"):
            session.headers["Authorization"] = f"Bearer {token.strip()}"
        elif user := os.environ.get("MONAI_LABEL_DICOMWEB_USERNAME"):
            session.auth = user.encode(), os.environ.get("MONAI_LABEL_DICOMWEB_PASSWORD", "").encode()  # type: ignore[assignment]
        session.hooks["response"].append(check_answer_to_store)
        self._client: Any = DICOMwebClient(self.url, session, permissive_uid=True, timeout=_TIMEOUTS_SECONDS)
        self._client.set_http_retry_params(retry=False)

    def search(self, level: str, filters: Mapping[str, str], key: str, tags: Sequence[str]) -> list[dict[str, str]]:
        """The `tags` of every match among the "series" or the "instances", which the tag `key` tells apart."""
        filters = {**json.loads(os.environ.get(FILTER_SETTING) or "{}"), **filters}
        found: dict[str, dict[str, str]] = {}
        offset = 0
        while True:
            page = self._call(f"search_for_{level}", limit=_PAGE_SIZE, offset=offset, search_filters=filters)
            offset += len(page)
            count = len(found)
            for match in page:
                found[first_value(match, key)] = {tag: first_value(match, tag) for tag in tags}
            # A short page may be the archive's own limit, so only one with nothing new is the last.
            if len(found) == count:
                return list(found.values())
            if len(found) > MAX_MATCHES:
                raise ArchiveError(
                    f"the archive has over {MAX_MATCHES:,} such {level}; narrow them with {FILTER_SETTING}, "
                    'such as {"StudyDate": "20260101-"}'
                )

    def retrieve(self, study: str, series: str, instance: str | None) -> list[Dataset]:
        """One instance or, with None, a whole series, compressed as it is stored."""
        as_stored = (("application/dicom", "*"),)
        if instance:
            return [self._call("retrieve_instance", study, series, instance, media_types=as_stored)]
        return self._call("retrieve_series", study, series, media_types=as_stored)

    def store(self, dataset: Dataset) -> None:
        """One at a time, so that the status of the answer is that instance's."""
        try:
            failures = self._call("store_instances", [dataset]).get("FailedSOPSequence")
        except NotFoundError as error:
            raise ArchiveError(f"the archive at {self.url} does not store instances (404)") from error
        if failures:
            raise ArchiveError(f"the archive at {self.url} refused it (reason {failures[0].get('FailureReason')})")

    def forward(self, path: str, query: str, accept: str) -> Response:
        """The archive's answer to a viewer's search or retrieval."""
        with self._explained():
            address, headers = f"{self.url}/{path}?{query}".rstrip("?"), {"Accept": accept}
            answer = self._session.get(address, headers=headers, timeout=_TIMEOUTS_SECONDS, allow_redirects=False)
            if answer.status_code in (401, 403) or answer.is_redirect:  # a browser would ask for its own password
                raise requests.HTTPError(response=answer)
        kind, content = answer.headers.get("Content-Type", ""), answer.content
        if "json" in kind:  # the viewer can reach the archive only through us
            content = _BULK_DATA_ROOT.sub(rb"\1" + PROXY_PATH.encode(), content)
        return Response(content, answer.status_code, {"Content-Type": kind})

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        with self._explained():
            return getattr(self._client, method)(*arguments, **options)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        archive = f"the archive at {self.url}"
        try:
            yield
        except requests.HTTPError as error:
            status = error.response.status_code if error.response is not None else 500
            if status in (404, 410):
                raise NotFoundError(f"{archive} does not have it ({status})") from error
            advice = f"; check {CREDENTIALS}" if status in (401, 403) else ""
            raise ArchiveError(f"{archive} refused the request ({status}){advice}") from error
        except requests.exceptions.SSLError as error:
            raise ArchiveError(f"{archive} has a certificate that is not trusted; see REQUESTS_CA_BUNDLE") from error
        except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError) as error:
            raise ArchiveError(f"{archive} cannot be reached") from error
        except (ValueError, KeyError) as error:
            raise ArchiveError(f"{archive} did not answer in DICOMweb; its address often ends in /dicom-web") from error


def frame_response(frame: bytes, transfer_syntax: str) -> Response:
    """One frame, as WADO-RS sends it."""
    kind, boundary = "application/octet-stream", uuid.uuid4().hex
    head = f"--{boundary}\r\nContent-Type: {kind}; transfer-syntax={transfer_syntax}\r\n\r\n"
    content = head.encode() + frame + f"\r\n--{boundary}--".encode()
    return Response(content, media_type=f'multipart/related; type="{kind}"; boundary={boundary}')


def first_value(match: Mapping[str, Any], tag: str) -> str:
    """From a search result, which is in DICOM's JSON."""
    return str((match.get(tag, {}).get("Value") or [""])[0])
