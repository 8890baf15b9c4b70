"""Masks that a person has corrected or drawn in the output folder. Each is its case's outline until it is deleted."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Collection, Container
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from calipers.batch.fingerprints import labels_fingerprint
from calipers.core.result import Result
from calipers.core.task import Task
from calipers.errors import CalipersError
from calipers.files import remove
from calipers.images import Image, read_mask
from calipers.images.formats import image_stem, image_suffix
from calipers.images.masks import mask_suffix
from calipers.images.names import folded
from calipers.outputs import saving

EARLIER_MASKS = "earlier-masks"  # those that a decision replaced


class History(NamedTuple):
    """What decides whether a mask under a case's name is a correction that fits it. It outlasts errors and crashes.

    Attributes:
        input: The fingerprint of the input that a person would have drawn on; empty if that is not known.
        model_mask: The fingerprint of the values in the last mask that a model drew.
        older_row: In place of both, the row that Calipers 0.2.0 recorded.
        older_mask: That version's mask, if it still has the size that it was written with.
    """

    input: str = ""
    model_mask: str = ""
    older_row: dict[str, Any] | None = None
    older_mask: str = ""


def masks_by_stem(out: Path, stems: Container[str]) -> dict[str, list[str]]:
    """The files in masks/ that may be masks, as paths inside `out`, by their folded stem."""
    top, found = saving.output_folder(out, "mask"), defaultdict(list)
    for folder, _, names in os.walk(top, followlinks=True):
        inside = Path(folder).relative_to(out).as_posix()
        below = f"{inside}/".partition("/")[2]
        for name in sorted(name for name in names if not name.startswith(".")):
            stem = name.removesuffix(".png")  # the usual case, without the cost of a Path
            if stem == name and (stem := image_stem(Path(name))) == name:
                continue
            stem = folded(below + stem)
            if stem not in stems and stem.endswith(".seg"):  # 3D Slicer saves a.nii.gz as a.nii.gz.seg.nrrd
                stem = stem.removesuffix(".seg")
                stem = stem if stem in stems else stem.removesuffix(image_suffix(Path(stem)))
            found[stem].append(f"{inside}/{name}")
    return found


def read_corrections(
    task: Task, image: Image, out: Path, stem: str, names: Collection[str], model_mask: str
) -> dict[str, np.ndarray]:
    """A person's masks by name. The model's own, saved again with no pixel changed, is removed and left out."""
    masks = {}
    for name in names:
        try:
            masks[name] = read_mask(out / name, image, task.labels)
        except CalipersError as error:
            cause = str(error).removeprefix(f"mask {Path(name).name}: ")
            raise CalipersError(f"the corrected {name} cannot be used: {cause}. Mend it, or delete it") from error
    own = saving.mask_name(stem, mask_suffix(image))
    if own in masks and labels_fingerprint(masks[own]) == model_mask:
        remove(out / own)
        del masks[own]
    return masks


def misfit(names: Collection[str], cause: str) -> CalipersError:
    """The error for masks that may have been drawn on another picture."""
    return CalipersError(
        f"the corrected {' and '.join(names)} was not measured, because {cause}. "
        "Move it away and measure again; if it does fit this input, then put it back"
    )


def agreed_mask(masks: dict[str, np.ndarray]) -> np.ndarray:
    """The outline that all of a case's corrections agree on."""
    first, *others = masks.values()
    if not all(np.array_equal(first, other) for other in others):
        raise CalipersError(f"{' and '.join(masks)} are different corrections of this input; keep only one")
    return first


def stands_as_it_is(modelled: Result, mask: np.ndarray) -> bool:
    """Whether accepting `mask` leaves the model's result, whose figures are finer than those of its pixels."""
    if modelled.status == "review":
        return False
    if modelled.mask is None:
        return not mask.any()
    return len(modelled.mask) == len(mask) and all(map(np.array_equal, modelled.mask, mask))
