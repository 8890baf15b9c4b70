"""A folder of DICOM files as an archive, through dicomweb-client's file client, for trying OHIF without a PACS."""

from __future__ import annotations

import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from urllib.request import url2pathname

from dicomweb_client import DICOMfileClient
from pydicom.datadict import keyword_for_tag
from starlette.responses import JSONResponse, Response

from calipers.apps.pacs.archive import Archive, first_value, frame_response
from calipers.apps.store.workspace import NotFoundError, studies_folder

_TRANSFER_SYNTAX = "00083002"
_NOT_FILTERS = ("limit", "offset", "includefield", "fuzzymatching")


class FolderArchive(Archive):
    """Results are stored in the folder, under studies/."""

    def __init__(self, url: str) -> None:
        self.url, self._folder = url, studies_folder(url2pathname(urlsplit(url).path))
        self._client, self._thread = None, ThreadPoolExecutor(1)  # its index works on one thread only
        logging.getLogger("dicomweb_client.file").setLevel(logging.ERROR)

    def forward(self, path: str, query: str, accept: str) -> Response:
        parts = path.split("/")
        uids = parts[1:6:2]
        if parts[-1] == "metadata":
            level = {1: "study", 2: "series"}.get(len(uids), "instance")
            return JSONResponse(self._call(f"retrieve_{level}_metadata", *uids))
        if parts[6:7] == ["frames"] and parts[-1].isdigit():
            return self._frame(uids, int(parts[-1]))
        if parts[-1] not in ("studies", "series", "instances"):
            raise NotFoundError("a folder offers only searches, metadata and frames")
        given = {_keyword(name): value for name, value in parse_qsl(query)}
        paging = {name: int(given[name]) for name in ("limit", "offset") if given.get(name, "").isdigit()}
        filters = {name: value for name, value in given.items() if name not in _NOT_FILTERS} or None
        return JSONResponse(self._call(f"search_for_{parts[-1]}", *uids, search_filters=filters, **paging))

    def _frame(self, uids: list[str], number: int) -> Response:
        (frame,) = self._call("retrieve_instance_frames", *uids, [number])
        (match,) = self._call("search_for_instances", *uids[:2], search_filters={"SOPInstanceUID": uids[2]})
        return frame_response(frame, first_value(match, _TRANSFER_SYNTAX))

    def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        def call() -> Any:
            self._client = self._client or DICOMfileClient(f"file://{self._folder}", in_memory=True)
            return Archive._call(self, method, *arguments, **options)

        return self._thread.submit(call).result()


def _keyword(name: str) -> str:
    """A search names an attribute by its keyword or by its tag."""
    return keyword_for_tag(name) if name[:1].isdigit() and len(name) == 8 else name
