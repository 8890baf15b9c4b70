"""Names for the files that are made from an input."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from calipers.images.formats import image_stem

_MAX_STEM_BYTES = 200


def unique_stems(paths: Sequence[Path], endings: Iterable[str] = ()) -> list[str]:
    """A name for each input's outputs. Namesakes are numbered; case is ignored, as some disks do.

    With `endings` such as ".png" and "_map.png", "a" and "a_map" are namesakes too.
    """
    tails = {"", *(ending.rpartition(".")[0] for ending in endings)}
    counts: dict[str, int] = {}
    stems = []
    for path in paths:
        name = image_stem(path if path.name not in ("", "..") else path.resolve())
        stem = base = name.encode(errors="replace")[:_MAX_STEM_BYTES].decode(errors="ignore").lstrip(".") or "image"
        while any(stem.casefold() + tail in counts for tail in tails):
            counts[base.casefold()] = number = counts.get(base.casefold(), 1) + 1
            stem = f"{base}-{number}"
        counts |= {stem.casefold() + tail: 1 for tail in tails}
        stems.append(stem)
    return stems
