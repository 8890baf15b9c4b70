"""Where the server keeps things: with the studies, or in the user's data folder for read-only ones and archives."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import platformdirs

from calipers.datasets.submitted import file_name_for, labels_folder
from calipers.errors import CalipersError
from calipers.files import is_writable, patiently
from calipers.images.content import stamp

CREDENTIALS = "MONAI_LABEL_DICOMWEB_USERNAME and MONAI_LABEL_DICOMWEB_PASSWORD, or CALIPERS_DICOMWEB_TOKEN"


class NotFoundError(CalipersError):
    """A request names a case, label, model or session that does not exist."""


class ReplacedError(CalipersError):
    """The image that a client has open is no longer the one that the server has."""

    @classmethod
    def of(cls, case_id: str) -> ReplacedError:
        return cls(
            f"the file of {case_id[:200]!r} was replaced or removed after you opened it, so nothing was done. "
            "Put that image back under any name and try again, or open the new one"
        )


@dataclass(frozen=True)
class Workspace:
    """One task's folders.

    Attributes:
        studies: The images, or those fetched from an archive. The server adds uploads, and never changes
            or removes a file of the user's.
        labels: Labels by tag, their history, the table of measurements and the index of cases.
        state: Retrained models, scores, sessions and the files that clients open.
    """

    studies: Path
    labels: Path
    state: Path

    @classmethod
    def of(cls, studies: str | Path, task_name: str, local: str | Path | None = None) -> Workspace:
        """`studies` is a folder or an archive's address. `local` is for the images fetched from an archive."""
        if address := archive_address(studies):
            root = home = Path(local).resolve() if local else _private_folder(urlsplit(address).hostname, address)
        elif local:
            raise CalipersError("a workspace is for an archive; a folder's labels are kept in that folder")
        else:
            root = studies_folder(studies)
            home = root if is_writable(root) else _private_folder(root.name, root)
        return cls(root, labels_folder(home, task_name), home / ".calipers" / task_name)


def archive_address(studies: str | Path) -> str | None:
    """The address in one spelling, or None if `studies` is a folder."""
    text = str(studies).strip()
    if not re.match(r"(https?|file):/", text, re.IGNORECASE):
        return None
    if text.lower().startswith("file:"):  # a folder's name may hold a # or a ?
        return "file://" + text[len("file:") :].removeprefix("//").rstrip("/")
    parts = urlsplit(text)
    if "@" in parts.netloc or parts.query:  # either may hold a secret, so the message does not repeat the address
        raise CalipersError(f"the archive's address cannot hold a password or a query; set {CREDENTIALS}")
    if not parts.hostname:
        raise CalipersError(f"{text} names no host; an address looks like http://127.0.0.1:8042/dicom-web")
    return parts.geturl().rstrip("/")


def _private_folder(name: str | None, source: object) -> Path:
    return platformdirs.user_data_path("calipers") / "studies" / f"{file_name_for(name or 'folder')}-{digest(source)}"


def studies_folder(studies: str | Path) -> Path:
    if not Path(studies).is_dir():
        raise CalipersError(f"the studies folder {studies} does not exist")
    return Path(studies).resolve()


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def fingerprint(path: Path) -> str:
    """Changes when a file, or any file of a series' folder, does."""
    if not (version := stamp(path)):
        raise NotFoundError(f"{readable(path.name)} cannot be read: it has gone")
    return digest((str(path), version))


def readable(name: str | Path) -> str:
    """A file's name as text that can be sent. One that is not UTF-8 is taken to be Latin-1, as old archives' are."""
    return re.sub("[\udc80-\udcff]", lambda match: chr(ord(match[0]) - 0xDC00), str(name))


def read_json(path: Path, default: Any) -> Any:
    try:
        return json.loads(patiently(path.read_text, "utf-8"))
    except FileNotFoundError:
        return default
    except ValueError as error:
        raise CalipersError(f"{path} is damaged; restore it or delete it") from error


def read_cache(path: Path) -> dict[str, Any]:
    """What can be worked out again is simply absent if a power cut has damaged it."""
    try:
        return read_json(path, {})
    except CalipersError:
        return {}
