"""A table of file names and pixel sizes, for images that carry no calibration."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from calipers.errors import CalipersError
from calipers.images.calibration import SingleSize, Spacing, same_scale
from calipers.images.formats import image_stem
from calipers.images.image import Image
from calipers.images.matching import FILE_HEADINGS, FileMatcher
from calipers.tables.reading import Row, name_key, read_table

TABLE_SOURCE = "spacing table"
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


class SpacingTable:
    """Pixel sizes by file, from a table with a file column and either one size or an x and a y.

    Args:
        path: The table.
        inputs: All the files that it will be asked about, so that a row that fits several of them is noticed.

    Example:
        >>> SpacingTable("sizes.csv", find_inputs("export")).lookup("export/P1/IMG_0001.png")
    """

    def __init__(self, path: str | Path, inputs: Iterable[Path] = ()) -> None:
        self.path = Path(path)
        rows = read_table(self.path, {"file": FILE_HEADINGS, **SPACING_COLUMNS}, optional=SPACING_COLUMNS)
        self._rows: dict[str, list[Row]] = defaultdict(list)
        for row in rows:
            if row["file"] and spacing_of(row):
                self._rows[_stem(row["file"])].append(row)
        if not self._rows:
            raise CalipersError(
                f"{self.path.name} gives no pixel sizes: it needs a column 'pixel_size_mm', "
                "or 'spacing_x_mm' and 'spacing_y_mm', in millimetres"
            )
        self._inputs = list(inputs)
        self._found = self._match(self._inputs)

    def lookup(self, path: str | Path) -> Spacing | None:
        """A file's (x, y) pixel size in mm, or None if it is not listed.

        Raises:
            CalipersError: Its row fits other inputs too, or its rows disagree.
        """
        path = Path(path)
        if (rows := self._found.get(path.resolve())) is None:
            namesakes = [file for file in self._inputs if _stem(file.name) == _stem(path.name)]
            rows = self._match([*namesakes, path])[path.resolve()]
        if isinstance(rows, CalipersError):
            raise CalipersError(str(rows))
        sizes = list(filter(None, map(spacing_of, rows)))
        for row, size in zip(rows, sizes, strict=True):
            if not same_scale(size, sizes[0]):
                lines = f"lines {rows[0].line} and {row.line}"
                raise CalipersError(f"{self.path.name} gives {path.name} two pixel sizes, on {lines}")
        return sizes[0] if sizes else None

    def apply(self, image: Image) -> Image:
        """`image` with its listed pixel size; the same object if it is not listed."""
        spacing_mm = self.lookup(image.path) if image.path else None
        return image.with_spacing(spacing_mm, TABLE_SOURCE) if spacing_mm else image

    def _match(self, files: list[Path]) -> dict[Path, list[Row] | CalipersError]:
        """Each file's rows, or the error of a row that fits it and others."""
        matcher = FileMatcher(files)
        found: dict[Path, list[Row]] = {file.resolve(): [] for file in files}
        ambiguous: dict[str, tuple[Row, CalipersError]] = {}
        stems = {_stem(file.resolve().name) for file in files} | {_stem(file.name) for file in files}
        for row in (row for stem in stems for row in self._rows.get(stem, [])):
            try:
                if file := matcher.file(row):
                    found[file.resolve()].append(row)
            except CalipersError as error:
                ambiguous.setdefault(row["file"], (row, error))
        return {**found, **{file.resolve(): error for row, error in ambiguous.values() for file in matcher.fits(row)}}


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
    return (x, y) if columns == pair else SingleSize(x, y)


def _stem(name: str) -> str:
    return name_key(image_stem(Path(name.replace("\\", "/"))))
