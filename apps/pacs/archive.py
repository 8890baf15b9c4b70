"""What is asked of an archive, whether it is a DICOMweb server or a folder."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

from pydicom import Dataset
from starlette.responses import Response

from calipers.apps.pacs.attributes import INSTANCE, SERIES, STUDY, Attributes, first_value
from calipers.apps.store.workspace import NotFoundError
from calipers.errors import CalipersError

PROXY_PATH = "/proxy/dicom"
LEVELS = ("studies", STUDY), ("series", SERIES), ("instances", INSTANCE)


class ArchiveError(CalipersError):
    """The archive refuses a request."""


class UnavailableError(ArchiveError):
    """The archive is down, or refuses us altogether, so other requests would fail too."""


class Archive(ABC):
    """Requests go down the hierarchy, and fetch an instance at a time, since that is what all archives offer."""

    url: str

    @abstractmethod
    def search(
        self, *within: str, filters: Mapping[str, str] | None = None, fields: Collection[str] = (), expected: int = 0
    ) -> list[Attributes]:
        """Every study; or the series `within` a study's UID; or the instances within a study's and a series' UIDs.

        Args:
            filters: By tag. An archive may pass over them.
            fields: The tags of further attributes to return.
            expected: How many there are, if that is known.
        """

    @abstractmethod
    def retrieve(self, study: str, series: str, instance: str) -> bytes:
        """An instance's file, as it is stored."""

    @abstractmethod
    def store(self, dataset: Dataset) -> None:
        """Returns only once the archive has named the instance as one that it holds."""

    @abstractmethod
    def forward(self, path: str, query: str, accept: str) -> Response:
        """The answer to a viewer's request for metadata, frames or other content."""

    def has(self, dataset: Dataset) -> bool:
        uid = dataset.SOPInstanceUID
        try:
            found = self.search(
                dataset.StudyInstanceUID, dataset.SeriesInstanceUID, filters={INSTANCE: uid}, expected=1
            )
        except NotFoundError:
            return False
        return any(first_value(each, INSTANCE) == uid for each in found)


def path_of(*uids: str) -> str:
    """Of a study, a series or an instance, by its UIDs from the top."""
    return "/".join(f"{level}/{uid}" for (level, _), uid in zip(LEVELS, uids, strict=False))


def multipart(content: bytes, kind: str, transfer_syntax: str = "") -> tuple[bytes, str]:
    """A body of one part, and its content type."""
    boundary, part_kind = uuid.uuid4().hex, f"{kind}; transfer-syntax={transfer_syntax}" if transfer_syntax else kind
    body = f"--{boundary}\r\nContent-Type: {part_kind}\r\n\r\n".encode() + content + f"\r\n--{boundary}--".encode()
    return body, f'multipart/related; type="{kind}"; boundary={boundary}'


def frame_response(frame: bytes, transfer_syntax: str) -> Response:
    """One frame, as WADO-RS sends it."""
    body, kind = multipart(frame, "application/octet-stream", transfer_syntax)
    return Response(body, media_type=kind)
