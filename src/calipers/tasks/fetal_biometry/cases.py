"""Pictures that are labelled with their plane: in a manifest, by the folder that holds them, or by a mask."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from calipers.core.dataset import Case, Column, DataLayout
from calipers.datasets.cases import read_case_image, read_labelled
from calipers.datasets.patients import patients_of
from calipers.errors import errors_about
from calipers.images import Image, find_inputs
from calipers.images.matching import existing_path
from calipers.runtime.frames import still_of
from calipers.tables.reading import Row
from calipers.tasks.fetal_biometry.measuring import kinds_in
from calipers.tasks.fetal_biometry.structures import LABELS
from calipers.transforms.fetal_planes import HEAD_PLANES, KINDS

# "head" is a head whose plane is not known.
_LABELS = {name: name for name in (*HEAD_PLANES, *KINDS)} | {"cervix": "other"}


def read_case(case: Case) -> tuple[Image, str]:
    """The image and its plane. A mask's value gives the structure, and an empty one means none of them."""
    if case["label"] in _LABELS:
        with errors_about(case["image"]):
            return read_case_image(case), case["label"]
    image, mask = read_labelled(case, LABELS)
    frame = int(np.count_nonzero(mask, axis=(1, 2)).argmax())
    return still_of(image, frame), next(iter(kinds_in(mask)), "other")


def _find(folder: Path) -> list[Case]:
    labelled = {path: label for path in find_inputs(folder) if (label := _label_named(path.parent.name))}
    return [
        {"image": str(path), "label": label, "patient": patient}
        for (path, label), patient in zip(labelled.items(), patients_of(list(labelled), folder), strict=True)
    ]


def _label_named(text: str) -> str | None:
    return _LABELS.get(re.sub(r"[\W_]+", "_", text.strip().casefold()))


def _label_of(row: Row) -> str:
    if label := _label_named(row["label"]):
        return label
    if Path(row["label"]).suffix:
        return str(existing_path(row, "label"))
    raise row.error(f"the plane must be one of {', '.join(_LABELS)}, not {row['label']!r}")


DATA = DataLayout(
    label=Column(("plane", "class", "mask"), _label_of),
    find=_find,
    hint=f"sort them into folders named {', '.join(_LABELS)}",
    read=read_case,
)
