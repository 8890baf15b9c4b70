"""Where the server keeps things: in the studies folder or, if that is read-only, in the user's data folder."""

from __future__ import annotations

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import platformdirs

from calipers.errors import CalipersError
from calipers.images.finding import LABELS_MARKER, image_files


class NotFoundError(CalipersError):
    """A request names a case, label, model or session that does not exist."""


@dataclass(frozen=True)
class Workspace:
    """One task's folders.

    Attributes:
        studies: The images. The server adds uploads, and never changes or removes a file of the user's.
        labels: Labels by tag, their history, the table of measurements and the index of cases.
        state: Retrained models, scores, sessions and the files that clients open.
    """

    studies: Path
    labels: Path
    state: Path

    @classmethod
    def of(cls, studies: str | Path, task_name: str) -> Workspace:
        root = home = studies_folder(studies)
        if not os.access(root, os.W_OK):
            home = platformdirs.user_data_path("calipers") / "studies" / f"{root.name}-{digest(root)}"
        # MONAI Label's own layout, unless another task already keeps its labels there.
        labels, own = home / "labels", home / f"labels-{task_name}"
        if own.exists() or read_json(labels / LABELS_MARKER, {}).get("task", task_name) != task_name:
            labels = own
        return cls(root, labels, home / ".calipers" / task_name)


def studies_folder(studies: str | Path) -> Path:
    if re.match(r"https?:/", str(studies)):
        raise CalipersError("the studies must be a folder; a DICOMweb address is not supported")
    if not Path(studies).is_dir():
        raise CalipersError(f"the studies folder {studies} does not exist")
    return Path(studies).resolve()


def file_name_for(case_id: str) -> str:
    """An id as a relative path that any file system accepts. Different ids give different paths."""
    return re.sub(r'[%<>:"|?*\\\x00-\x1f]', lambda match: f"%{ord(match[0]):02X}", case_id)


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def fingerprint(path: Path) -> str:
    """Changes when a file, or any file of a series' folder, does."""
    try:
        stats = [item.stat() for item in (image_files(path) if path.is_dir() else [path])]
    except OSError as error:
        raise NotFoundError(f"{path.name} cannot be read: {error.strerror}") from error
    return digest([str(path), *((stat.st_size, stat.st_mtime_ns) for stat in stats)])


def read_json(path: Path, default: Any) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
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
