"""Labelled heads: HC18's layout, or any folder of images and masks."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from calipers.errors import CalipersError
from calipers.images import Image, SpacingTable, find_inputs, read_image, read_mask
from calipers.images.spacing_table import FILE_HEADINGS
from calipers.tables import read_table
from calipers.tasks.pairs import find_pairs, patients_of
from calipers.transforms.ellipse import Ellipse
from calipers.transforms.head_region import fit_label

Case = dict[str, Any]

_SPACING_TABLE_NAME = re.compile(r".*(pixel.?size|spacing).*\.csv", re.IGNORECASE)
_MAX_LABEL_MISFIT = 0.15


def find_cases(folder: str | Path) -> list[Case]:
    """Each image as `image`, `label` (or None), `patient` and `spacing_mm` (or None).

    Pixel sizes come from any table named like *pixel_size*.csv or *spacing*.csv under the folder, or
    named after it and beside it, as HC18's are.
    """
    folder = Path(str(folder)).resolve()
    if not folder.is_dir():
        raise CalipersError(f"{folder} is not a folder")
    pairs = find_pairs(folder)
    if any(label for _, label in pairs):
        pairs = [pair for pair in pairs if pair[1]]  # HC18's test set shares its names with the training set
    beside = [path for path in folder.parent.glob("*.[cC][sS][vV]") if path.name.startswith(f"{folder.name}_")]
    paths = [path for path in [*sorted(folder.rglob("*.[cC][sS][vV]")), *beside] if not path.name.startswith(".")]
    tables = {path: SpacingTable(path) for path in paths if _SPACING_TABLE_NAME.fullmatch(path.name)}
    patients = patients_of([image for image, _ in pairs], folder)
    return [
        {"image": str(image), "label": label and str(label), "patient": patient, "spacing_mm": _spacing(image, tables)}
        for (image, label), patient in zip(pairs, patients, strict=True)
    ]


def labelled_cases(folder: str | Path) -> list[Case]:
    cases = [case for case in find_cases(folder) if case["label"]]
    if not cases:
        raise CalipersError(
            f"no labelled images in {folder}: put NAME_Annotation.png or NAME_mask.png beside each image, "
            "or use folders images/ and masks/"
        )
    return cases


def read_case(case: Case) -> tuple[Image, Ellipse | None]:
    """The image, and its label's ellipse in pixels: None for no label or an empty one, which means no head."""
    try:
        image = read_image(case["image"])
        if len(image.pixels) > 1:
            raise CalipersError("it is a clip or a volume, and heads are labelled on stills")
        if case.get("spacing_mm"):
            image = image.with_spacing(case["spacing_mm"], "spacing table")
        label = read_mask(case["label"], image)[0] if case.get("label") else None
        if label is None or not label.any():
            return image, None
        fit = fit_label(label)
        if fit is None or fit.misfit > _MAX_LABEL_MISFIT:
            raise CalipersError("its label is not shaped like an ellipse")
        return image, fit.ellipse
    except CalipersError as error:
        raise CalipersError(f"{case['image']}: {error}") from error


def non_head_files(source: str | Path, split: str = "train") -> list[Path]:
    """The images in a folder, or those of a table's `split`; a table without that column gives all."""
    source = Path(source)
    if source.is_dir():
        return find_inputs(source)
    rows = read_table(source, {"file": FILE_HEADINGS, "split": ()}, optional={"split"})
    return [source.parent / row["file"] for row in rows if row["split"].lower() in (split, "")]


def _spacing(image: Path, tables: dict[Path, SpacingTable]) -> tuple[float, float] | None:
    """From the table that is named after the image's folder, else from the nearest one that lists it."""

    def closeness(table: Path) -> tuple[bool, bool, int]:
        return table.name.startswith(image.parent.name), image.is_relative_to(table.parent), len(table.parts)

    return next(filter(None, (tables[path].lookup(image) for path in sorted(tables, key=closeness)[::-1])), None)
