"""Files that clients send."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fastapi import UploadFile

from calipers.errors import CalipersError
from calipers.images.formats import format_of, image_suffix

_MAX_HEADER_BYTES = 2**20
_SLICERS_FILE = re.compile(r"(.*[/\\])?tmp[a-z0-9_]{8}(\.[a-z]+)+")
_SLICERS_STEM = "slicer"


@contextmanager
def received(upload: UploadFile) -> Iterator[Path]:
    """An upload as a temporary file that holds its own pixels. Its own name never becomes a path."""
    with tempfile.TemporaryDirectory(prefix="calipers-", ignore_cleanup_errors=True) as folder:
        stem = _SLICERS_STEM if _SLICERS_FILE.fullmatch(upload.filename or "") else "upload"
        path = Path(folder) / f"{stem}{image_suffix(Path(upload.filename or ''))}"
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        _check_self_contained(path)
        yield path


def is_from_slicer(upload: Path) -> bool:
    """Slicer's module does not say who it is, but it gives all its files a temporary file's name."""
    return upload.name.startswith(_SLICERS_STEM)


def _check_self_contained(path: Path) -> None:
    """NRRD and MetaImage headers can name any file on the server as their pixels."""
    name = format_of(path)
    if name not in ("nrrd", "metaimage"):
        return
    with path.open("rb") as file:
        head = file.read(_MAX_HEADER_BYTES)
    if name == "nrrd":
        header, *rest = re.split(rb"\n\r?\n", head, maxsplit=1)
        attached = bool(rest) and not re.search(rb"data\s*file", header, re.IGNORECASE)
    else:
        first = re.search(rb"(.?)ElementDataFile([^\n]*)", head, re.DOTALL)
        attached = bool(first and first[1] == b"\n" and re.fullmatch(rb" *= *LOCAL\r?", first[2]))
    if not attached:
        raise CalipersError("the upload's pixels are in another file; send one whole .nrrd, .mha or .nii.gz file")
