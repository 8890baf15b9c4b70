"""Names for the files that are made from an input."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from calipers.images.formats import image_stem
from calipers.systems import allowed_name

_MAX_STEM_BYTES = 200


def safe_name(name: str) -> str:
    """A file's or folder's name that is not hidden, and leaves room for an ending."""
    return allowed_name(name.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore").lstrip(".") or "image")


def folded(name: str) -> str:
    """The same for all the names that some disk takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def unique_stems(paths: Sequence[Path]) -> list[str]:
    """A name for each input's files in one folder. Namesakes are numbered; case is ignored, as some disks do."""
    counts: dict[str, int] = {}
    stems = []
    for path in paths:
        stem = base = safe_name(image_stem(path if path.name not in ("", "..") else path.resolve()))
        while folded(stem) in counts:
            counts[folded(base)] += 1
            stem = f"{base}-{counts[folded(base)]}"
        counts[folded(stem)] = 1
        stems.append(stem)
    return stems
