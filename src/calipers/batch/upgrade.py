"""Output folders of Calipers 0.2.0, whose journal has flat names, and knows masks by size and inputs by date."""

from __future__ import annotations

import filecmp
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from calipers.batch.corrections import History
from calipers.core.result import MEASURED, Result
from calipers.errors import CalipersError
from calipers.files import move, remove
from calipers.images import Image, read_image, write_mask
from calipers.images.formats import image_stem
from calipers.images.names import safe_name

KEPT_MASKS = "masks-0.2.0"
_TASKS_BY_COLUMN = {"hc_mm": "fetal-head", "ef_percent": "left-ventricle"}
_DRIFT, _VIDEO_DRIFT = 0.01, 0.1  # that version decoded video with another library
# That version's head weights, and today's, which are the same without their checker.
_SAME_OUTLINES = {"0e86281234cd": "cbc03c93f7b1", "ed4710db4328": "7c5ddd89fafe", "644e7e38b378": "198781518bd9"}


def task_of(row: Mapping[str, Any]) -> str:
    return next((task for column, task in _TASKS_BY_COLUMN.items() if column in row), "carotid-wall")


def older_cases(out: Path, outcomes: Mapping[str, dict[str, Any]]) -> Iterator[tuple[str, str, str, History]]:
    """The stem, source, place and history of each outcome, given by folded stem and oldest first."""
    files = {stem: PurePath(outcome["row"]["file"]) for stem, outcome in outcomes.items()}
    shared = len(os.path.commonprefix([file.parent.parts for file in files.values()]))  # noqa: RUF071
    edited = {stem for stem, outcome in outcomes.items() if _mask_is_resized(out, outcome)}
    # As names shifted, an input may have had several. It keeps the one with a correction, or else its last.
    kept = {files[stem]: stem for stem in sorted(outcomes, key=edited.__contains__)}
    for stem, outcome in outcomes.items():
        file, source = files[stem], os.path.realpath(files[stem])
        base = safe_name(image_stem(Path(source if file.name in ("", "..") else file)))
        name = base + stem.removeprefix(base.casefold()) if stem.startswith(base.casefold()) else stem
        place = "/".join(part for part in file.parts[max(0, shared - 1) :] if part not in (file.anchor, os.pardir))
        mask = next(iter(outcome["files"].get("mask", ())), "")
        history = History(older_row=outcome["row"], older_mask="" if stem in edited else mask)
        has_namesake = name != base or f"{stem}-2" in outcomes
        if has_namesake and "mask" not in outcome["asked"]:  # a mask there may be from before the names shifted
            history = History()
        yield name, source if kept[file] == stem else "", place, history


def is_as_written(path: Path) -> bool:
    """Whether a mask's bytes are those that Calipers 0.2.0 would write for its values. Other programs' are not."""
    try:
        mask = read_image(path)
    except CalipersError:
        return False
    if path.suffix == ".png":
        return path.read_bytes() == cv2.imencode(".png", mask.pixels[0].astype(np.uint8))[1].tobytes()
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return filecmp.cmp(path, write_mask(mask.pixels, mask, Path(folder, "mask")), shallow=False)


def retire_mask(out: Path, name: str, result: Result) -> None:
    """Make way for the result's mask. An edit cannot quite be ruled out, so one that differs from it is kept."""
    if result.mask is not None and np.array_equal(read_image(out / name).pixels, result.mask):
        remove(out / name)
    else:
        (out / KEPT_MASKS).mkdir(exist_ok=True)
        move(out / name, out / KEPT_MASKS / Path(name).name)


def is_of_another_picture(row: Mapping[str, Any], image: Image, result: Result) -> bool:
    """Whether the same weights gave other figures then than now, among those that no pixel size can change."""
    has_new_checker = _SAME_OUTLINES.get(row["weights"]) == result.weights
    if row["weights"] != result.weights and not has_new_checker:
        return False
    if (row["status"] in MEASURED) != result.measured:
        return not (has_new_checker and result.measured)
    unitless = [name for name, declared in result.measurements().items() if not declared.unit.needs_calibration]
    unitless = [name for name in unitless if not (has_new_checker and name == "head_probability")]
    pairs = [(row.get(name), value) for name, value in result.values(unitless).items() if isinstance(value, float)]
    drift = _VIDEO_DRIFT if image.format == "video" else _DRIFT
    return any(then is not None and not math.isclose(then, now, rel_tol=drift, abs_tol=0.1) for then, now in pairs)


def _mask_is_resized(out: Path, outcome: Mapping[str, Any]) -> bool:
    sizes = outcome["files"].get("mask", {}).items()
    return any((out / name).is_file() and (out / name).stat().st_size != size for name, size in sizes)
