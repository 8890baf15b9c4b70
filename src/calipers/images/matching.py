"""Which file a table's row is about."""

from __future__ import annotations

import filecmp
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from itertools import product
from pathlib import Path

from calipers.images.folders import image_files
from calipers.images.formats import PICTURE_FORMATS, SUFFIXES, image_stem, image_suffix
from calipers.tables.reading import Row, name_key

FILE_HEADINGS = ("filename", "image", "image name", "image file", "path", "file path", "image path", "name")
EXAM_HEADINGS = ("exam id", "study", "study id", "visit", "visit id", "patient", "patient id", "case")
_ANY_PICTURE = "picture"
_MAX_NAMED = 5

_Parts = tuple[str, ...]


class FileMatcher:
    """Matches rows to the inputs of a run. It must be given them all, to know when a row fits several.

    A row names the first of these that there is:

    1. What lies at its path from the table's folder, even if that is no input. A lone exact copy stands for it.
    2. The input at its path from the working folder, if the path has a folder in it.
    3. The input whose path ends with the row's.
    4. For a table that has moved with its files, the input whose path from the table is the end of the row's.

    Letter case and the kind of slash make no difference. The suffix may be left out, and one picture
    format may stand for another, as when PNG files were saved again as JPEG.

    Example:
        >>> matcher = FileMatcher(find_inputs("export"))
        >>> sizes = {matcher.file(row): row["size"] for row in read_table("sizes.csv", {"file": (), "size": ()})}
    """

    def __init__(self, inputs: Iterable[Path]) -> None:
        self._by_real_path: dict[str, Path] = {}
        self._by_end: dict[tuple[_Parts, str], list[Path]] = defaultdict(list)
        self._listings: dict[Path, set[_Parts]] = {}
        for path in inputs:
            if self._by_real_path.setdefault(os.path.realpath(path), path) is path:
                parts, suffix = _whole(path), image_suffix(path)
                suffixes = {"", suffix, _ANY_PICTURE if _is_picture(suffix) else ""}
                for start, spelling in product(range(len(parts)), suffixes):
                    self._by_end[parts[start:], spelling].append(path)

    def file(self, row: Row) -> Path | None:
        """The input that a row's `file` names, if any. A row that fits several is an error that names them."""
        fits = self.fits(row)
        if len(fits) > 1:
            more = f" and {len(fits) - _MAX_NAMED} more" if len(fits) > _MAX_NAMED else ""
            named = ", ".join(map(str, fits[:_MAX_NAMED]))
            raise row.error(f"{row['file']} matches several inputs: {named}{more}; give more of its path")
        return fits[0] if fits else None

    def files(self, row: Row) -> list[Path]:
        """As `file`, but the row may also name a folder, and then gives all the inputs under it."""
        if path := self.file(row):
            return [path]
        folder = self._folders.file(row)
        return self._by_folder[folder] if folder else []

    def fits(self, row: Row) -> list[Path]:
        """Every input that a row may be about."""
        name = row["file"].replace("\\", "/")
        parts, suffix = _parts(name), image_suffix(Path(name))
        if listed := _on_disk(row.path.parent, name):
            if path := self._by_real_path.get(os.path.realpath(listed)):
                return [path]
            if listed.is_file():
                namesakes = self._ending(parts[-1:], suffix)
                return namesakes if len(namesakes) == 1 and _is_copy(namesakes[0], listed) else []
        beside_table = self._ending(_whole(row.path.parent / name), suffix)
        if beside_table or listed or self._is_beside_table(row.path.parent / name):
            return beside_table
        if "/" in name and (found := self._ending(_whole(Path(name)), suffix)):
            return found
        if found := self._ending(parts, suffix):
            return found
        above_table = (_whole(folder / "_")[:-1] for folder in _absolute(row.path).parents)
        moved = (folder + parts[start:] for folder in above_table for start in range(len(parts) - 1))
        return next(filter(None, (self._ending(path, suffix) for path in moved)), [])

    def _is_beside_table(self, listed: Path) -> bool:
        """Whether a file is there under another spelling. Each folder is listed once."""
        if listed.parent not in self._listings:
            self._listings[listed.parent] = set()
            with suppress(OSError):
                self._listings[listed.parent] = {_parts(path.name) for path in image_files(listed.parent)}
        return _parts(listed.name) in self._listings[listed.parent]

    def _ending(self, parts: _Parts, suffix: str) -> list[Path]:
        """The inputs whose paths end so, with this suffix or else in another picture format."""
        same = self._by_end.get((parts, suffix), [])
        return same or (self._by_end.get((parts, _ANY_PICTURE), []) if _is_picture(suffix) else [])

    @cached_property
    def _by_folder(self) -> dict[Path, list[Path]]:
        inputs = defaultdict(list)
        for path in self._by_real_path.values():
            for folder in _absolute(path).parents:
                inputs[folder].append(path)
        return inputs

    @cached_property
    def _folders(self) -> FileMatcher:
        return FileMatcher(self._by_folder)


def existing_path(row: Row, column: str) -> Path:
    """What a cell names, from the table's folder. A table that is itself the list of files is read this way."""
    row.require(column)
    if path := _on_disk(row.path.parent, row[column].replace("\\", "/")):
        return path
    raise row.error(f"the {column} {row[column]!r} does not exist")


def _on_disk(folder: Path, name: str) -> Path | None:
    # macOS stores an accent apart from its letter.
    for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        with suppress(OSError):
            if (folder / spelling).exists():
                return folder / spelling
    return None


def _absolute(path: Path) -> Path:
    """Without following links, whose own names are the ones that a table lists."""
    return Path(os.path.normpath(path.absolute()))


def _whole(path: Path) -> _Parts:
    """The parts of a path from the root, which are never the end of another path."""
    return ("/", *_parts(_absolute(path)))


def _parts(path: str | Path) -> _Parts:
    """A path's folders and stem, as they compare on any system."""
    parts = name_key(str(path)).replace("\\", "/").split("/")
    *folders, last = [part for part in parts if part not in ("", ".", "..")] or [""]
    return (*folders, image_stem(Path(last)))


def _is_copy(path: Path, original: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, original, shallow=False)


def _is_picture(suffix: str) -> bool:
    return SUFFIXES.get(suffix) in PICTURE_FORMATS
