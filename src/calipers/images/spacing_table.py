"""A table of file names and pixel sizes, for images that carry no calibration."""

from __future__ import annotations

import filecmp
import os
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from calipers.errors import CalipersError
from calipers.images.calibration import Spacing, same_scale
from calipers.images.formats import image_stem, image_suffix
from calipers.images.image import Image
from calipers.tables.reading import Row, read_table

TABLE_SOURCE = "spacing table"
FILE_HEADINGS = ("filename", "image", "image name", "image file", "path", "file path", "image path", "name")
# No scan has coarser pixels; a larger number is in another unit, or has lost its decimal mark.
_MAX_SPACING_MM = 10.0

_SIZE_WORDS = ("pixel size", "pixel spacing", "spacing", "resolution")
_UNITS = ("mm", "in mm", "mm/px", "mm/pixel", "mm per pixel", "")
SPACING_COLUMNS = {
    "pixel_size_mm": [f"{word} {unit}" for unit in _UNITS for word in _SIZE_WORDS]
    + ["mm per pixel", "mm/px", "mm/pixel"],
    **{
        f"spacing_{axis}_mm": [
            f"{name} {unit}"
            for unit in _UNITS
            for name in (
                f"pixel {side}",
                *(form for word in _SIZE_WORDS for form in (f"{word} {axis}", f"{axis} {word}")),
            )
        ]
        for axis, side in (("x", "width"), ("y", "height"))
    },
}


@dataclass(frozen=True, slots=True)
class _Entry:
    folders: tuple[str, ...]
    suffix: str
    spacing_mm: Spacing
    line: int
    listed: str


class SpacingTable:
    """Pixel sizes by file, from a table with a file column and either one size or an x and a y.

    A row may give a bare name or a path, with or without the suffix, in any letter case. Where
    several rows share a name, the one whose folders match the file's best wins.
    """

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._entries: dict[str, list[_Entry]] = defaultdict(list)
        for row in read_table(self.path, {"file": FILE_HEADINGS, **SPACING_COLUMNS}, optional=SPACING_COLUMNS):
            if row["file"] and (spacing_mm := spacing_of(row)):
                folders, stem, suffix = _split(row["file"])
                listed = row["file"].replace("\\", "/")
                self._entries[stem].append(_Entry(folders, suffix, spacing_mm, row.line, listed))
        if not self._entries:
            raise CalipersError(
                f"{self.path.name} gives no pixel sizes: it needs a column 'pixel_size_mm', "
                "or 'spacing_x_mm' and 'spacing_y_mm', in millimetres"
            )

    def __len__(self) -> int:
        return sum(map(len, self._entries.values()))

    def lookup(self, path: str | Path) -> Spacing | None:
        """A file's (x, y) pixel size in mm, or None if it is not listed. Rows that disagree are an error."""
        folders, stem, suffix = _split(os.path.normpath(Path(path).absolute()))
        entries = self._entries.get(stem, [])
        if not entries:
            return None
        ranks = [(_folder_match(entry.folders, folders), entry.suffix == suffix) for entry in entries]
        best = [entry for entry, rank in zip(entries, ranks, strict=True) if rank == max(ranks)]
        if max(ranks)[0] < 0 and any(_is_namesake(self.path.parent / entry.listed, Path(path)) for entry in best):
            return None  # the row is about a namesake in another folder, not about a file that was moved
        for other in best[1:]:
            if not same_scale(other.spacing_mm, best[0].spacing_mm):
                raise CalipersError(
                    f"{self.path.name} gives this file two pixel sizes, on lines {best[0].line} and {other.line}"
                )
        return best[0].spacing_mm

    def apply(self, image: Image) -> Image:
        """`image` with its listed pixel size; the same object if it is not listed."""
        spacing_mm = self.lookup(image.path) if image.path else None
        return image.with_spacing(spacing_mm, TABLE_SOURCE) if spacing_mm else image


def spacing_of(row: Row) -> Spacing | None:
    """The (x, y) pixel size in a row's `SPACING_COLUMNS`, if it gives one."""
    pair = ("spacing_x_mm", "spacing_y_mm")
    columns = pair if any(row[name] for name in pair) else ("pixel_size_mm",) * 2
    if all(row[name].lower() in ("", "na", "n/a", "#n/a", "nan", "null", "none", "-") for name in columns):
        return None
    x, y = (row.number(name, unit="mm") for name in columns)
    if not all(0 < size <= _MAX_SPACING_MM for size in (x, y)):
        sizes = " and ".join(dict.fromkeys(row[name] for name in columns))
        raise row.error(f"a pixel size must be above 0 and at most {_MAX_SPACING_MM:g} mm, not {sizes}")
    return x, y


def _split(name: str) -> tuple[tuple[str, ...], str, str]:
    """A path's folders, stem and image suffix, as they compare on any system."""
    parts = unicodedata.normalize("NFC", name).casefold().replace("\\", "/").split("/")
    *folders, last = [part for part in parts if part not in ("", ".", "..")] or [""]
    return tuple(folders), image_stem(Path(last)), image_suffix(Path(last))


def _folder_match(listed: tuple[str, ...], actual: tuple[str, ...]) -> int:
    """How many innermost folders agree; -1 if the row puts the file in a folder of another name."""
    shared = sum(takewhile(bool, map(str.__eq__, reversed(listed), reversed(actual))))
    return -1 if listed and not shared else shared


def _is_namesake(listed: Path, path: Path) -> bool:
    """Whether the listed file exists, and is neither `path` nor a copy of it."""
    return listed.is_file() and not (path.is_file() and filecmp.cmp(listed, path, shallow=False))
