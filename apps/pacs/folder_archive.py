"""A folder of DICOM files as an archive, through dicomweb-client's file client, for trying OHIF without a PACS."""

from urllib.parse import parse_qsl, urlsplit
from urllib.request import url2pathname

from pydicom.datadict import keyword_for_tag
from starlette.responses import JSONResponse, Response

from calipers.apps.pacs.archive import Archive, frame_response
from calipers.apps.store.workspace import NotFoundError, studies_folder
from calipers.upstream import DicomFolderClient

_NOT_FILTERS = ("limit", "offset", "includefield", "fuzzymatching")


class FolderArchive(Archive):
    """Results are stored in the folder, under studies/."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._client = DicomFolderClient(studies_folder(url2pathname(urlsplit(url).path)))

    def forward(self, path: str, query: str, accept: str) -> Response:
        parts = path.split("/")
        uids = parts[1:6:2]  # studies/UID/series/UID/instances/UID/frames/NUMBER
        if parts[-1] == "metadata":
            level = {1: "study", 2: "series"}.get(len(uids), "instance")
            return JSONResponse(self._call(f"retrieve_{level}_metadata", *uids))
        if parts[6:7] == ["frames"] and parts[-1].isdigit():
            (frame,) = self._call("retrieve_instance_frames", *uids, [int(parts[-1])])
            return frame_response(frame, self._call("transfer_syntax", *uids))
        if parts[-1] not in ("studies", "series", "instances"):
            raise NotFoundError("a folder offers only searches, metadata and frames")
        given = {_keyword(name): value for name, value in parse_qsl(query)}
        paging = {name: int(given[name]) for name in ("limit", "offset") if given.get(name, "").isdigit()}
        filters = {name: value for name, value in given.items() if name not in _NOT_FILTERS} or None
        return JSONResponse(self._call(f"search_for_{parts[-1]}", *uids, search_filters=filters, **paging))


def _keyword(name: str) -> str:
    """A search names an attribute by its keyword or by its tag."""
    return keyword_for_tag(name) if name[:1].isdigit() and len(name) == 8 else name
